"""`brokersync approve`."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from agent.cli import targets
from agent.cli.consent import Yes, ask_first, say
from agent.cli.flags import ClusterFlags, flag, grouped
from agent.model import kinds
from agent.model.changes import Hold
from agent.model.errors import PermanentError
from agent.model.objects import Json, key_of
from agent.model.sight import ClusterName

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster


class _Held(NamedTuple):
    source: Json
    hold: Hold


@grouped
def approve(
    where: ClusterFlags,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="HOLD-ID", help="By default, all of the source's open holds."),
    ] = None,
    name: Annotated[
        str | None, flag("The GitSource, as [NAMESPACE/]NAME. An ID is found in any source.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Let held deletions go ahead: exactly those that are shown, and once."""
    from agent.loops.asking import approve_hold
    from agent.report.holds import hold_lines

    async def find(cluster: "Cluster") -> tuple[ClusterName, list[_Held]]:
        sources, _ = await cluster.api.list(kinds.SOURCE)
        if not ids and (name or len(sources) != 1):
            target, home = name or "default", cluster.agent_namespace
            sources = [await targets.find_one(cluster.api, target, [kinds.SOURCE], home)]
        return cluster.name, _chosen(await _open_holds(cluster, sources), ids or [])

    async def release(cluster: "Cluster") -> None:
        for source, hold in chosen:
            say(await approve_hold(cluster.api, source, hold.id))

    cluster_name, chosen = where.run(find)
    shown = (line for source, hold in chosen for line in hold_lines(key_of(source), hold))
    ask_first((f"Cluster {cluster_name}", *shown), f"Delete them from {cluster_name}?", yes=yes)
    where.run(release)


async def _open_holds(cluster: "Cluster", sources: list[Json]) -> list[_Held]:
    from agent.core.cluster.store import Store
    from agent.kube.workloads import Workloads
    from agent.report.holds import open_holds

    objects = await targets.list_all(cluster.api, kinds.DECLARABLE_KINDS)
    await Workloads(cluster.api, view := Store(objects)).load(always=True)
    return [_Held(each, hold) for each in sources for hold in open_holds(each, objects, view)]


def _chosen(holds: list[_Held], ids: list[str]) -> list[_Held]:
    open_ids = [each.hold.id for each in holds]
    if unknown := [id_ for id_ in ids if id_ not in open_ids]:
        now = f"The open holds are {', '.join(open_ids)}." if holds else "Nothing is held."
        raise PermanentError(
            f"No open hold has the ID {unknown[0]}. A hold gets a new ID when its set changes, "
            f"and one that `diff` shows opens only when its commit is synced. {now}"
        )
    if not holds:
        raise PermanentError("The source has no open hold. One opens when its commit is synced.")
    return [each for each in holds if each.hold.id in ids or not ids]
