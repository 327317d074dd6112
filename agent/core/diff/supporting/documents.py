"""The documents of the kinds that a source names, each with its scope and its place."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final

from agent.core.diff.supporting.bodies import body_to_apply
from agent.core.policy import tenants
from agent.core.policy.trust import Trust
from agent.core.policy.verdicts import Refusal
from agent.core.text.wording import closest
from agent.model import kinds
from agent.model.declarations import Declaration, Declarations, Problem
from agent.model.health import BlockedError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key
from agent.model.sources import Source
from agent.model.supporting import Served, full_name, is_synced, short_name

CRD: Final = full_name(kinds.CRD.name, kinds.CRD.api_version)
_A_TYPO_APART: Final = 0.8


@dataclass(frozen=True, slots=True)
class SupportingResource:
    declaration: Declaration  # Its body is what is applied.
    kind: Kind
    awaited_crd: Key | None = None  # Declared beside it, and not served yet.


@dataclass
class Documents:
    resources: dict[Key, SupportingResource] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    unanswered: list[Declaration] = field(default_factory=list)  # Their API group is broken.
    # The kinds of the documents that were not understood, by the names that they carry.
    unclear: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def may_declare(self, key: Key) -> bool:
        alike = closest(short_name(key.kind), self.unclear.get(key.name, ()), _A_TYPO_APART)
        return key in self.resources or bool(alike)


def named_documents(declarations: Declarations, source: Source) -> list[Declaration]:
    return [each for each in declarations.foreign if is_synced(each, source.also_kinds)]


def api_version_of(document: Declaration) -> str:
    return str(document.body["apiVersion"])


def kind_of(document: Declaration, served: Served) -> Kind | None:
    return served.kinds.get((api_version_of(document), short_name(document.key.kind)))


def documents_in(
    declarations: Declarations, source: Source, trust: Trust, served: Served
) -> Documents:
    found, named = Documents(), named_documents(declarations, source)
    coming = {
        (kind.api_version, kind.name): (kind, each.key._replace(namespace=""))
        for each in named
        if each.key.kind == CRD
        for kind in _defined_by(each.body)
    }
    repeats = defaultdict[Key, list[SupportingResource]](list)
    for document in named:
        try:
            if not document.is_generated:
                tenants.check_kind(trust, document.key.kind, kind_of(document, served))
            if api_version_of(document) in served.broken:
                found.unanswered.append(document)
            else:
                resource = _resource(document, source, trust, served, coming)
                repeats[resource.declaration.key].append(resource)
                continue
        except Refusal as refusal:
            found.problems += (document.problem(*each) for each in refusal.violations)
        except BlockedError as blocked:
            found.problems.append(
                document.problem(blocked.path, blocked.message, blocked.suggestion)
            )
        found.unclear[document.key.name].append(short_name(document.key.kind))
    for key, (first, *others) in repeats.items():
        if others:
            found.unclear[key.name].append(short_name(key.kind))
            found.problems += (_twice(each.declaration, first.declaration) for each in others)
        else:
            found.resources[key] = first
    skipped = (each.key for each in declarations.foreign if not is_synced(each, source.also_kinds))
    for key in (*declarations.frozen, *skipped):
        found.unclear[key.name].append(short_name(key.kind))
    return found


def _resource(
    document: Declaration,
    source: Source,
    trust: Trust,
    served: Served,
    coming: Mapping[tuple[str, str], tuple[Kind, Key]],
) -> SupportingResource:
    kind, crd, key = kind_of(document, served), None, document.key
    if kind is None:
        api_version, name = api_version_of(document), short_name(key.kind)
        if (api_version, name) not in coming:
            message = f"the cluster has no {name} in {api_version}"
            advice = "check the kind and the apiVersion, or install its CRD"
            raise BlockedError("NotServed", message, path=("kind",), suggestion=advice)
        kind, crd = coming[api_version, name]
    namespace = (key.namespace or source.default_namespace) if kind.namespaced else ""
    key = key._replace(namespace=namespace)
    body = body_to_apply(document.body, key, source.key)
    trust.check_place(body | {"kind": key.kind})
    tenants.check_rights(trust, key, body, served.kinds.values())
    return SupportingResource(replace(document, key=key, body=body), kind, crd)


def _defined_by(crd: Json) -> Iterator[Kind]:
    with suppress(LookupError, TypeError):  # The API server says what is wrong with it.
        spec = crd["spec"]
        name, plural = str(spec["names"]["kind"]), str(spec["names"]["plural"])
        for version in spec["versions"]:
            if version["served"]:
                api_version = f"{spec['group']}/{version['name']}"
                yield Kind(api_version, name, plural, spec["scope"] == "Namespaced")


def _twice(again: Declaration, first: Declaration) -> Problem:
    message = f"{again.key} is declared twice: here and at {first.file}:{first.line}"
    return again.problem(("metadata", "name"), message, "remove or rename one of them")
