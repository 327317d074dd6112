"""Rules about a declaration that need other objects, but no catalog."""

from collections.abc import Iterator
from functools import cached_property
from typing import Final, TypeAlias

from agent.core.catalog.offerings import selector_of
from agent.core.cluster import indexes
from agent.core.cluster.ownership import is_owned_by
from agent.core.cluster.relations import secret_key
from agent.core.cluster.store import View
from agent.core.ledger.binding_ids import ids_of
from agent.core.ledger.prior_instances import ID_PATH
from agent.model import kinds, names
from agent.model.declarations import Declaration, Declarations, Problem, Severity
from agent.model.health import BlockedError
from agent.model.objects import Json, Key, annotations_of, is_deleting, key_of, spec_of

SECRET_PATH: Final = ("spec", "secretName")

Claim: TypeAlias = tuple[str, ...]  # The key of a Secret, or a kind and an ID.


class Checks:
    """None of these problems keeps the other checks from being made."""

    def __init__(self, source: Key, declarations: Declarations, view: View) -> None:
        self._source, self._declarations, self._view = source, declarations, view

    def of_new(self, declaration: Declaration) -> Iterator[Problem]:
        yield from self._namespace(declaration)
        if declaration.key.kind == kinds.BINDING.name:
            yield from self._binding_id(declaration)
            yield from self._secret(declaration)

    def of_edit(self, declaration: Declaration, live: Json) -> Iterator[Problem]:
        yield from _pin(declaration, live)
        is_binding = declaration.key.kind == kinds.BINDING.name
        if is_binding and secret_key(declaration.body) != secret_key(live):
            yield from self._secret(declaration)

    def _namespace(self, declaration: Declaration) -> Iterator[Problem]:
        name = declaration.key.namespace
        namespace = self._view.get(Key(kinds.NAMESPACE.name, "", name))
        if name and (namespace is None or is_deleting(namespace)):
            state = "is being deleted" if namespace else "does not exist"
            message = f"the namespace `{name}` {state}"
            advice = f"create it: kubectl create namespace {name}"
            yield declaration.problem(("metadata", "namespace"), message, advice)
        elif name in self._namespaces_with_a_bad_context:
            message = f"it is not created while the namespace `{name}` has a bad context"
            yield declaration.problem(("metadata", "namespace"), message, "correct that first")

    @cached_property
    def _namespaces_with_a_bad_context(self) -> set[str]:
        """A broker may take the context only once, so it must not get an outdated one."""
        return {
            problem.key.name
            for problem in self._declarations.problems
            if problem.key and problem.key.kind == kinds.NAMESPACE.name
            if problem.field.endswith(names.CONTEXT)
        }

    def _binding_id(self, declaration: Declaration) -> Iterator[Problem]:
        pinned = spec_of(declaration.body).get("externalID", "")
        holders = self._view.find(indexes.claimants_of(kinds.BINDING.name, pinned))
        if any(key_of(holder) != declaration.key for holder in holders):
            advice = f"for a renamed or copied binding, remove externalID and {names.ADOPT}"
            yield declaration.problem(ID_PATH, "another binding holds this ID", advice)

    def _secret(self, declaration: Declaration) -> Iterator[Problem]:
        secret = secret_key(declaration.body)
        if holder := self._secrets_of_strangers.get(secret):
            message = f"the Secret `{secret.name}` is also that of {holder}, in the cluster"
            yield declaration.problem(SECRET_PATH, message, "choose another name")

    @cached_property
    def _secrets_of_strangers(self) -> dict[Key, Key]:
        """By the bindings that this source neither declares nor manages."""
        declared, source = self._declarations.valid, self._source
        return {
            secret_key(obj): key_of(obj)
            for obj in self._view.find(indexes.of_kind(kinds.BINDING))
            if not (key_of(obj) in declared or is_deleting(obj) or is_owned_by(obj, source))
        }


def _pin(declaration: Declaration, live: Json) -> Iterator[Problem]:
    pinned, current = spec_of(declaration.body).get("externalID"), spec_of(live).get("externalID")
    adopts = annotations_of(declaration.body).get(names.ADOPT) == "true"
    # A binding gets a new ID with every replacement, so its pin need not be its first ID.
    if adopts and declaration.key.kind == kinds.BINDING.name:
        if pinned != ids_of(live).current:
            message = "the binding has been replaced since it was pinned"
            yield declaration.problem(ID_PATH, message, "run `brokersync pin`", Severity.WARNING)
    elif pinned and current and pinned != current:
        advice = f"it is {current}; for another resource, declare another name"
        yield declaration.problem(ID_PATH, "the ID cannot be changed", advice)


def check_same_class(live: Json, wanted: Json) -> None:
    before, after = selector_of(live), selector_of(wanted)
    if (before.class_field, before.class_) != (after.class_field, after.class_):
        raise BlockedError(
            "Immutable",
            "the class of an instance cannot be changed",
            path=("spec", after.class_field),
            suggestion=f"keep `{before.class_field}: {before.class_}`, or declare another name",
        )


def claims_of(declaration: Declaration) -> Iterator[Claim]:
    """What no other declaration may name."""
    if declaration.key.kind == kinds.BINDING.name:
        yield secret_key(declaration.body)
    if id_ := spec_of(declaration.body).get("externalID"):
        yield declaration.key.kind, id_


def clashes(declarations: Declarations, view: View) -> Iterator[Problem]:
    groups: dict[Claim, list[Declaration]] = {}
    for declaration in declarations.valid.values():
        for claim in claims_of(declaration):
            groups.setdefault(claim, []).append(declaration)
    for claim, group in groups.items():
        if len(group) > 1:
            yield from _clash(claim, group, view)


def _clash(claim: Claim, group: list[Declaration], view: View) -> Iterator[Problem]:
    about_secret = isinstance(claim, Key)

    def has_it(declaration: Declaration) -> bool:
        live = view.get(declaration.key)
        if live is None:
            return False
        if about_secret:
            return secret_key(live) == claim
        return claim[1] == ids_of(live).current

    holder = next(filter(has_it, group), None)
    for declaration in group:
        if declaration is not holder:
            other = holder or next(each for each in group if each is not declaration)
            where = f"{other.key} at {other.file}:{other.line}"
            if about_secret:
                message = f"the Secret `{claim[-1]}` is also that of {where}"
                yield declaration.problem(SECRET_PATH, message, "choose another name")
            else:
                message = f"the ID is also that of {where}"
                advice = f"in a copy, remove externalID and {names.ADOPT}"
                yield declaration.problem(("spec", "externalID"), message, advice)
