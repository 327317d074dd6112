"""Flags that several commands share, in groups that a command takes as one argument."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from agent.core.cluster.source_spec import helm_from
from agent.core.text.addresses import is_local, without_credentials
from agent.model.errors import PermanentError
from agent.model.forges import ForgeKind
from agent.model.objects import Json
from agent.model.settings import Settings
from agent.model.sources import HelmSpec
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
DefaultNamespace = Annotated[str, flag("For declarations that name no namespace.")]
AlsoKind = Annotated[
    list[str] | None,
    flag("Other kinds to sync too, such as Namespace,ConfigMap.", panel="Source", metavar="KINDS"),
]
IgnoreKind = Annotated[
    list[str] | None,
    flag("Other kinds to skip without a warning.", panel="Source", metavar="KINDS"),
]
Helm = Annotated[bool, flag("Render the Helm charts under the path.", "--helm", panel="Helm")]
HelmValues = Annotated[
    list[str] | None,
    flag("Values files, by their paths from the chart.", panel="Helm", metavar="FILES"),
]
HelmRelease = Annotated[
    str | None, flag("The release's name. By default the chart's.", panel="Helm", metavar="NAME")
]


def helm_fields(is_asked_for: bool, values: list[str] | None, release: str | None) -> Json | None:
    """A GitSource's `helm`. Either of the other flags implies --helm."""
    files = [name.strip() for each in values or () for name in each.split(",") if name.strip()]
    stated = {"releaseName": release, "valuesFiles": files}
    fields = {name: value for name, value in stated.items() if value}
    return fields if fields or is_asked_for else None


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


def _absolute(repository: str) -> str:
    is_path = is_local(repository) and not repository.startswith("file://")
    return str(Path(repository).expanduser().absolute()) if is_path else repository


@dataclass(frozen=True)
class SourceFlags:
    repo: Annotated[str | None, flag("The repository's URL or path.", panel="Source")] = None
    ref: Annotated[
        str | None, flag("A branch, tag or commit. By default the default branch.", panel="Source")
    ] = None
    path: Annotated[str | None, flag("The folder to read in it.", panel="Source")] = None
    name: Annotated[str, flag("The name of the GitSource.", panel="Source")] = "default"
    git_secret: Annotated[str | None, flag("A Secret with Git credentials.", panel="Source")] = None
    verify_secret: Annotated[
        str | None, flag("A Secret with keys, one of which must sign the commit.", panel="Source")
    ] = None
    decryption_secret: Annotated[
        str | None, flag("A Secret with age keys, for files that SOPS encrypts.", panel="Source")
    ] = None
    notify_secret: Annotated[
        str | None, flag("A Secret whose key `urls` has Apprise URLs to notify.", panel="Source")
    ] = None
    default_namespace: Annotated[
        str | None, flag("For declarations that name no namespace.", panel="Source")
    ] = None
    also_kind: AlsoKind = None
    ignore_kind: IgnoreKind = None
    helm: Helm = False
    helm_values: HelmValues = None
    helm_release: HelmRelease = None
    allow_empty: Annotated[bool, flag("Prune even if nothing is declared.", panel="Guards")] = False
    max_deprovisions: Annotated[
        int | None, flag("Hold more than this many at once. By default 5.", panel="Guards", min=0)
    ] = None
    deprovision_window: Annotated[
        str | None,
        duration_flag(
            "Count --max-deprovisions over this much time. By default 0.", "Guards", allow_zero=True
        ),
    ] = None
    deletion_policy: Annotated[
        Literal["delete", "retain", "protect"] | None,
        flag("For instances that state none. By default delete.", panel="Guards"),
    ] = None
    deletion_grace: Annotated[
        str | None,
        duration_flag(
            "How long a removed instance is kept. By default 0.", "Guards", allow_zero=True
        ),
    ] = None
    hold_in_use: Annotated[
        bool, flag("Hold a removal while a workload uses its Secret.", panel="Guards")
    ] = False
    ledger: Annotated[
        str | None, flag("Keep every ID in this branch.", panel="Ledger", metavar="BRANCH")
    ] = None
    ledger_repo: Annotated[
        str | None, flag("The repository of that branch. By default --repo.", panel="Ledger")
    ] = None
    ledger_secret: Annotated[
        str | None, flag("A Secret with Git credentials that may push to it.", panel="Ledger")
    ] = None

    def spec(self, **more: Any) -> Json:
        """The fields of a GitSource that the flags state."""
        grace, window = self.deletion_grace, self.deprovision_window
        stated = {
            "repository": self.repo and _absolute(self.repo),
            "ref": self.ref,
            "path": self.path,
            "secretRef": self.git_secret and {"name": self.git_secret},
            "verify": self.verify_secret and {"secretRef": {"name": self.verify_secret}},
            "decryption": self.decryption_secret
            and {"secretRef": {"name": self.decryption_secret}},
            "notifications": self.notify_secret and {"secretRef": {"name": self.notify_secret}},
            "defaultNamespace": self.default_namespace,
            "alsoKinds": list(listed(self.also_kind)) or None,
            "ignoreKinds": list(listed(self.ignore_kind)) or None,
            "helm": helm_fields(self.helm, self.helm_values, self.helm_release),
            "allowEmpty": self.allow_empty or None,
            "maxDeprovisions": self.max_deprovisions,
            "deprovisionWindow": window and format_duration(parse_duration(window)),
            "deletionPolicy": self.deletion_policy,
            "deletionGrace": grace and format_duration(parse_duration(grace)),
            "holdInUse": self.hold_in_use or None,
            "ledger": self._ledger(),
            **more,
        }
        return {name: value for name, value in stated.items() if value not in (None, "")}

    def _ledger(self) -> Json | None:
        if self.ledger_repo and without_credentials(self.ledger_repo) != self.ledger_repo:
            raise PermanentError("--ledger-repo holds credentials. Put them in --ledger-secret.")
        stated = {
            "branch": self.ledger,
            "repository": self.ledger_repo and _absolute(self.ledger_repo),
            "secretRef": self.ledger_secret and {"name": self.ledger_secret},
        }
        fields = {name: value for name, value in stated.items() if value}
        if fields and not self.ledger:
            raise PermanentError("--ledger-repo and --ledger-secret need --ledger as well.")
        return fields or None

    def own_spec(self, **more: Any) -> Json | None:
        """None without --repo, when the agent serves the cluster's GitSources only."""
        spec = self.spec(**more)
        if spec and not self.repo:
            raise PermanentError("Flags that describe a source need --repo as well.")
        return spec or None


def spec_over(stored: Json, stated: Json) -> Json:
    """With --repo, the flags say where the declarations are, as they do for a sync."""
    if "repository" in stated:
        return {name: value for name, value in stored.items() if name == "ledger"} | stated
    ledger = stored.get("ledger", {}) | stated.get("ledger", {})
    return stored | stated | ({"ledger": ledger} if ledger else {})


@dataclass(frozen=True)
class HelmFlags:
    """For the commands that read files without a source."""

    helm: Helm = False
    helm_values: HelmValues = None
    helm_release: HelmRelease = None

    def settings(self) -> HelmSpec | None:
        return helm_from(helm_fields(self.helm, self.helm_values, self.helm_release))


@dataclass(frozen=True)
class ForgeFlags:
    forge: Annotated[
        ForgeKind | None, flag("Post commit statuses to this kind of forge.", panel="Forge")
    ] = None
    forge_secret: Annotated[
        str | None, flag("A Secret with its token. By default --git-secret.", panel="Forge")
    ] = None
    forge_url: Annotated[
        str | None, flag("The base of its API. By default it follows from --repo.", panel="Forge")
    ] = None
    forge_context: Annotated[
        str | None, flag("The check's name. By default brokersync/NAMESPACE/NAME.", panel="Forge")
    ] = None

    def commit_status(self) -> Json | None:
        """The GitSource's field of that name."""
        stated = {
            "forge": self.forge and self.forge.value,
            "secretRef": self.forge_secret and {"name": self.forge_secret},
            "apiURL": self.forge_url and without_credentials(self.forge_url),
            "context": self.forge_context,
        }
        fields = {name: value for name, value in stated.items() if value}
        if fields and not self.forge:
            raise PermanentError("The --forge-… flags need --forge as well.")
        return fields or None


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
