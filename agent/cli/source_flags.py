"""The flags that describe a source, and the fields of a GitSource that they state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from agent.cli.flags import duration_flag, flag, listed
from agent.core.cluster.source_spec import helm_from
from agent.core.text.addresses import is_local, without_credentials
from agent.model.errors import PermanentError
from agent.model.forges import ForgeKind
from agent.model.objects import Json
from agent.model.sources import HelmSpec
from agent.model.times import format_duration, parse_duration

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
