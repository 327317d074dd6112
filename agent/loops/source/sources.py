"""Keeps one source loop, and its schedule, for each GitSource."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from apscheduler.jobstores.base import JobLookupError

from agent.core.cluster import indexes
from agent.core.cluster.indexes import Term
from agent.core.cluster.source_spec import source_from
from agent.git.branch import Branch
from agent.loops.ledger.access import open_branch
from agent.loops.runtime import Runtime
from agent.loops.source.change_sets import git_cache
from agent.loops.source.checkout import Checkout
from agent.loops.source.loop import SourceLoop
from agent.loops.source.own_source import OwnSource
from agent.loops.source.schedules import new_scheduler, trigger_for
from agent.model import kinds, names
from agent.model.errors import PermanentError
from agent.model.objects import Json, Key, annotations_of, generation_of, key_of, uid_of
from agent.model.sources import LedgerSpec, Source


class Sources:
    def __init__(self, runtime: Runtime, own: OwnSource | None, *, scheduled: bool) -> None:
        """Without schedules, a source given by flags is the only one that is served."""
        self.loops: dict[Key, SourceLoop] = {}
        self._runtime, self._own = runtime, own
        self._own_key = own.key(runtime.settings.agent_namespace) if own else None
        self._only = None if scheduled else self._own_key
        self._scheduler = new_scheduler() if scheduled else None
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._group = asyncio.TaskGroup()
        self._started = False

    @property
    def is_scheduled(self) -> bool:
        return self._scheduler is not None

    @property
    def is_busy(self) -> bool:
        return not self._started or any(loop.is_busy for loop in self.loops.values())

    def wedged(self, limit: timedelta) -> list[Key]:
        """The sources whose pass has been running for longer than the limit."""
        cutoff = self._runtime.now() - limit
        return [key for key, loop in self.loops.items() if (loop.pass_began or cutoff) < cutoff]

    async def drain(self) -> None:
        await asyncio.gather(*(loop.ledger.drain() for loop in self.loops.values()))

    async def run(self) -> None:
        store = self._runtime.cache.store
        if self._scheduler:
            self._scheduler.start()
        try:
            async with self._group:
                for stored in store.find(indexes.of_kind(kinds.SOURCE)):
                    self._on_source(key_of(stored), None, stored)
                await self._runtime.cache_filled.wait()  # No watch runs before that.
                store.listeners.append(self._on_change)
                for loop in self.loops.values():
                    loop.find_unsettled()
                self._started = True
                try:
                    await asyncio.Future()
                finally:
                    store.listeners.remove(self._on_change)
        finally:
            if self._scheduler:
                self._scheduler.shutdown(wait=False)

    def _on_change(
        self, key: Key, before: Json | None, after: Json | None, terms: set[Term]
    ) -> None:
        if key.kind == kinds.SOURCE.name:
            self._on_source(key, before, after)
        for loop in self.loops.values():
            loop.notice(key, before, after, terms)

    def _on_source(self, key: Key, before: Json | None, after: Json | None) -> None:
        if self._only not in (None, key) or _poll_mark(before) == _poll_mark(after):
            return
        if self._scheduler:
            with suppress(JobLookupError):
                self._scheduler.remove_job(key.path)
        if before and uid_of(before) != (after and uid_of(after)):  # Its objects stay as they are.
            del self.loops[key]
            self._tasks.pop(key).cancel()
        if after is None:
            return
        if key not in self.loops:
            self.loops[key] = SourceLoop(key, self._runtime, self._open_checkout, self._open_branch)
            self._tasks[key] = self._group.create_task(self.loops[key].run())
        self.loops[key].poll()
        self._schedule(after)

    def _schedule(self, stored: Json) -> None:
        key = key_of(stored)
        if self._scheduler:
            with suppress(PermanentError):  # The loop reports it.
                trigger = trigger_for(source_from(stored, self._runtime.settings))
                poll = self.loops[key].poll
                self._scheduler.add_job(poll, trigger, id=key.path, misfire_grace_time=None)

    def _open_checkout(self, source: Source) -> Checkout:
        return Checkout(source, self.url_for(source.key, source.repository), git_cache())

    def _open_branch(self, key: Key, ledger: LedgerSpec) -> Branch:
        return open_branch(self.url_for(key, ledger.repository), ledger.branch)

    def url_for(self, key: Key, repository: str) -> str:
        return self._own.url_for(repository) if self._own and key == self._own_key else repository


def _poll_mark(stored: Json | None) -> object:
    """Changes whenever the source should be fetched at once."""
    if stored is None:
        return None
    return uid_of(stored), generation_of(stored), annotations_of(stored).get(names.SYNC_REQUEST)
