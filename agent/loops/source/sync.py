"""A pass over one GitSource: fetch, compare, store the holds, apply, and report its health."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from agent.core.cluster import indexes
from agent.core.cluster.source_spec import source_from
from agent.core.cluster.store import Store
from agent.core.diff.given import Inventory
from agent.core.diff.inventory import InventoryTracker
from agent.core.ledger.positions import fault_of, has_just_recovered, recovery_note
from agent.core.prune.holds import approvals
from agent.core.source import status
from agent.core.source.commit_status import with_refusal
from agent.loops.ledger.keeper import LedgerKeeper
from agent.loops.retries import Attempt, Retries
from agent.loops.runtime import Runtime
from agent.loops.source.age_keys import decryption_for
from agent.loops.source.applying import Applier
from agent.loops.source.change_sets import change_set_for, git_access
from agent.loops.source.checkout import Checkout
from agent.loops.source.schedules import trigger_for
from agent.loops.source.supporting import Supporting
from agent.model import kinds, names
from agent.model.changes import ChangeSet
from agent.model.errors import BrokersyncError, PermanentError, StaleError
from agent.model.health import Health, Progress
from agent.model.objects import Json, Key, annotations_of, status_of, uid_of, with_annotations
from agent.model.sources import Revision, Source

_T = TypeVar("_T")


class SourceSync:
    """Holds what one pass leaves for the next."""

    def __init__(
        self,
        key: Key,
        runtime: Runtime,
        open_checkout: Callable[[Source], Checkout],
        unsettled: Mapping[Key, Health],
        diff_again: Callable[[], None],
        poll: Callable[[], None],
        ledger: LedgerKeeper,
    ) -> None:
        self.change_set: ChangeSet | None = None
        self.failure: BrokersyncError | None = None  # Why the repository cannot be read.
        self.health = status.FETCHING
        self.secrets: set[Key] = set()  # Those that a fetch reads.
        self.status_due: datetime | None = None  # While something keeps overwriting the status.
        self.is_outdated = self.cluster_moved = False
        self.diffed_between = (runtime.now(), runtime.now())
        self._key, self._runtime, self._store = key, runtime, runtime.cache.store
        self._open_checkout, self._unsettled, self._poll = open_checkout, unsettled, poll
        self._ledger = ledger
        self._thread = runtime.new_thread(f"source-{key.name}")
        self._supporting = Supporting(runtime.cache.api, runtime.settings, runtime.now, diff_again)
        self._checkout: Checkout | None = None
        self._baseline: Json | None = None
        self._fetched: datetime | None = None  # When this pass's fetch began, if it has made one.
        self._inventory = InventoryTracker(key)
        self._applier = Applier(runtime, self._supporting)
        self._status_writes = Retries(runtime)
        self._handled_request = ""

    @property
    def is_suspended(self) -> bool:
        return self.health is status.SUSPENDED

    @property
    def has_unfinished_business(self) -> bool:
        change_set = self.change_set
        return change_set is not None and bool(
            change_set.changes or any(each.key for each in change_set.problems)
        )

    @property
    def needs_diff(self) -> bool:
        return self.change_set is None or self.is_outdated or self._may_be_unblocked

    @property
    def _may_be_unblocked(self) -> bool:
        return self.cluster_moved and self.has_unfinished_business

    async def run(self, *, fetch: bool) -> bool:
        """True if another pass must follow, to see what it has applied or what moved meanwhile."""
        stored, self.status_due = self._store.get(self._key), None
        if stored is None:
            return False
        request = annotations_of(stored).get(names.SYNC_REQUEST, "")
        self._fetched = None
        try:
            source = source_from(stored, self._runtime.settings)
            if source.suspend:
                self.change_set = None
                await self._runtime.cache_filled.wait()
                await self._publish(stored, status.SUSPENDED)
                if fetch:
                    await self._ledger.check()
                return False
            if fetch or not self._serves(source):
                await self._fetch(source)
        except BrokersyncError as error:
            self.is_outdated |= self.failure is None
            self.failure = error
        await self._runtime.cache_filled.wait()
        if fetch:
            self._handled_request = request
        if fetch or self._fetched:  # After the fetch, so that no commit outruns a takeover.
            await self._ledger.check()
        applied = False
        if self._checkout and self._checkout.head and self.needs_diff:
            applied = await self._diff_and_apply(self._checkout)
            if not applied:  # An idle source keeps no Git process. The next read starts one.
                self._thread.submit(self._checkout.close)
        await self._publish(stored, self._verdict())
        return applied or self._may_be_unblocked

    async def show_broken(self, error: Exception) -> None:
        if stored := self._store.get(self._key):
            with suppress(BrokersyncError):
                await self._publish(stored, status.broken(error))

    def interrupt_if_pointless(self) -> None:
        """Whoever corrects a repository that hangs, or suspends it, does not wait for its fetch."""
        if self._checkout and (stored := self._store.get(self._key)):
            with suppress(PermanentError):
                source = source_from(stored, self._runtime.settings)
                if source.suspend or not self._serves(source):
                    self._checkout.interrupt()

    def close(self) -> None:
        self._close_checkout()
        self._supporting.close()

    def _serves(self, source: Source) -> bool:
        return self._checkout is not None and self._checkout.serves(source)

    async def _fetch(self, source: Source) -> None:
        named = filter(None, (source.secret, source.verify_secret, source.decryption_secret))
        self.secrets = {Key(kinds.SECRET.name, source.key.namespace, name) for name in named}
        if self._checkout is None or not self._checkout.serves(source):
            self._close_checkout()
            self.change_set = None
            self._checkout = self._open_checkout(source)
        runtime, checkout = self._runtime, self._checkout
        trigger_for(source)  # A source that would never be polled again must say so.
        access = await git_access(source, runtime.cache.api, self._store, runtime.settings)
        checkout.decrypt_with(await decryption_for(source, runtime.cache.api))
        began = runtime.now()
        is_new = await self._off_loop(lambda: checkout.refresh(access))
        self._fetched = began
        self.is_outdated |= self._supporting.polled(is_new=is_new)
        self.is_outdated |= is_new or bool(self.failure or self._applier.refused)
        self.failure, self._applier.refused = None, {}

    async def _diff_and_apply(self, checkout: Checkout) -> bool:
        self.is_outdated = self.cluster_moved = False
        started, view = self._runtime.now(), self._store.copy()
        stored = view.get(self._key)
        source = source_from(stored, self._runtime.settings) if stored else None
        if not stored or not source or source.suspend or not checkout.serves(source):
            return False  # It was edited during the fetch, and the next pass is on its way.
        if has_just_recovered(stored):  # Its records may not have reached the cache yet.
            await self._list_records(view)
        found = await self._off_loop(lambda: self._inventory.take(checkout.declarations, view))
        arriving = (each.key for each in found.changed if not view.get(each.key))
        if any(key.kind == kinds.INSTANCE.name for key in arriving):
            await self._list_records(view)
        others = await self._supporting.look(source, checkout.declarations, view)
        runtime = self._runtime
        surroundings = (view, runtime.settings, runtime.installation, runtime.now())
        made = await self._off_loop(
            lambda: change_set_for(stored, found, others, self._revision, *surroundings)
        )
        self.change_set = self._applier.admit(made, checkout.declarations.valid)
        self._baseline = status.baseline_of(source, made.revision, checkout.declarations)
        self._baseline |= recovery_note(stored)
        self.diffed_between = (started, self._runtime.now())
        # Holds and approvals are stored before anything is deleted on the strength of them.
        await self._publish(stored, self._verdict())
        if made.complete and (answered := approvals(stored)):
            await self._drop_approvals(answered)
        return await self._apply(self.change_set)

    async def _list_records(self, view: Store) -> None:
        """Before an ID is minted: a record missed by the cache would mean a second instance."""
        await self._runtime.cache.relist(kinds.RETAINED)
        for record in self._store.find(indexes.of_kind(kinds.RETAINED)):
            view.put(record)

    def _revision(self, found: Inventory, baseline: Json, others: list[Source]) -> Revision:
        assert self._checkout
        revision = replace(self._checkout.revision(found, baseline, others), fetched=self._fetched)
        if self.failure:  # The last good commit still reverts drift, but proves no absence.
            return replace(revision, declarations=replace(revision.declarations, complete=False))
        return revision

    async def _apply(self, made: ChangeSet) -> bool:
        changes = [change for change in made.changes if change.writes]
        if not self._fetched and any(change.prunes for change in changes):
            # The removal may have been reverted since the last poll, whatever the schedule.
            changes = [change for change in changes if not change.prunes]
            self.is_outdated = True
            self._poll()
        if not changes:
            return False
        with self._ledger.gathering():
            await self._applier.apply(changes)
        self.is_outdated = True
        return True

    def _verdict(self) -> Health:
        if self.failure:
            return status.unreadable(str(self.failure))
        if fault := fault_of(self._store.get(self._key) or {}):
            return Health(Progress.STALLED, fault.reason, fault.message)
        return status.verdict(self.change_set, self._unsettled) if self.change_set else self.health

    async def _publish(self, seen: Json, health: Health) -> None:
        """`seen` is the GitSource that the pass started from, whose generation the status names."""
        self.health = health
        while (stored := self._store.get(self._key)) and uid_of(stored) == uid_of(seen):
            basis, now = {**seen, "status": status_of(stored)}, self._runtime.now()
            new = status.source_status(basis, health, self.change_set, self._baseline, now)
            new = status.answering(new, self._handled_request)
            new = status.with_author(new, self._checkout.head if self._checkout else None)
            new = with_refusal(new, self.failure)
            if new == status_of(stored):
                return
            # Their times change with every repair.
            wanted = new | {"conditions": health, status.WAITING_SINCE: None}
            delay = self._status_writes.delay_of(self._key, wanted)
            applies = self.change_set and any(change.writes for change in self.change_set.changes)
            if delay and now < delay.until and not applies:
                self.status_due = delay.until
                return
            save = partial(self._save, stored, new)
            read = partial(self._runtime.cache.api.get, self._key)
            with suppress(StaleError):
                await self._status_writes.write(Attempt(self._key, wanted, save, read))
                return

    async def _save(self, stored: Json, new: Json) -> None:
        saved = await self._runtime.cache.write_status({**stored, "status": new})
        self._runtime.observer.status_changed(stored, saved)

    async def _drop_approvals(self, answered: list[str]) -> None:
        """An approval is used once. One that matched no hold must not wait for a later one."""
        while (stored := self._store.get(self._key)) and set(answered) & set(approvals(stored)):
            left = ",".join(each for each in approvals(stored) if each not in answered)
            edited = with_annotations(stored, {names.APPROVE: left or None})
            with suppress(StaleError):
                await self._runtime.cache.write(edited)

    async def _off_loop(self, work: Callable[[], _T]) -> _T:
        return await self._runtime.off_loop(self._thread, work)

    def _close_checkout(self) -> None:
        if self._checkout:
            self._checkout.interrupt()
            self._thread.submit(self._checkout.close)
        self._checkout = None
