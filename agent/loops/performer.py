"""Performs the reads and writes that decisions ask for, and stores a broker's reply."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Final, TypeAlias, assert_never

from agent.core.cluster.conditions import conditions_only
from agent.core.cluster.context import Context
from agent.core.cluster.store import RecordingView
from agent.core.ledger.binding_ids import ids_of
from agent.core.retry.backoff import retry_gap
from agent.loops.reads import Reads
from agent.loops.repairing import Repairs
from agent.loops.runtime import Runtime
from agent.model.errors import PermanentError, StaleError, TransientError
from agent.model.health import Health, Progress
from agent.model.objects import Json, Key, is_released, key_of
from agent.model.steps import (
    Answer,
    AwaitLedger,
    Batch,
    Delete,
    Query,
    Read,
    Restart,
    Send,
    Step,
    Wait,
    Write,
    WriteStatus,
)

MOST_STEPS: Final = 500  # In one run. More means that a write does not take, and must not spin.
_MOST_CONFLICTS: Final = 100  # Steps in storing one reply, before a conflict counts as an outage.
_OUTAGES_BEFORE_STALLED: Final = 3
_LONGEST_PAUSE: Final = 15  # Seconds, while the API server is in trouble.

Conclude: TypeAlias = Callable[[Json, Answer, Context, datetime], Step]


class Performer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._cache, self._store = runtime, runtime.cache, runtime.cache.store
        self.repairs = Repairs(runtime)
        self.intents: dict[Key, Json] = {}  # Until their objects change, so also unanswered ones.

    async def store_reply(self, answer: Answer, conclude: Conclude, reads: Reads) -> None:
        """Read, edit, retry: neither a conflict nor an outage may lose a reply."""
        key, outages, steps = key_of(answer.asked), 0, 0
        while (obj := self._store.get(key)) and (steps := steps + 1) < MOST_STEPS:
            context = self.context(RecordingView(self._store), reads)
            step = conclude(obj, answer, context, self._runtime.now())
            if isinstance(step, Wait | Send | Query | AwaitLedger):
                return
            try:
                written = await self.perform(key, step, reads)
            except TransientError as error:
                if isinstance(error, StaleError) and steps < _MOST_CONFLICTS:
                    continue
                self._runtime.observer.failed(key, error)
                if isinstance(step, Write) and outages >= _OUTAGES_BEFORE_STALLED:
                    # As when a webhook is down. The reply is kept, as the write may have landed.
                    await self.show_refusal(key, PermanentError(str(error)))
                await asyncio.sleep(self.pause(outages := outages + 1))
                steps -= 1
            except PermanentError as error:
                if answer.refusal or isinstance(step, WriteStatus):
                    raise
                answer = replace(answer, refusal=str(error))
            else:
                if isinstance(step, WriteStatus):
                    return
                answer = replace(answer, written=written or answer.written)

    async def perform(
        self, key: Key, step: Read | Write | Delete | WriteStatus | Restart | Batch, reads: Reads
    ) -> Json | None:
        """Returns what a Write has stored."""
        match step:
            case Read(wanted):
                await reads.fetch(wanted)
            case Write(obj, mints, repair):
                if mints:
                    self._runtime.note_minted(key_of(obj), mints)
                write = self.repairs.write(key, obj, repair) if repair else self._cache.write(obj)
                reads.note(key_of(obj), written := await write)
                return written
            case Delete(obj):
                await self._cache.delete(obj)
            case WriteStatus(obj):
                await self.save(obj)
            case Restart():
                await self._cache.confirm()
                await self._cache.workloads.restart(step)
            case Batch(writes):
                await self.perform_all(key, writes, reads)
            case _:
                assert_never(step)
        return None

    async def perform_all(
        self, key: Key, writes: tuple[Write | Delete | WriteStatus, ...], reads: Reads
    ) -> None:
        refusal = None
        for write in writes:
            try:
                await self.perform(key, write, reads)
            except PermanentError as error:
                refusal = refusal or error
        if refusal:
            raise refusal

    async def save(self, obj: Json) -> Json:
        key = key_of(obj)
        before = self._store.get(key) or obj
        saved = await self.repairs.write_status(before, obj)
        ids = ids_of(saved)  # From here on, the status says whether they are minted.
        self._runtime.minted.difference_update({(key, ids.current), (key, ids.next)})
        self._runtime.observer.status_changed(before, saved)
        return saved

    async def show_refusal(self, key: Key, error: Exception) -> None:
        health = Health(Progress.STALLED, "RefusedByCluster", str(error))
        if not isinstance(error, PermanentError):
            message = "The agent has met a bug of its own; its log has the details"
            health = Health(Progress.STALLED, "InternalError", message)
        obj = self._store.get(key)
        if obj is None or is_released(obj) or self.repairs.wait_for_status(key):
            return
        if isinstance(step := conditions_only(obj, health, self._runtime.now()), WriteStatus):
            with suppress(PermanentError, TransientError):
                await self.repairs.write_status(obj, step.obj)

    def context(self, view: RecordingView, reads: Reads) -> Context:
        runtime = self._runtime
        return Context(
            view,
            runtime.settings,
            runtime.installation,
            reads,
            runtime.minted,
            runtime.new_id(),
            runtime.rng.random(),
            evidence=runtime.evidence,
            streaks=self.repairs.streaks,
            stripped=self.repairs.stripped,
            verdicts=runtime.verdicts,
            ledgers=runtime.ledgers,
            intents=self.intents,
        )

    def pause(self, failures: int) -> float:
        gap = retry_gap(self._runtime.settings, failures, self._runtime.rng.random())
        return min(gap.total_seconds(), _LONGEST_PAUSE)
