"""One source's ledger, as this agent has written it and as it is to be."""

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final, TypeAlias, TypeVar

from agent.core.cluster.source_spec import keeps_ledger, source_from
from agent.core.ledger import positions, stops
from agent.core.ledger.entries import EntryTracker, check_nothing_is_lost, worth_keeping
from agent.core.ledger.events import events_between
from agent.core.prune.held import held_removals
from agent.git.branch import Branch
from agent.loops.ledger.access import ledger_access
from agent.loops.ledger.copy import LedgerCopy, Version
from agent.loops.runtime import Runtime
from agent.model.commits import GitAccess
from agent.model.errors import BrokersyncError, StaleError
from agent.model.ledger import (
    Entries,
    Event,
    Fault,
    FaultReason,
    LedgerError,
    Position,
    Recorded,
    Ref,
)
from agent.model.objects import Json, Key, status_of
from agent.model.sources import LedgerSpec, Source

OpenBranch: TypeAlias = Callable[[Key, LedgerSpec], Branch]
_T = TypeVar("_T")
_MOST_PENDING: Final = 10


class LedgerWriter:
    def __init__(self, key: Key, runtime: Runtime, open_branch: OpenBranch) -> None:
        self._key, self._runtime, self._store = key, runtime, runtime.cache.store
        self._open_branch = open_branch
        self._thread = runtime.new_thread(f"ledger-{key.name}")
        self._tracker = EntryTracker(key, self._is_recorded_by)
        self._copy: LedgerCopy | None = None
        self._access = GitAccess()
        self._position = Position()  # As stored when the branch was last looked at.
        self._pushed: Version | None = None
        self._entries: Entries = {}
        self._events: list[Event] = []
        self.is_behind = False

    @property
    def _stored(self) -> Json:
        return self._store.get(self._key) or {}

    @property
    def _source(self) -> Source:
        return source_from(self._stored, self._runtime.settings)

    @property
    def is_wanted(self) -> bool:
        return keeps_ledger(self._stored)

    @property
    def fault(self) -> Fault | None:
        return positions.fault_of(self._stored)

    @property
    def is_unavailable(self) -> bool:
        return self.fault is not None and self.fault.reason is FaultReason.UNAVAILABLE

    @property
    def has_moved(self) -> bool:
        """Someone else has changed the position, as `recover` does."""
        return positions.position_of(self._stored) != self._position

    def has_recorded(self, ref: Ref) -> bool:
        return ref in self._runtime.ledgers.get(self._key, Recorded()).entries

    async def check(self) -> None:
        """Raises unless the ledger can be read, and is as this cluster has left it."""
        runtime, source = self._runtime, self._source
        self._position = positions.position_of(self._stored)
        copy = self._copy_for(source)
        self._access = await ledger_access(source, runtime.cache.api, self._store, runtime.settings)
        try:
            own = partial(copy.own_version, self._access, self._position, self._pushed)
            version = await self._off_loop(own)
        except LedgerError:
            self._start_from(None)
            raise
        if version != self._pushed:
            self._thread.submit(copy.branch.close)  # Ends the Git processes that have read it.
            self._start_from(version)
        if version.contents.header.sequence and version.commit != self._position.commit:
            await self._move_to(copy.position_at(version))

    def follow(self, removing: Container[Ref] = ()) -> None:
        """Takes note of what has become of the objects. Raises LedgerError."""
        if self._pushed:
            held = held_removals(self._stored, self._entries, self._store)
            after = self._tracker.after(self._entries, self._store, removing, held)
            if not self._position.paused:
                check_nothing_is_lost(self._entries, after)
            self._events += events_between(self._entries, after, self._runtime.now())
            self._entries = worth_keeping(after)
            self._note_recorded()

    async def push(self) -> None:
        """The cluster learns of a commit first, or a crash would look like a restore."""
        runtime, copy, base = self._runtime, self._copy, self._pushed
        assert copy
        assert base
        details = (self._entries, self._events, runtime.now(), runtime.new_id())
        version = await self._off_loop(partial(copy.commit, base, *details))
        pending = (version.commit, *self._position.pending)[:_MOST_PENDING]
        await self._move_to(replace(copy.position_at(base, pending), paused=self._position.paused))
        if not runtime.is_leader():
            raise StaleError("This agent no longer leads.")
        try:
            await self._off_loop(partial(copy.branch.push, version.commit, self._access))
        except BrokersyncError:
            await self.check()  # Another cluster may have been quicker.
            raise
        self._start_from(version)
        await self._move_to(copy.position_at(version))

    async def show(self, fault: Fault | None) -> None:
        """Without a fault, the calls that the ledger covers may go out."""
        if fault:
            fault = positions.explained(fault, self._source, self._runtime.settings.agent_namespace)
            fault = positions.graver(self.fault, fault)
        checked = None if fault else self._runtime.now()
        recorded = self._runtime.ledgers.get(self._key, Recorded())
        self._runtime.ledgers[self._key] = replace(recorded, checked=checked, fault=fault)
        await self._edit_status(lambda stored: positions.with_fault(stored, fault))
        await self._note_stop(is_stopped=fault is not None and fault.needs_recovery)

    async def pause(self) -> None:
        """What becomes of the objects from now on is no sign of a restore."""
        self._close_copy()
        self._runtime.ledgers.pop(self._key, None)
        if self._stored:
            await self._note_stop(is_stopped=False)
        self._position = positions.position_of(self._stored)
        if self._position.commit:
            await self._move_to(replace(self._position, paused=True))

    def close(self) -> None:
        self._close_copy()

    def _copy_for(self, source: Source) -> LedgerCopy:
        assert source.ledger
        positions.check_is_not_synced(source)
        if self._copy is None or self._copy.spec != source.ledger:
            self._close_copy()
            cluster = positions.cluster_uid(self._store)
            branch = self._open_branch(self._key, source.ledger)
            self._copy = LedgerCopy(source.ledger, self._key, cluster, branch)
        return self._copy

    def _close_copy(self) -> None:
        if self._copy:
            self._copy.branch.interrupt()
            self._thread.submit(self._copy.branch.close)
        self._copy = None
        self._start_from(None)

    def _start_from(self, version: Version | None) -> None:
        self._pushed, self._events = version, []
        self._entries = version.contents.entries if version else {}
        self._note_recorded()

    def _note_recorded(self) -> None:
        """Only an entry that has not changed since it was pushed vouches for a call."""
        pushed = self._pushed.contents.entries if self._pushed else {}
        entries = {ref: each for ref, each in pushed.items() if self._entries.get(ref) is each}
        is_blank = self._pushed is not None and not self._pushed.contents.header.sequence
        # A forge makes the first branch of an empty repository its default one.
        is_blank &= bool(status_of(self._stored).get("revision"))
        is_same = len(entries) == len(pushed) == len(self._entries)
        self.is_behind = is_blank or bool(self._events) or not is_same
        recorded = self._runtime.ledgers.get(self._key, Recorded())
        self._runtime.ledgers[self._key] = replace(recorded, entries=entries)

    def _is_recorded_by(self, other: Key, ref: Ref) -> bool:
        if not keeps_ledger(self._store.get(other) or {}):
            return True
        entry = self._runtime.ledgers.get(other, Recorded()).entries.get(ref)
        return entry is not None and entry.state.is_open

    async def _note_stop(self, *, is_stopped: bool) -> None:
        cache, settings = self._runtime.cache, self._runtime.settings
        note = self._store.get(stops.stop_key(self._key, settings))
        if is_stopped and not note:
            await cache.write(stops.stop_note(self._key, settings))
        elif note and not is_stopped:
            await cache.delete(note)

    async def _move_to(self, position: Position) -> None:
        position = positions.succeeding(self._position, position)

        def moved(stored: Json) -> Json:
            if positions.position_of(stored) not in (self._position, position):
                raise StaleError("The ledger's position has changed in the cluster.")
            return positions.with_position(stored, position)

        await self._edit_status(moved)
        self._position = position

    async def _edit_status(self, edit: Callable[[Json], Json]) -> None:
        while (stored := self._stored) and status_of(edited := edit(stored)) != status_of(stored):
            with suppress(StaleError):
                await self._runtime.cache.write_status(edited)
                return

    async def _off_loop(self, work: Callable[[], _T]) -> _T:
        return await self._runtime.off_loop(self._thread, work)
