"""Makes objects match Git, for one GitSource. Its passes never overlap."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Final, TypeVar

from agent.core import indexes
from agent.core.backoff import retry_gap
from agent.core.conditions import standing_of
from agent.core.context import Context
from agent.core.indexes import Term
from agent.core.ownership import is_owned_by, source_label
from agent.core.source import status
from agent.core.source.holds import approvals
from agent.core.source.planner import plan
from agent.core.source.scene import Scene
from agent.core.source.spec import source_from
from agent.core.source.survey import Matches, Survey, survey
from agent.core.store import Store
from agent.loops.applying import apply
from agent.loops.checkout import Checkout
from agent.loops.planning import git_access, other_sources
from agent.loops.runtime import Runtime
from agent.loops.schedules import trigger_for
from agent.model import kinds, names
from agent.model.declarations import Problem, Severity
from agent.model.errors import BrokersyncError, StaleError, TransientError
from agent.model.objects import Json, Key, is_released, key_of, status_of, uid_of, with_annotations
from agent.model.plans import Change, Plan
from agent.model.sources import Source
from agent.model.standings import Progress, Standing

_T = TypeVar("_T")
_WATCHED_METADATA: Final = ("uid", "generation", "labels", "annotations", "deletionTimestamp")
_IDLE_PER_BUSY: Final = 4  # Planning again because the cluster changed takes a fifth of the time.


class SourceLoop:
    def __init__(
        self, key: Key, runtime: Runtime, open_checkout: Callable[[Source], Checkout]
    ) -> None:
        self.key = key
        self.plan: Plan | None = None
        self.failure: BrokersyncError | None = None  # Why the repository cannot be read.
        self.standing = Standing(Progress.WORKING, "Syncing", "Fetching")
        self.unsettled: dict[Key, Standing] = {}
        self._runtime, self._store = runtime, runtime.cache.store
        self._open_checkout = open_checkout
        self._term = indexes.labelled_for(source_label(key))
        self._thread = ThreadPoolExecutor(1, f"source-{key.name}")
        self._checkout: Checkout | None = None
        self._baseline: Json | None = None
        self._matches: Matches = {}
        self._refused: dict[Key, str] = {}
        self._wake, self._poll_wanted = asyncio.Event(), asyncio.Event()
        self._plan_is_old = self._cluster_moved = self._working = False
        self._planning_seconds = 0.0
        for obj in self._store.find(self._term):
            self._track(obj)
        self.poll()

    @property
    def is_busy(self) -> bool:
        return self._working or self._wake.is_set()

    @property
    def due(self) -> datetime | None:
        """When a change that waits for a time can go ahead."""
        changes = self.plan.changes if self.plan else ()
        return min((change.until for change in changes if change.until), default=None)

    def poll(self) -> None:
        """Asks for a fetch. Requests that arrive during one are served by a single further one."""
        self._poll_wanted.set()
        self._wake.set()

    def notice(self, key: Key, before: Json | None, after: Json | None, terms: set[Term]) -> None:
        if key.kind == kinds.SECRET.name:
            return
        if self._term in terms or key == self.key:
            if key != self.key:
                self.unsettled.pop(key, None)
                if after:
                    self._track(after)
            self._plan_is_old |= _metadata(before) != _metadata(after)
            self._wake.set()
        if key != self.key:
            self._cluster_moved = True
            if self._has_unfinished_business():
                self._wake.set()

    def _track(self, obj: Json) -> None:
        standing = standing_of(obj)
        if (
            standing.progress is not Progress.DONE
            and not is_released(obj)
            and is_owned_by(obj, self.key)
        ):
            self.unsettled[key_of(obj)] = standing

    def _has_unfinished_business(self) -> bool:
        plan = self.plan
        return plan is not None and bool(plan.changes or any(each.key for each in plan.problems))

    async def run(self) -> None:
        outages = 0
        try:
            while True:
                await self._until_woken()
                self._working = True
                try:
                    await self._pass()
                    outages = 0
                except Exception as error:  # Even a bug must stop only this source.
                    self._runtime.observer.failed(self.key, error)
                    self._plan_is_old = True
                    if isinstance(error, TransientError):
                        self.poll()  # A fetch also repairs a damaged cache.
                    else:
                        self.standing, self._working = status.broken(error), False
                        self._wake.clear()
                    gap = retry_gap(self._runtime.settings, outages := outages + 1, 0)
                    await asyncio.sleep(min(gap.total_seconds(), 30))
                self._working = False
        finally:
            self._close_checkout()
            self._thread.shutdown(wait=False)

    async def _until_woken(self) -> None:
        if self._planning_seconds:
            pause, self._planning_seconds = _IDLE_PER_BUSY * self._planning_seconds, 0
            with suppress(TimeoutError):
                await asyncio.wait_for(self._poll_wanted.wait(), min(pause, 5))
        due = self.due
        try:
            left = (due - self._runtime.now()).total_seconds() if due else None
            await asyncio.wait_for(self._wake.wait(), left)
        except TimeoutError:
            self._plan_is_old = True
        self._wake.clear()

    async def _pass(self) -> None:
        stored = self._store.get(self.key)
        if stored is None:
            return
        polling = self._poll_wanted.is_set()
        self._poll_wanted.clear()
        try:
            source = source_from(stored, self._runtime.settings)
            if source.suspend:
                self.plan = None
                await self._publish(stored, status.SUSPENDED)
                return
            if polling or not (self._checkout and self._checkout.serves(source)):
                trigger_for(source)  # A source that would never be polled again must say so.
                await self._fetch(source)
        except BrokersyncError as error:
            self._plan_is_old |= self.failure is None
            self.failure = error
        if self._checkout and self._checkout.head and self._needs_planning():
            await self._plan_and_apply(self._checkout)
        await self._publish(stored, self._verdict())

    async def _fetch(self, source: Source) -> None:
        if not (self._checkout and self._checkout.serves(source)):
            self._close_checkout()
            self.plan, self._checkout = None, self._open_checkout(source)
        runtime, checkout = self._runtime, self._checkout
        access = await git_access(source, runtime.cache.api, self._store, runtime.settings)
        is_new = await self._off_loop(lambda: checkout.refresh(access))
        self._plan_is_old |= is_new or bool(self.failure or self._refused)
        self.failure, self._refused = None, {}

    def _needs_planning(self) -> bool:
        moved = self._cluster_moved and self._has_unfinished_business()
        return self.plan is None or self._plan_is_old or moved

    async def _plan_and_apply(self, checkout: Checkout) -> None:
        self._plan_is_old = self._cluster_moved = False
        started, view = time.monotonic(), self._store.copy()
        stored = view.get(self.key)
        if stored is None or not checkout.serves(
            source := source_from(stored, self._runtime.settings)
        ):
            return
        if source.suspend:
            return
        found = await self._off_loop(
            lambda: survey(self.key, checkout.reading, view, self._matches)
        )
        self._matches = found.matches
        if any(
            each.key.kind == kinds.INSTANCE.name and not view.get(each.key)
            for each in found.changed
        ):
            await self._list_records(view)
        self.plan = self._with_refusals(
            await self._off_loop(lambda: self._make_plan(source, stored, checkout, found, view))
        )
        self._baseline = status.baseline_of(source, self.plan.revision, checkout.reading)
        self._planning_seconds = time.monotonic() - started
        # Holds and approvals are stored before anything is deleted on the strength of them.
        await self._publish(stored, self._verdict())
        if self.plan.complete and (answered := approvals(stored)):
            await self._drop_approvals(answered)
        await self._apply([change for change in self.plan.changes if change.writes])

    async def _list_records(self, view: Store) -> None:
        """Before an ID is minted: a record missed by the cache would mean a second instance."""
        await self._runtime.cache.relist(kinds.RETAINED)
        for record in self._store.find(indexes.of_kind(kinds.RETAINED)):
            view.put(record)

    def _make_plan(
        self, source: Source, stored: Json, checkout: Checkout, found: Survey, view: Store
    ) -> Plan:
        runtime = self._runtime
        others = other_sources(source, view, runtime.settings)
        snapshot = checkout.snapshot(found, status_of(stored).get("baseline") or {}, others)
        if self.failure:  # The last good commit still reverts drift, but proves no absence.
            snapshot = replace(snapshot, reading=replace(snapshot.reading, complete=False))
        context = Context(view, runtime.settings, runtime.installation, sees_secrets=False)
        return plan(Scene(source, stored, snapshot, context, runtime.now()), found)

    def _with_refusals(self, made: Plan) -> Plan:
        refused = [change for change in made.changes if change.key in self._refused]
        problems = (
            Problem(Severity.ERROR, each.file, each.line, self._refused[each.key], key=each.key)
            for each in refused
        )
        changes = tuple(change for change in made.changes if change.key not in self._refused)
        return replace(made, changes=changes, problems=(*made.problems, *problems))

    async def _apply(self, changes: list[Change]) -> None:
        if not changes:
            return
        applied = await apply(changes, self._runtime)
        self._refused |= applied.refused
        self._plan_is_old = True
        self._wake.set()
        for change in applied.done:
            self._runtime.observer.applied(change)
        if applied.outage:
            raise applied.outage

    def _verdict(self) -> Standing:
        if self.failure:
            return status.unreadable(str(self.failure))
        return status.verdict(self.plan, self.unsettled) if self.plan else self.standing

    async def _publish(self, seen: Json, standing: Standing) -> None:
        """`seen` is the GitSource that the pass started from, whose generation the status names."""
        self.standing = standing
        while (stored := self._store.get(self.key)) and uid_of(stored) == uid_of(seen):
            basis = {**seen, "status": status_of(stored)}
            new = status.source_status(
                basis, standing, self.plan, self._baseline, self._runtime.now()
            )
            if new == status_of(stored):
                return
            with suppress(StaleError):
                saved = await self._runtime.cache.write_status({**stored, "status": new})
                self._runtime.observer.status_changed(stored, saved)
                return

    async def _drop_approvals(self, answered: list[str]) -> None:
        """An approval is used once. One that matched no hold must not wait for a later one."""
        while (stored := self._store.get(self.key)) and set(answered) & set(approvals(stored)):
            left = ",".join(each for each in approvals(stored) if each not in answered)
            with suppress(StaleError):
                await self._runtime.cache.write(
                    with_annotations(stored, {names.APPROVE: left or None})
                )

    async def _off_loop(self, work: Callable[[], _T]) -> _T:
        return await self._runtime.off_loop(self._thread, work)

    def _close_checkout(self) -> None:
        if self._checkout:
            self._checkout.interrupt()
            self._thread.submit(self._checkout.close)
        self._checkout = None


def _metadata(obj: Json | None) -> list[object] | None:
    return [obj["metadata"].get(name) for name in _WATCHED_METADATA] if obj else None
