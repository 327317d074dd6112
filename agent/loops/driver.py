"""Has each object decided until it rests, and makes its calls. One driver serves every kind.

The order is the point: the intent is stored by a conditional write, then the broker is called, then
the reply is stored, for as many tries as that takes.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from structlog.contextvars import bind_contextvars

from agent.core.cluster import indexes
from agent.core.cluster.context import Context
from agent.core.cluster.indexes import Term
from agent.core.cluster.journals import accepted_id
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.store import RecordingView
from agent.core.lifecycle.probes import evidence_in
from agent.loops.ledger.waiters import Waiter
from agent.loops.performer import MOST_STEPS, Conclude, Performer
from agent.loops.queue import Dependencies, Lanes, Slots, WorkQueue
from agent.loops.reads import Reads, RecentSecrets
from agent.loops.runtime import Runtime
from agent.model.calls import Endpoint
from agent.model.errors import StaleError, TransientError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key, key_of, version_of
from agent.model.steps import (
    Answer,
    AwaitLedger,
    Query,
    Send,
    Step,
    Wait,
    WriteStatus,
)


@dataclass(frozen=True, slots=True)
class Reconciler:
    kinds: tuple[Kind, ...]
    decide: Callable[[Json, Context, datetime], Step]
    conclude: Conclude
    lane: Callable[[Json], Key] = key_of  # Objects in one lane are worked on one at a time.
    # What stays in the cache in place of an object that vanished with work left to do.
    remains: Callable[[Json, Context, datetime], Json | None] = lambda obj, context, now: None


class _Turn(NamedTuple):
    slots: Slots
    party: Key | str


class Driver:
    def __init__(
        self, reconciler: Reconciler, runtime: Runtime, performer: Performer | None = None
    ) -> None:
        self._reconciler, self._runtime = reconciler, runtime
        self._performer = performer or Performer(runtime)
        self._repairs, self._intents = self._performer.repairs, self._performer.intents
        self._cache, self._store = runtime.cache, runtime.cache.store
        self._kinds = {kind.name for kind in reconciler.kinds}
        self.queue = WorkQueue(self._work_on)
        self._dependencies = Dependencies()
        self._lanes = Lanes()
        self._secrets = RecentSecrets()
        self._slots: dict[tuple[Key, int], Slots] = {}
        self._turns: dict[Key, _Turn] = {}  # Of the objects that wait for a ledger.
        self._failures: dict[Key, int] = {}
        self._interrupted: set[Key] = set()  # By a transient failure.
        self._calls_under_way = 0
        self._draining = False
        self._store.listeners.append(self._on_change)
        for kind in reconciler.kinds:
            for obj in self._store.find(indexes.of_kind(kind)):
                self.queue.add(key_of(obj))

    @property
    def is_busy(self) -> bool:
        """False once every object waits, for good or until a time that its status gives."""
        return bool(self.queue or self._interrupted)

    async def run(self) -> None:
        await self.queue.run()

    async def drain(self) -> None:
        """Starts no further call, and waits until the replies to those under way are stored."""
        self._draining = True
        while self._calls_under_way:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _on_change(
        self, key: Key, before: Json | None, after: Json | None, terms: set[Term]
    ) -> None:
        if key in self._intents and (
            not after or version_of(after) != version_of(self._intents[key])
        ):
            del self._intents[key]
        if key in self._runtime.evidence:
            used = after and accepted_id(after)
            self._runtime.forget_evidence(key, lambda id_, _: after is None or id_ == used)
        if key.kind in self._kinds:
            self._repairs.notice(key, before, after)
            self.queue.add(key)
            if before and not after:
                self._keep_remains(before)
        for reader in self._dependencies.readers_of({key, *terms}):
            self.queue.add(reader)

    def _keep_remains(self, obj: Json) -> None:
        """At once, so that no source finds the name free and gives it a new ID."""
        context = self._performer.context(
            RecordingView(self._store), Reads(self._cache, self._secrets)
        )
        if remains := self._reconciler.remains(obj, context, self._runtime.now()):
            self._store.put(remains)

    async def _work_on(self, key: Key) -> None:
        bind_contextvars(object=str(key))  # Each run is a task of its own, so this ends with it.
        self._dependencies.set(key, ())
        self._interrupted.discard(key)
        obj = self._store.get(key)
        try:
            if obj:
                async with self._lanes.hold(self._reconciler.lane(obj)):
                    await self._reconcile(key, self._reconciler.lane(obj))
            else:
                self._turns.pop(key, None)
            self._failures.pop(key, None)
        except Exception as error:  # Even a bug must stop only the object that it is about.
            self._runtime.observer.failed(key, error)
            if isinstance(error, TransientError):
                self._interrupted.add(key)
            else:
                await self._performer.show_refusal(key, error)
            self._failures[key] = self._failures.get(key, 0) + 1
            self.queue.caught_up(key)
            self.queue.add_after(key, self._performer.pause(self._failures[key]))

    async def _reconcile(self, key: Key, lane: Key) -> None:
        reads = Reads(self._cache, self._secrets)
        slot: Slots | None = None
        try:
            if turn := self._turns.pop(key, None):  # A push wakes thousands, to be decided once.
                await turn.slots.acquire(turn.party)
                slot = turn.slots
            for _ in range(MOST_STEPS):
                obj = self._store.get(key)
                if obj is None or self._draining:
                    return
                if self._reconciler.lane(obj) != lane:
                    self.queue.add(key)
                    return
                view, now = RecordingView(self._store), self._runtime.now()
                obj = self._repairs.as_written(obj)
                step = self._reconciler.decide(obj, self._performer.context(view, reads), now)
                if isinstance(step, WriteStatus | Send) and (
                    wait := self._repairs.wait_for_status(key)
                ):
                    # Status cannot say so, since that is what is being undone.
                    self._runtime.observer.failed(key, TransientError(wait.message))
                    step = Wait(wait.until)
                self.queue.caught_up(key)
                if isinstance(step, Wait):
                    self._rest(key, step, view.reads)
                    return
                if isinstance(step, AwaitLedger):
                    waiter = Waiter(partial(self.queue.add, key), step.needs, step.removes)
                    self._runtime.ledger_waiters[step.source].add(key, waiter)
                    self._turns[key] = self._turn_of(obj, step.endpoint)
                    return
                if not isinstance(step, Send | Query):
                    with suppress(StaleError):
                        await self._performer.perform(key, step, reads)
                    continue
                needed, party = self._turn_of(obj, step.call.endpoint)
                if slot is not needed:
                    _release(slot)
                    slot = None
                    waited = await needed.acquire(party)
                    slot = needed
                    if waited:  # The decision has aged.
                        reads.forget()
                        continue
                slot = None
                await self._exchange(obj, step, reads, needed)
                reads.forget()
            raise TransientError(f"{key} does not settle. Are the CRDs up to date?")
        finally:
            _release(slot)

    def _turn_of(self, obj: Json, endpoint: Endpoint) -> _Turn:
        return _Turn(self.slots_of(endpoint), owner_of(obj) or key_of(obj).namespace)

    def slots_of(self, endpoint: Endpoint) -> Slots:
        """Each broker has its own, so that one that hangs delays no other."""
        limit = endpoint.options.concurrency
        if (endpoint.broker, limit) not in self._slots:
            self._slots[endpoint.broker, limit] = Slots(limit)
        return self._slots[endpoint.broker, limit]

    def _rest(self, key: Key, step: Wait, reads: set[Term]) -> None:
        self._dependencies.set(key, reads)
        if step.until:
            self.queue.add_after(key, (step.until - self._runtime.now()).total_seconds() + 0.001)

    async def _exchange(self, obj: Json, step: Send | Query, reads: Reads, slot: Slots) -> None:
        """Releases the slot as soon as the broker is done with it."""
        self._calls_under_way += 1
        if isinstance(step, Send):
            self._intents[key_of(obj)] = step.intent
        try:
            try:
                asked = await self._performer.save(step.intent) if isinstance(step, Send) else obj
                answer = Answer(asked, step.call, await self._runtime.call(step.call))
            finally:
                slot.release()
            if isinstance(step, Query) and step.probes:
                self._runtime.note_evidence(key_of(obj), step.probes, evidence_in(answer.reply))
                return
            self._runtime.forget_evidence(key_of(obj), lambda _, each: not each.proves_unused)
            await self._performer.store_reply(answer, self._reconciler.conclude, reads)
        except StaleError:
            pass  # The intent was not stored, so nothing was sent.
        finally:
            self._calls_under_way -= 1


def _release(slot: Slots | None) -> None:
    if slot:
        slot.release()
