"""Decides when one GitSource gets a pass. Its passes never overlap."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.indexes import Term
from agent.core.cluster.ownership import is_owned_by, source_label
from agent.core.ledger.positions import fault_of
from agent.core.lifecycle.confirmation import asks_for_confirmation
from agent.core.retry.backoff import retry_gap
from agent.loops.ledger.keeper import LedgerKeeper
from agent.loops.ledger.writer import OpenBranch
from agent.loops.runtime import Runtime
from agent.loops.source.checkout import Checkout
from agent.loops.source.sync import SourceSync
from agent.loops.tasks import while_running
from agent.model import kinds, names
from agent.model.errors import TransientError
from agent.model.health import Health, Progress
from agent.model.objects import Json, Key, is_released, key_of, with_annotations
from agent.model.sources import Source

_WATCHED_METADATA: Final = ("uid", "generation", "labels", "annotations", "deletionTimestamp")
_FOLLOWED_BY_THE_LEDGER: Final = {
    kind.name for kind in (kinds.INSTANCE, kinds.BINDING, kinds.RETAINED, kinds.SOURCE)
}
_IDLE_PER_BUSY: Final = 4  # Diffing again because the cluster changed takes a fifth of the time.
_SHORTEST_IDLE: Final = timedelta(milliseconds=20)
_LONGEST_IDLE: Final = timedelta(seconds=5)
_LONGEST_PAUSE: Final = 30  # Seconds, after a pass that was cut short.


class SourceLoop:
    def __init__(
        self,
        key: Key,
        runtime: Runtime,
        open_checkout: Callable[[Source], Checkout],
        open_branch: OpenBranch,
    ) -> None:
        self.key = key
        self.unsettled: dict[Key, Health] = {}  # The source's objects that are not done.
        self.pass_began: datetime | None = None  # Of the pass under way.
        self.synced_at = runtime.now()
        self.syncs = {"success": 0, "failure": 0}
        self._runtime = runtime
        self.ledger = LedgerKeeper(key, runtime, open_branch, self.unsettled)
        self.sync = SourceSync(
            key, runtime, open_checkout, self.unsettled, self._diff_again, self.poll, self.ledger
        )
        self._term = indexes.labelled_for(source_label(key))
        self._wake, self._poll_wanted = asyncio.Event(), asyncio.Event()
        self._failed_polls = 0
        self._retry: asyncio.TimerHandle | None = None
        self.find_unsettled()
        self.poll()

    @property
    def is_busy(self) -> bool:
        return self.pass_began is not None or self._wake.is_set() or self.ledger.is_busy

    @property
    def due(self) -> datetime | None:
        """When a change that waits for a time can go ahead."""
        changes = self.sync.change_set.changes if self.sync.change_set else ()
        times = (self.sync.status_due, *(change.until for change in changes))
        return min(filter(None, times), default=None)

    def poll(self) -> None:
        """Asks for a fetch. Requests that arrive during one are served by a single further one."""
        self._poll_wanted.set()
        self._wake.set()

    def _diff_again(self) -> None:
        self.sync.is_outdated = True
        self._wake.set()

    def notice(self, key: Key, before: Json | None, after: Json | None, terms: set[Term]) -> None:
        if key.kind == kinds.SECRET.name:
            if key in self.sync.secrets:
                self.poll()
            return
        if key.kind == indexes.USAGE:
            self.sync.cluster_moved = True
            if self._cares_about_usage_in(key.namespace):
                self._diff_again()
            return
        if key == self.key:
            self.sync.interrupt_if_pointless()
            self.sync.is_outdated |= fault_of(before or {}) != fault_of(after or {})
        else:
            self.sync.cluster_moved = True
        if self._term in terms:
            self.unsettled.pop(key, None)
            if after:
                self._track(after)
                self.sync.is_outdated |= asks_for_confirmation(after)
        if key.kind in _FOLLOWED_BY_THE_LEDGER:
            self.ledger.notice()
        if key.kind == kinds.POLICY.name or indexes.with_reservations(self.key) in terms:
            self._diff_again()
        if self._term in terms or key == self.key:
            self.sync.is_outdated |= _metadata(before) != _metadata(after)
            self._wake.set()
        elif self.sync.has_unfinished_business:
            self._wake.set()

    def _cares_about_usage_in(self, namespace: str) -> bool:
        """Pods come and go all the time. The namespace "" tells whether any can be seen."""
        holds = self.sync.change_set.open_holds if self.sync.change_set else ()
        held = (key.namespace for hold in holds for key, _ in hold.leaving)
        return not namespace or namespace in held

    def find_unsettled(self) -> None:
        for obj in self._runtime.cache.store.find(self._term):
            self._track(obj)

    def _track(self, obj: Json) -> None:
        health = health_of(obj)
        is_ours = is_owned_by(obj, self.key) and not is_released(obj)
        if is_ours and health.progress is not Progress.DONE:
            self.unsettled[key_of(obj)] = health

    async def run(self) -> None:
        await while_running(self._run_passes(), self._keep_ledger())

    async def _keep_ledger(self) -> None:
        await self._runtime.cache_filled.wait()
        await self.ledger.run()

    async def _run_passes(self) -> None:
        cut_short = 0
        try:
            while True:
                await self._until_woken()
                if await self._one_pass():
                    cut_short = 0
                else:
                    cut_short += 1
                    await asyncio.sleep(min(self._gap(cut_short), _LONGEST_PAUSE))
        finally:
            self._cancel_retry()
            self.sync.close()

    async def _until_woken(self) -> None:
        left = (self.due - self._runtime.now()).total_seconds() if self.due else None
        try:
            async with asyncio.timeout(left):
                await self._wake.wait()
        except TimeoutError:
            self._diff_again()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._idle_time().total_seconds()):
                await self._poll_wanted.wait()
        self._wake.clear()

    def _idle_time(self) -> timedelta:
        """How long changes in the cluster are gathered, so that one pass serves many."""
        if not self.sync.needs_diff:
            return _SHORTEST_IDLE
        began, ended = self.sync.diffed_between
        rested = ended + min(_IDLE_PER_BUSY * (ended - began), _LONGEST_IDLE)
        return min(max(rested - self._runtime.now(), _SHORTEST_IDLE), _LONGEST_IDLE)

    async def _one_pass(self) -> bool:
        """False if it was cut short."""
        polling, finished = self._poll_wanted.is_set(), False
        self._poll_wanted.clear()
        self.pass_began = self._runtime.now()
        try:
            if await self.sync.run(fetch=polling):
                self._wake.set()
            finished = True
        except Exception as error:  # Even a bug must stop only this source.
            self._runtime.observer.failed(self.key, error)
            self.sync.is_outdated = True
            if isinstance(error, TransientError):
                self.poll()  # A fetch also repairs a damaged cache.
            else:
                await self.sync.show_broken(error)
                if not self._poll_wanted.is_set():
                    self._wake.clear()  # Or that status write would start the same failure again.
        self.pass_began = None
        if polling and not self.sync.is_suspended:
            self._count_poll(succeeded=finished and not self.sync.failure)
        return finished

    def _count_poll(self, *, succeeded: bool) -> None:
        self._cancel_retry()
        self.syncs["success" if succeeded else "failure"] += 1
        if succeeded:
            self.synced_at, self._failed_polls = self._runtime.now(), 0
        elif isinstance(self.sync.failure, TransientError):  # The next poll may be a day away.
            self._failed_polls += 1
            gap = max(self._gap(self._failed_polls), 1)
            self._retry = asyncio.get_running_loop().call_later(gap, self.poll)

    def _cancel_retry(self) -> None:
        if self._retry:
            self._retry.cancel()

    def _gap(self, failures: int) -> float:
        return retry_gap(self._runtime.settings, failures, 0).total_seconds()


def _metadata(obj: Json | None) -> list[object] | None:
    if obj is None:
        return None
    metadata = with_annotations(obj, {names.PREVIEW_REQUESTS: None})["metadata"]  # Not for a sync.
    return [metadata.get(name) or None for name in _WATCHED_METADATA]
