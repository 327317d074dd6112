"""The agent writes with its own rights, so a tenant's documents must not pass them on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Final

from agent.core.policy import grants
from agent.core.policy.trust import Trust, forbidden
from agent.model import kinds, names
from agent.model.declarations import Declarations, Problem
from agent.model.kinds import Kind
from agent.model.objects import Json, Key
from agent.model.sources import Source
from agent.model.supporting import POLICY, full_name, is_synced

RBAC: Final = "rbac.authorization.k8s.io"
ROLE: Final = f"Role.{RBAC}"
ROLE_BINDING: Final = f"RoleBinding.{RBAC}"
_READING: Final = ("get", "list", "watch")
_TOKEN: Final = "kubernetes.io/service-account-token"


def may_have(trust: Trust, kind: str) -> bool:
    return trust.allows(grants.KINDS, kind)


def check_kind(trust: Trust, kind: str, served: Kind | None) -> None:
    if kind == POLICY or (served and not served.namespaced):  # No grant would help.
        trust.check_cluster_wide(kind)
    trust.require(grants.KINDS, kind, ("kind",))


def advised(trust: Trust, source: Source, declarations: Declarations) -> Iterator[Problem]:
    """The reader's problems. Its advice on a skipped document is for the administrator."""
    foreign = () if trust.is_administrator else declarations.foreign
    skipped = {each.key for each in foreign if not is_synced(each, source.also_kinds)}
    for problem in declarations.problems:
        if problem.key and problem.key in skipped:
            yield replace(problem, suggestion=_to_sync(problem.key.kind))
        else:
            yield problem


def _to_sync(kind: str) -> str:
    if kind == kinds.NAMESPACE.name:
        return "only the administrator's sources may declare a Namespace, so remove it"
    return f"to sync it too, have it granted with {names.GRANT_KINDS}, and add it to spec.alsoKinds"


def check_rights(trust: Trust, key: Key, body: Json, served: Iterable[Kind]) -> None:
    if trust.is_administrator:
        return
    if key.kind == kinds.SECRET.name and body.get("type") == _TOKEN:
        raise forbidden(("type",), "only the administrator's sources may ask for a token")
    if key.kind == ROLE:
        readable = [
            (kind.group, kind.plural)
            for kind in served
            if kind.namespaced and may_have(trust, full_name(kind.name, kind.api_version))
        ]
        for at, rule in enumerate(_listed(body.get("rules") or [])):
            if not _only_reads(rule, readable):
                message = (
                    "a tenant's Role may only get, list and watch the kinds that it is granted"
                )
                raise forbidden(("rules", at), message)


def role_bound_by(key: Key, binding: Json) -> Key:
    reference = binding.get("roleRef")
    fields = reference if isinstance(reference, dict) else {}
    return Key(f"{fields.get('kind')}.{RBAC}", key.namespace, str(fields.get("name")))


def _only_reads(rule: Any, readable: list[tuple[str, str]]) -> bool:
    return (
        isinstance(rule, dict)
        and all(verb in _READING for verb in _listed(rule.get("verbs")))
        and all(
            (group, resource) in readable
            for group in _listed(rule.get("apiGroups"))
            for resource in _listed(rule.get("resources"))
        )
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
