"""What approving a hold would let happen, as `approve` and the console show it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Final

from agent.core.cluster.store import View
from agent.core.prune.holds import stored_holds, with_consumers
from agent.model import kinds
from agent.model.changes import Hold
from agent.model.objects import Json, Key

_FATES: Final = {
    kinds.INSTANCE.name: "deprovisioned with its data, unless it is retained or protected",
    kinds.BINDING.name: "unbound, and its Secret deleted",
}


def open_holds(source: Json, objects: Iterable[Json], view: View) -> Iterator[Hold]:
    """Status lists only the first objects of a large hold. The others are among `objects`."""
    existing = {hold.id: hold for hold in stored_holds(source, list(objects))}
    for hold in stored_holds(source):
        if not hold.approved:
            rest = existing.get(hold.id, hold)
            leaving, authors = dict(hold.leaving + rest.leaving), dict(hold.authors + rest.authors)
            whole = replace(hold, leaving=(*sorted(leaving.items()),), authors=(*authors.items(),))
            yield with_consumers(whole, view)


def fate_of(key: Key) -> str:
    return _FATES.get(key.kind, "removed, once nothing uses it")


def hold_lines(source: Key, hold: Hold) -> Iterator[str]:
    yield f"Hold {hold.id} of {source}: {hold.cause}."
    yield from (f"  - {key} is {fate_of(key)}" for key, _ in hold.leaving)
    yield from (f"  + {key} is created empty" for key in hold.arriving)
    if hold.consumers is None:
        yield "  ! What uses the credentials is unknown, as the workloads cannot be listed"
    yield from (f"  ! {key} uses the credentials" for key in hold.consumers or ())
