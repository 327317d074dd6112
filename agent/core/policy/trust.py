"""What a tenant's source may do: what it is granted, within bounds that no grant moves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from agent.core.cluster.store import View
from agent.core.policy import grants
from agent.core.policy.grants import Grant
from agent.core.policy.selection import find_namespace
from agent.core.policy.verdicts import Refusal
from agent.core.protocol.contexts import parse_context
from agent.core.schema.violations import Violation
from agent.core.text.addresses import host_allowed, host_of, without_credentials
from agent.model import kinds, names
from agent.model.declarations import FieldPath
from agent.model.objects import Json, Key, annotations_of, key_of, spec_of
from agent.model.settings import Settings

FORBIDDEN: Final = "Forbidden"


@dataclass(frozen=True, slots=True)
class Trust:
    source: Key
    is_administrator: bool
    granted: Mapping[str, str] = field(default_factory=dict)  # The annotations of its Namespace.
    hosts: tuple[str, ...] = ()
    closed: str | None = None  # The agent's namespace, which no grant opens to a tenant.

    def allows(self, grant: Grant, value: str) -> bool:
        return self.is_administrator or grant.covers(value, self.granted)

    def require(self, grant: Grant, value: str, path: FieldPath) -> None:
        """Every grant is judged here. Raises Refusal, as do the checks below."""
        if not self.allows(grant, value):
            home = self.source.namespace
            advice = f"the administrator grants it with {grant.annotation} on the Namespace {home}"
            raise forbidden(path, f"this source may not {grant.act.format(value)}", advice)

    def reaches(self, key: Key) -> bool:
        if key.namespace in ("", self.closed):
            return self.is_administrator
        return key.namespace == self.source.namespace or self.allows(
            grants.NAMESPACES, key.namespace
        )

    def check_place(self, obj: Json) -> None:
        key, path = key_of(obj), ("metadata", "namespace")
        if not key.namespace:
            self.check_cluster_wide(key.kind)
        elif key.namespace == self.closed:
            raise forbidden(path, f"the agent's namespace `{key.namespace}` is the administrator's")
        elif key.namespace != self.source.namespace:
            self.require(grants.NAMESPACES, key.namespace, path)
        if key.kind == kinds.BROKER.name:
            self.check_host(spec_of(obj).get("url", ""), ("spec", "url"))
            # A tenant's broker may be the one that others use, which tells them apart by context.
            for name in parse_context(annotations_of(obj).get(names.CONTEXT, "{}")):
                self.require(grants.CONTEXT, name, ("metadata", "annotations", names.CONTEXT))

    def check_cluster_wide(self, kind: str) -> None:
        if not self.is_administrator:
            message = f"only the administrator's sources may declare a {kind}"
            raise forbidden(("kind",), message, "remove it, and ask the administrator for it")

    def check_host(self, url: str, path: FieldPath = ()) -> None:
        host = host_of(url)
        if self.is_administrator or (host is not None and host_allowed(host, self.hosts)):
            return
        if host is None:
            raise forbidden(path, "only the administrator may use a local path")
        message = f"the host of {without_credentials(url)} is not on the allow-list"
        raise forbidden(path, message, "ask for it in --allow-host")

    def check_may_name_id(self) -> None:
        self.require(grants.IDS, "any", ("spec", "externalID"))


def forbidden(path: FieldPath, message: str, advice: str = "") -> Refusal:
    return Refusal(FORBIDDEN, [Violation(path, message, advice)])


def trust_in(source: Key, view: View, settings: Settings) -> Trust:
    if source.namespace == settings.agent_namespace:
        return Trust(source, is_administrator=True)
    namespace = find_namespace(source.namespace, view)
    return Trust(
        source,
        is_administrator=False,
        granted=annotations_of(namespace) if namespace else {},
        hosts=settings.allowed_hosts,
        closed=settings.agent_namespace,
    )
