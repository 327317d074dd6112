"""`brokersync approve`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Final, NamedTuple

import typer

from agent.cli import targets
from agent.cli.consent import Yes, ask_first, say
from agent.cli.flags import ClusterFlags, flag, grouped
from agent.model import kinds, names
from agent.model.changes import Hold
from agent.model.errors import PermanentError
from agent.model.objects import Json, key_of

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster

_FATES: Final = {
    kinds.INSTANCE.name: "deprovisioned with its data, unless it is retained or protected",
    kinds.BINDING.name: "unbound, and its Secret deleted",
}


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
    from agent.core.prune.holds import approvals
    from agent.kube.annotating import annotate, signature

    async def find(cluster: "Cluster") -> list[_Held]:
        sources, _ = await cluster.api.list(kinds.SOURCE)
        if not ids and (name or len(sources) != 1):
            target, home = name or "default", cluster.agent_namespace
            sources = [await targets.find_one(cluster.api, target, [kinds.SOURCE], home)]
        return _chosen(await _open_holds(cluster, sources), ids or [])

    async def release(cluster: "Cluster") -> None:
        for source, hold in chosen:
            current = await cluster.api.get(key_of(source)) or source
            approved = ",".join(dict.fromkeys([*approvals(current), hold.id]))
            signed = await signature(cluster.api, current, names.APPROVE, hold.id)
            await annotate(cluster.api, current, {names.APPROVE: approved} | signed)
            say(f"Approved {hold.id}. The agent carries it out, unless the set has changed.")

    chosen = where.run(find)
    ask_first((line for each in chosen for line in _shown(each)), "Delete them?", yes=yes)
    where.run(release)


async def _open_holds(cluster: "Cluster", sources: list[Json]) -> list[_Held]:
    from agent.core.cluster.store import Store
    from agent.core.prune.holds import stored_holds, with_consumers
    from agent.kube.workloads import Workloads

    objects = await targets.list_all(cluster.api, kinds.DECLARABLE_KINDS)
    await Workloads(cluster.api, view := Store(objects)).load(always=True)
    found = []
    for source in sources:
        # Status lists only the first objects of a large hold.
        existing = {hold.id: hold.leaving for hold in stored_holds(source, objects)}
        for hold in stored_holds(source):
            leaving = dict(hold.leaving + existing.get(hold.id, ()))
            whole = replace(hold, leaving=tuple(sorted(leaving.items())))
            found.append(_Held(source, with_consumers(whole, view)))
    return [each for each in found if not each.hold.approved]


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


def _shown(held: _Held) -> Iterator[str]:
    yield f"Hold {held.hold.id} of {key_of(held.source)}: {held.hold.cause}."
    for key, _ in held.hold.leaving:
        yield f"  - {key} is {_FATES.get(key.kind, 'removed, once nothing uses it')}"
    yield from (f"  + {key} is created empty" for key in held.hold.arriving)
    if held.hold.consumers is None:
        yield "  ! What uses the credentials is unknown, as the workloads cannot be listed"
    yield from (f"  ! {key} uses the credentials" for key in held.hold.consumers or ())
