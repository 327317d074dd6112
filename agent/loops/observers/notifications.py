"""Tells each source's receivers what needs a person. It follows the cluster, and delays nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Final, TypeAlias

from agent.core.cluster import indexes
from agent.core.cluster.indexes import Term
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.source_spec import notify_secret_of
from agent.core.notifications.news import (
    news_for,
    problems_of,
    record_of,
    unconfirmed_attempt,
    with_attempt,
    with_only,
    with_problems,
    with_record,
)
from agent.core.notifications.notices import Situation, situation_of
from agent.core.notifications.receivers import Receiver, receivers_in
from agent.core.policy.trust import trust_in
from agent.core.retry.backoff import retry_gap
from agent.loops.observers.audience import Audience, Outbox
from agent.loops.queue import WorkQueue
from agent.loops.runtime import Runtime
from agent.loops.source.change_sets import source_secret
from agent.model import kinds
from agent.model.errors import BrokersyncError, StaleError, TransientError
from agent.model.notices import Message, News
from agent.model.objects import Json, Key, key_of, uid_of, version_of
from agent.model.sources import Source
from agent.notify.delivery import deliver
from agent.report.notifications import message_for

Deliver: TypeAlias = Callable[[str, Message, tuple[str, ...] | None], Awaitable[None]]

_LOOK_SECONDS: Final = 2  # One look serves all the changes of this time.
_IDLE_PER_BUSY: Final = 10  # A large source is looked at less often.
_IDLE_SECONDS: Final = 60  # Some news comes with time alone.
_SHORTEST_RETRY: Final = timedelta(seconds=5)
# Each sender is a process, so few start at once. One that hangs soon gives up its place.
_STARTS: Final = 3
_START_SECONDS: Final = 2


class Notifications:
    def __init__(self, runtime: Runtime, served: Container[Key], send: Deliver = deliver) -> None:
        self._runtime, self._store = runtime, runtime.cache.store
        self._served, self._send = served, send
        self._audiences: dict[Key, Audience] = {}
        self._queue, self._tasks = WorkQueue(self._work_on), asyncio.TaskGroup()
        self._starts, self._flushing = asyncio.Semaphore(_STARTS), asyncio.Event()
        self._thread = runtime.new_thread("notifications")
        self._store.listeners.append(self._on_change)
        self._look_at_all()

    async def run(self) -> None:
        async with self._tasks:
            await self._queue.run()

    async def flush(self, seconds: float) -> None:
        """Sends what is being gathered. What is not through in time is left to the next agent."""
        self._flushing.set()
        self._look_at_all()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._queue or self._has_begun_sending_within(seconds):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)

    def _has_begun_sending_within(self, seconds: float) -> bool:
        """A receiver that has been silent for longer is not waited for at all."""
        cutoff = self._runtime.now() - timedelta(seconds=seconds)
        outboxes = (each for known in self._audiences.values() for each in known.outboxes.values())
        return any(each.sending_since and each.sending_since > cutoff for each in outboxes)

    def _look_at_all(self) -> None:
        for stored in self._store.find(indexes.of_kind(kinds.SOURCE)):
            self._on_change(key_of(stored), None, stored, set())

    def _on_change(self, key: Key, before: Json | None, after: Json | None, _: set[Term]) -> None:
        if key.kind == kinds.SOURCE.name:
            if key in self._audiences or (
                after and (notify_secret_of(after) or _blank(after) != after)
            ):
                self._queue.add(key)
        elif key.kind == kinds.SECRET.name:
            for source in self._audiences:
                if notify_secret_of(self._store.get(source) or {}) == key.name:
                    self._queue.add(source)
        elif self._audiences and key.kind != indexes.USAGE:
            for owner in map(owner_of, filter(None, (before, after))):
                if owner in self._audiences:
                    self._queue.add(owner)

    async def _work_on(self, key: Key) -> None:
        took = self._audiences.get(key, Audience()).look_took.total_seconds()
        rest = min(_LOOK_SECONDS + _IDLE_PER_BUSY * took, _IDLE_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._flushing.wait(), rest)
        self._queue.caught_up(key)
        try:
            if (pause := await self._look(key)) is not None:
                self._queue.add_after(key, pause)
        except Exception as error:  # Even a bug must stop only this source's notifications.
            self._runtime.observer.failed(key, error)
            self._queue.add_after(key, _IDLE_SECONDS)

    async def _look(self, key: Key) -> float | None:
        """Returns the seconds until the next look, if one is needed."""
        stored = self._store.get(key) if key in self._served else None
        if not stored or not notify_secret_of(stored):
            self._audiences.pop(key, None)
            if stored:
                await self._edit(stored, _blank)
            return None
        audience = self._audiences.setdefault(key, Audience())
        try:
            await self._read_secret(stored, audience)
        except BrokersyncError as error:
            await self._show(stored, [str(error)])
            return _IDLE_SECONDS
        outboxes = audience.outboxes.values()
        await self._show(stored, [each.problem for each in outboxes if each.problem])
        await self._edit(stored, lambda each: with_only(each, audience.outboxes))
        await self._runtime.cache.confirm()
        view, began = self._store.copy(), self._runtime.now()
        survey = partial(situation_of, view.get(key) or stored, view, began)
        situation = await self._runtime.off_loop(self._thread, survey)
        stored, now = self._store.get(key) or stored, self._runtime.now()
        audience.look_took = now - began
        if audience.is_gathering(situation, now) and not self._flushing.is_set():
            return 0
        for outbox in outboxes:
            if outbox.is_ready(now) and self._runtime.is_leader():
                self._begin(stored, outbox, situation)
        waits = ((each.retry_at - now).total_seconds() for each in outboxes if each.retry_at > now)
        return min([_IDLE_SECONDS, *waits])

    async def _read_secret(self, stored: Json, audience: Audience) -> None:
        key, runtime = key_of(stored), self._runtime
        secret = Key(kinds.SECRET.name, key.namespace, notify_secret_of(stored))
        seen = self._store.get(secret)
        if not seen or audience.secret != (secret, version_of(seen)):
            data = await source_secret(Source(key), secret.name, runtime.cache.api)
            trust = trust_in(key, self._store, runtime.settings)
            audience.update(receivers_in(secret, data, trust, runtime.installation.digest_key))
            audience.secret = seen and (secret, version_of(seen))

    def _begin(self, stored: Json, outbox: Outbox, situation: Situation) -> None:
        told = record_of(stored, outbox.receiver.id)
        news, record = news_for(told, situation, self._runtime.now())
        if record != told:
            outbox.sending_since = self._runtime.now()
            self._tasks.create_task(self._tell(stored, outbox, news, record))

    async def _tell(self, stored: Json, outbox: Outbox, news: list[News], record: Json) -> None:
        runtime = self._runtime
        try:
            if not news or await self._deliver(stored, outbox, news):
                await self._record(stored, outbox.receiver, record)
        except Exception as error:  # Even a bug must stop only this receiver's messages.
            if isinstance(error, BrokersyncError):
                outbox.failure = str(error)
            else:
                outbox.failure = "the agent has met a bug of its own; its log has the details"
                runtime.observer.failed(key_of(stored), error)
            outbox.failures += 1
            gap = retry_gap(runtime.settings, outbox.failures, runtime.rng.random())
            outbox.retry_at = runtime.now() + max(gap, _SHORTEST_RETRY)
        outbox.sending_since = None
        self._queue.add(key_of(stored))

    async def _deliver(self, stored: Json, outbox: Outbox, news: list[News]) -> bool:
        """Status is written first. So nothing is sent by an agent that could not record it, and
        one that takes over after a crash can say that it may be repeating a message.
        """
        runtime, receiver = self._runtime, outbox.receiver
        told, cluster = record_of(stored, receiver.id), runtime.installation.cluster_id
        message = message_for(news, key_of(stored), cluster, self._store, unconfirmed_attempt(told))
        async with self._place_to_start():
            note = partial(with_attempt, receiver=receiver.id, told=told, now=runtime.now())
            if not (runtime.is_leader() and await self._edit(stored, note)):
                return False
            await self._send(receiver.url, message, receiver.hosts)
        outbox.failure, outbox.failures = "", 0
        return True

    @asynccontextmanager
    async def _place_to_start(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        await self._starts.acquire()
        place = loop.create_future()
        place.add_done_callback(lambda _: self._starts.release())
        loop.call_later(_START_SECONDS, place.cancel)
        try:
            yield
        finally:
            place.cancel()

    async def _record(self, stored: Json, receiver: Receiver, record: Json) -> None:
        """It does not give up, since the receiver would then hear the same again."""
        while True:
            try:
                await self._edit(stored, lambda each: with_record(each, receiver.id, record))
                return
            except BrokersyncError as error:
                self._runtime.observer.failed(key_of(stored), error)
                await asyncio.sleep(_SHORTEST_RETRY.total_seconds())

    async def _show(self, stored: Json, problems: list[str]) -> None:
        for problem in problems:
            if problem not in problems_of(stored):
                self._runtime.observer.failed(key_of(stored), TransientError(problem))
        await self._edit(stored, lambda each: with_problems(each, problems))

    async def _edit(self, stored: Json, edit: Callable[[Json], Json]) -> bool:
        """Returns whether it has changed anything."""
        while (latest := self._store.get(key_of(stored))) and uid_of(latest) == uid_of(stored):
            with suppress(StaleError):
                if (edited := edit(latest)) is not latest:
                    await self._runtime.cache.write_status(edited)
                return edited is not latest
        return False


def _blank(source: Json) -> Json:
    return with_problems(with_only(source, ()), [])
