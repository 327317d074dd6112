"""What approving a hold would let happen, as `approve` and the console show it."""

from collections.abc import Collection, Iterator
from typing import Final

from agent.core.cluster.store import View
from agent.core.prune.holds import unapproved_holds, with_consumers
from agent.core.text.wording import counted
from agent.model import kinds
from agent.model.changes import Hold
from agent.model.objects import Json, Key

_FATES: Final = {
    kinds.INSTANCE.name: "deprovisioned with its data, unless it is retained or protected",
    kinds.BINDING.name: "unbound, and its Secret deleted",
}


def open_holds(source: Json, objects: Collection[Json], view: View) -> Iterator[Hold]:
    return (with_consumers(hold, view) for hold in unapproved_holds(source, objects))


def fate_of(key: Key) -> str:
    return _FATES.get(key.kind, "removed, once nothing uses it")


def hold_lines(source: Key, hold: Hold) -> Iterator[str]:
    yield f"Hold {hold.id} of {source}: {hold.cause}."
    yield from (f"  - {key} is {fate_of(key)}" for key, _ in hold.leaving)
    if hold.unnamed:
        yield f"  - {counted(hold.unnamed, 'more object')}, which only `brokersync diff` can name"
    yield from (f"  + {key} is created empty" for key in hold.arriving)
    if hold.consumers is None:
        yield "  ! What uses the credentials is unknown, as the workloads cannot be listed"
    yield from (f"  ! {key} uses the credentials" for key in hold.consumers or ())
