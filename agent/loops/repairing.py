"""What a driver remembers of other writers, so that its repairs back off."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from agent.core.cluster.context import Streak
from agent.core.lifecycle import repairs
from agent.core.lifecycle.finalizers import is_guarded
from agent.core.retry.repairs import other_writers
from agent.loops.runtime import Runtime
from agent.model.errors import BrokersyncError, StaleError
from agent.model.health import Health
from agent.model.objects import Json, Key, key_of, status_of, uid_of, version_of
from agent.model.steps import Repair


@dataclass(frozen=True, slots=True)
class _LastStatus:
    sent: Json
    stored: Json


class Repairs:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.streaks: dict[Key, dict[str, Streak]] = {}
        self.stripped: dict[Key, datetime] = {}  # When the finalizer was seen to go.
        self._statuses: dict[Key, _LastStatus] = {}

    def notice(self, key: Key, before: Json | None, after: Json | None) -> None:
        if not (before and after and uid_of(before) == uid_of(after)):
            for memory in (self.streaks, self.stripped, self._statuses):
                memory.pop(key, None)
        elif is_guarded(before) and not is_guarded(after):
            self.stripped[key] = self._runtime.now()

    async def write(self, key: Key, obj: Json, repair: Repair) -> Json:
        """`key` is the object for whose sake `obj` is repaired."""
        writers = await self._writers(key_of(obj), repair)
        written = await self._runtime.cache.write(obj)
        self._count(key, repair, writers, written)
        return written

    async def write_status(self, before: Json, obj: Json) -> Json:
        key, overwritten = key_of(obj), self._is_overwritten(before)
        writers = await self._writers(key, repairs.STATUS) if overwritten else ()
        last = self._statuses.pop(key, None)  # Without a reply, nobody knows what is stored.
        try:
            saved = await self._runtime.cache.write_status(obj)
        except StaleError:
            current = self._runtime.cache.store.get(key)
            if last and current and uid_of(current) == uid_of(obj):
                self._statuses[key] = last
            raise
        sent, stored = _own(obj), _own(saved)
        self._statuses[key] = _LastStatus(stored if sent == stored else sent, stored)
        if overwritten:
            self._count(key, repairs.STATUS, writers, saved)
        return saved

    def as_written(self, obj: Json) -> Json:
        """What admission makes of our own status is not drift, as long as the journal is whole."""
        last = self._statuses.get(key_of(obj))
        if last is None or last.sent is last.stored or self._is_overwritten(obj):
            return obj
        marks = {name: each for name, each in status_of(obj).items() if name == "pruneMark"}
        return {**obj, "status": last.sent | marks}

    def wait_for_status(self, key: Key) -> Health | None:
        runtime, obj = self._runtime, self._runtime.cache.store.get(key)
        if obj is None or not self._is_overwritten(obj):
            return None
        streak = self.streaks.get(key, {}).get(repairs.STATUS.subject)
        wiped = "journal" not in status_of(obj)  # So that the creation is sent again.
        return repairs.backing_off(
            streak, repairs.STATUS, runtime.settings, runtime.now(), costly=wiped
        )

    def _is_overwritten(self, obj: Json) -> bool:
        last = self._statuses.get(key_of(obj))
        if last is None:
            return False
        return _own(obj) != last.stored or ("journal" in last.sent) != ("journal" in last.stored)

    def _count(self, key: Key, repair: Repair, writers: tuple[str, ...], written: Json) -> None:
        runtime, streaks = self._runtime, self.streaks.setdefault(key, {})
        now = runtime.now()
        count = repairs.count_so_far(streaks.get(repair.subject), repair, runtime.settings, now)
        streaks[repair.subject] = Streak(repair.goal, count + 1, now, writers, version_of(written))

    async def _writers(self, key: Key, repair: Repair) -> tuple[str, ...]:
        """The cache keeps no managedFields."""
        with suppress(BrokersyncError):
            if found := await self._runtime.cache.api.get(key):
                return other_writers(found, "status" if repair == repairs.STATUS else "")
        return ()


def _own(obj: Json) -> Json:
    """The prune mark is the source's."""
    status = status_of(obj)
    if "pruneMark" not in status:
        return status
    return {name: each for name, each in status.items() if name != "pruneMark"}
