"""Finds the declarations and the problems in the bytes of one file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Final

from agent.core.read import ciphertext, limits, recognition
from agent.core.read.declaration import judge
from agent.core.read.findings import Ciphertext, Fault, Findings, Hidden, Place, warning
from agent.core.read.generated import generated_key, with_generated_secret
from agent.core.read.hidden import may_be_ours
from agent.core.read.lines import Lines
from agent.core.read.metadata import namespace_faults
from agent.core.read.nodes import PLAIN, Node, UnreadableError
from agent.core.read.shape import Shape
from agent.core.read.syntax import OR_IGNORE, parse
from agent.core.read.values import as_written
from agent.core.text.wording import quoted
from agent.model.declarations import Declaration, FieldPath, Problem, Severity, field_name
from agent.model.kinds import DECLARABLE_KINDS, NAMESPACE, OWN_GROUP, POLICY, SECRET, Kind
from agent.model.objects import Key
from agent.model.sharing import with_shared_parts
from agent.model.sources import HelmSpec
from agent.model.supporting import full_name, is_named

_LIST_FIELDS: Final = ("apiVersion", "kind", "metadata", "items")


@dataclass(frozen=True, slots=True)
class Grammar:
    """What reading depends on, besides the file."""

    shape_of: Callable[[Kind], Shape]
    default_namespace: str
    also_kinds: tuple[str, ...] = ()
    ignore_kinds: tuple[str, ...] = ()
    helm: HelmSpec | None = None
    shares_parts: bool = True  # It saves memory, and takes a tenth of the time.


def read_file(name: str, data: bytes, grammar: Grammar) -> Findings:
    reader = FileReader(name, grammar)
    reader.read(data)
    return reader.findings


class FileReader:
    def __init__(self, name: str, grammar: Grammar) -> None:
        self.findings = Findings()
        self.syntax_problems: list[Problem] = []
        self._name = name
        self._grammar = grammar
        self._may_be_encrypted = True

    def read(self, data: bytes) -> None:
        flaws: list[UnreadableError] = []
        self._may_be_encrypted = ciphertext.is_in(data)  # Spares the others a search.
        try:
            for document in parse(data, self._name):
                if self.read_document(document.root):
                    flaws += document.flaws
                if len(self.findings) > limits.DECLARATIONS:
                    break
        except UnreadableError as error:
            flaws.append(error)
        for flaw in flaws:
            field = field_name(flaw.path)
            self.syntax_problems.append(
                Problem(Severity.ERROR, self._name, flaw.line, flaw.message, field, flaw.suggestion)
            )
        if flaws:
            self.findings.problems += self.syntax_problems
            self.findings.freeze_all()

    def read_document(self, node: Node) -> bool:
        """Returns whether it has anything to do with Kubernetes."""
        if isinstance(node.value, list):
            return sum(self._object(item) for item in node.value) > 0
        if node.style == PLAIN and node.text():
            message = "the document is only text, not a mapping"
            self._hidden(node, Fault((), message, f"put a space after each colon, {OR_IGNORE}"))
        return self._object(node)

    def _object(self, node: Node) -> bool:
        if self._may_be_encrypted and not ciphertext.is_for_an_operator(node):
            node = ciphertext.without_metadata(node)
        if ciphertext.type_of(node.text("kind")) and "apiVersion" in node.fields:
            self._wholly_encrypted(node)
        elif recognition.is_a_list(node):
            self._list(node)
        elif (kind := recognition.our_kind(node)) is POLICY:
            self._policy(node)
        elif kind:
            self._ours(node, kind)
        elif fault := recognition.near_miss(node):
            self._hidden(node, fault)
        else:
            return self._other(node)
        return True

    def _wholly_encrypted(self, node: Node) -> None:
        if self._grammar.also_kinds or may_be_ours(node):
            self.findings.hidden.append(Hidden(self._name, node))
        else:
            message = "this encrypted document is of another kind, and is skipped"
            self._report(node, warning((), message, "to sync it too, name its kind in --also-kind"))

    def _ciphertexts(self, node: Node) -> dict[FieldPath, Node]:
        return ciphertext.ciphertexts_in(node) if self._may_be_encrypted else {}

    def _note(self, found: dict[FieldPath, Node], owner: Key, secret: Key) -> None:
        message = "the value is encrypted, and is not checked"
        for path, each in found.items():
            line, field = each.line, field_name(path)
            unchecked = Problem(Severity.WARNING, self._name, line, message, field, key=owner)
            self.findings.ciphertexts.append(Ciphertext(each.text(), owner, secret, unchecked))

    def _list(self, node: Node) -> None:
        items = node.child("items")
        if items is None or not (items.is_null or isinstance(items.value, list)):
            message = "a List needs a list of `items`"
            self._hidden(node, Fault(("items",), message, "start each item with `- `"))
            return
        for field in node.fields:
            if field not in _LIST_FIELDS and not field.startswith(("x-", ".")):
                advice = "check its indentation, or start its name with `x-` if it holds anchors"
                self._report(node, warning((field,), f"a List has no {quoted(field)}", advice))
        for item in _items(node, items):
            if not self._object(item):
                self._hidden(item, Fault((), "the item has no kind", "add `apiVersion` and `kind`"))

    def _ours(self, node: Node, kind: Kind) -> None:
        if kind not in DECLARABLE_KINDS:
            self._report(node, Fault(("kind",), f"a {kind.name} cannot be declared", _origin(kind)))
            self.findings.complete &= not recognition.names_a_class(node)
            return
        verdict = judge(node, kind, self._grammar.shape_of(kind), self._grammar.default_namespace)
        key, found = verdict.key if verdict.key.name else None, self._ciphertexts(node)
        if found and (faults := list(ciphertext.misplaced(found, ciphertext.IN_OUR_KINDS))):
            verdict = verdict._replace(body=None, faults=faults, is_certain=False)
        for fault in verdict.faults:
            self._report(node, fault, key)
        self.findings.complete &= verdict.is_certain
        if verdict.body is not None:
            body = with_shared_parts(verdict.body) if self._grammar.shares_parts else verdict.body
            declaration = Declaration(verdict.key, body, self._name, node.line, Lines(body, node))
            if found:
                declaration, secret = with_generated_secret(declaration, found)
                self.findings.foreign.append(secret)
                self._note(found, declaration.key, secret.key)
            self.findings.declarations.append(declaration)
        elif key:
            keys = (key, generated_key(key)) if found else (key,)
            self.findings.frozen += (Place(each, self._name, node.line) for each in keys)

    def _policy(self, node: Node) -> None:
        """It is synced as a supporting resource. One with an error may be meant to keep data."""
        verdict = judge(node, POLICY, self._grammar.shape_of(POLICY), "")
        key = verdict.key._replace(kind=full_name(POLICY.name, POLICY.api_version))
        for fault in verdict.faults:
            self._report(node, fault, key)
        if (body := verdict.body) is None:
            self.findings.frozen.append(Place(key, self._name, node.line))
            self.findings.complete = False
        else:
            policy = Declaration(key, body, self._name, node.line, Lines(body, node))
            self.findings.foreign.append(policy)

    def _other(self, node: Node) -> bool:
        if buried := recognition.buried_declaration(node):
            message = f"this {buried.text('kind')} is inside another document, so nothing is pruned"
            advice = f"make it a document of its own, {OR_IGNORE}"
            self._hidden(buried, warning((), message, advice))
        api_version, name = node.text("apiVersion"), node.text("metadata", "name")
        key = Key(node.text("kind"), node.text("metadata", "namespace"), name)
        named = self._grammar.also_kinds
        is_synced = is_named(full_name(key.kind, api_version), named)
        if api_version and key.kind and key.name:
            self._foreign(node, key, api_version, is_synced=is_synced)
        elif is_synced or (named and api_version and key.name and not key.kind):
            message = "the document needs `apiVersion`, `kind` and `metadata.name`"
            self._hidden(node, Fault((), message, "add what is missing, or check its indentation"))
        return bool(api_version and key.kind)

    def _foreign(self, node: Node, key: Key, api_version: str, *, is_synced: bool) -> None:
        faults: list[Fault] = []
        body, advice = None, f"to sync it too, pass --also-kind {key.kind}"
        if node.size > limits.DECLARATION_BYTES:
            advice = f"it is larger than {limits.DECLARATION_BYTES // limits.MIB} MiB"
            faults.append(Fault((), f"{key} cannot be synced", advice))
        else:
            body = as_written(node, (), faults)
        if not is_synced:
            is_expected = is_named(full_name(key.kind, api_version), self._grammar.ignore_kinds)
            skipped = warning(("kind",), f"{key} ({api_version}) is skipped", advice)
            faults = [] if is_expected else [skipped]
        elif (api_version, key.kind) == (NAMESPACE.api_version, NAMESPACE.name):
            faults += namespace_faults(node)
        key = key._replace(kind=full_name(key.kind, api_version))
        is_secret, found = key.kind == SECRET.name, self._ciphertexts(node) if is_synced else {}
        faults = list(map(_without_value, faults)) if is_secret else faults
        if is_synced and (refused := list(ciphertext.refusals(node, key.kind, found))):
            faults, self.findings.complete = refused, False
        for fault in faults:
            self._report(node, fault, key)
        if body is None or any(fault.severity is Severity.ERROR for fault in faults):
            self.findings.frozen.append(Place(key, self._name, node.line))
        else:
            foreign = Declaration(key, body, self._name, node.line, Lines(body, node))
            self.findings.foreign.append(foreign)
            self._note(found if is_secret else {}, key, key)

    def _hidden(self, node: Node, fault: Fault) -> None:
        self._report(node, fault)
        self.findings.complete = False

    def _report(self, node: Node, fault: Fault, key: Key | None = None) -> None:
        line, field = node.line_of(fault.path), field_name(fault.path)
        self.findings.problems.append(
            Problem(fault.severity, self._name, line, fault.message, field, fault.suggestion, key)
        )


def _without_value(fault: Fault) -> Fault:
    is_secret = fault.path[:1] in (("data",), ("stringData",))
    return Fault(fault.path, "the value must be text", "put it in quotes") if is_secret else fault


def _items(node: Node, items: Node) -> Iterator[Node]:
    """The items of a typed list, such as a ServiceBindingList, may leave out what it says."""
    kind = node.text("kind").removesuffix("List")
    for item in items.value if isinstance(items.value, list) else ():
        if kind and item.fields:
            implied = {"apiVersion": node.text("apiVersion"), "kind": kind}
            header = {field: Node(text, item.line) for field, text in implied.items()}
            yield replace(item, value=header | item.fields)
        elif not item.is_null:
            yield item


def _origin(kind: Kind) -> str:
    if kind.group != OWN_GROUP:
        return "remove it: classes and plans come from their broker's catalog"
    if kind.namespaced:
        return "apply it with kubectl, and keep it outside the path that is synced"
    return "remove it: the agent writes these records itself"
