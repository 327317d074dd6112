"""Flags that several commands share, in groups that a command takes as one argument."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from agent.model.errors import PermanentError
from agent.model.settings import Settings
from agent.model.times import format_duration, parse_duration

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster

_T = TypeVar("_T")


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads each dataclass argument into one flag for each of its fields."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    own = [each for name, each in declared.items() if name not in groups]
    spread = [each for group in fields.values() for each in group.values()]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *spread)]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered


def flag(help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def duration_flag(help: str, panel: str | None = None, *, allow_zero: bool = False) -> Any:
    """Its value stays text, which `parse_duration` is then sure to read."""

    def checked(text: str | None) -> str | None:
        try:
            if text is not None and not parse_duration(text) and not allow_zero:
                raise ValueError("it must be longer than 0")
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
        return text

    return flag(help, panel=panel, metavar="DURATION", callback=checked)


def listed(values: list[str] | None) -> tuple[str, ...]:
    """The words of a flag that may be repeated, and may list several."""
    return tuple(word for each in values or () for word in each.replace(",", " ").split())


def listen_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise PermanentError(
            f"--listen {text!r} is not HOST:PORT. Write 127.0.0.1:8080, or :8080 for every address."
        )
    return match[1] or match[2], int(match[3])


Output = Annotated[Literal["text", "json"], flag("The format.", "--output", "-o")]
AgentTimeout = Annotated[
    str,
    duration_flag(
        "With a team's role: how long to wait for the agent.", "Cluster", allow_zero=True
    ),
]


@dataclass(frozen=True)
class ClusterFlags:
    kubeconfig: Annotated[
        str | None, flag("By default KUBECONFIG, ~/.kube/config, or the pod's.", panel="Cluster")
    ] = None
    context: Annotated[str | None, flag("The kubeconfig's context.", panel="Cluster")] = None
    agent_namespace: Annotated[
        str | None,
        flag("Where the agent's own objects are. By default the current one.", panel="Cluster"),
    ] = None

    def run(self, work: Callable[["Cluster"], Awaitable[_T]]) -> _T:
        """Connects to the cluster, and does the work until it ends or a signal stops it."""
        from agent.kube.cluster import connected
        from agent.loops.tasks import run_until_signalled

        async def main() -> _T:
            async with connected(self.kubeconfig, self.context, self.agent_namespace) as cluster:
                return await work(cluster)

        return run_until_signalled(main())


def _usual(name: str) -> str:
    return format_duration(getattr(Settings(), name))


@dataclass(frozen=True)
class AgentFlags:
    no_leader_elect: Annotated[
        bool, flag("Do not take the Lease. Never run two such agents.", panel="Cluster")
    ] = False
    allow_host: Annotated[
        list[str] | None, flag("A host that tenants may name, or *.domain.", panel="Cluster")
    ] = None
    restrict_broker_hosts: Annotated[
        bool, flag("Call no ServiceBroker outside --allow-host, whoever made it.", panel="Cluster")
    ] = False
    identity_locking: Annotated[
        bool, flag("One author's edit waits for another's to finish.", panel="Brokers")
    ] = False
    rotation_overlap: Annotated[
        str,
        duration_flag("How long replaced credentials keep working.", "Brokers", allow_zero=True),
    ] = _usual("rotation_overlap")
    min_backoff: Annotated[
        str, duration_flag("The first wait before a retry or a poll.", "Brokers")
    ] = _usual("min_backoff")
    max_backoff: Annotated[str, duration_flag("The longest wait before a retry.", "Brokers")] = (
        _usual("max_backoff")
    )
    retry_deadline: Annotated[
        str, duration_flag("When to give up retrying, except removals.", "Brokers")
    ] = _usual("retry_deadline")
    polling_limit: Annotated[
        str, duration_flag("When an asynchronous operation has failed.", "Brokers")
    ] = _usual("polling_limit")
    relist_interval: Annotated[str, duration_flag("How often catalogs are fetched.", "Brokers")] = (
        _usual("relist_interval")
    )

    def settings(self) -> Settings:
        return Settings(
            min_backoff=parse_duration(self.min_backoff),
            max_backoff=parse_duration(self.max_backoff),
            retry_deadline=parse_duration(self.retry_deadline),
            polling_limit=parse_duration(self.polling_limit),
            relist_interval=parse_duration(self.relist_interval),
            rotation_overlap=parse_duration(self.rotation_overlap),
            identity_locking=self.identity_locking,
            allowed_hosts=listed(self.allow_host),
            restrict_broker_hosts=self.restrict_broker_hosts,
        )
