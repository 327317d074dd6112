"""What the loops share. The simulation swaps in a virtual clock and models of the rest."""

import asyncio
import random
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

from agent.core.cluster.context import MintEvidence
from agent.kube.cache import Cache
from agent.loops.ledger.waiters import Waiters
from agent.loops.threads import OnDemandThread
from agent.model.calls import Call, Reply
from agent.model.changes import Change
from agent.model.errors import TransientError
from agent.model.ledger import Recorded
from agent.model.objects import Json, Key
from agent.model.settings import Installation, Settings
from agent.model.verdicts import Verdict

_T = TypeVar("_T")


class Observer:
    """Told of what happens, for logs, Events and metrics. This one does nothing with it."""

    def status_changed(self, before: Json, after: Json) -> None:
        """The agent has written a status."""

    def applied(self, change: Change) -> None:
        """A source has made the writes of a change."""

    def called(self, call: Call, reply: Reply, seconds: float) -> None:
        """A broker has answered, or has not."""

    def failed(self, key: Key, error: Exception) -> None:
        """The work on one object raised, and is going to be tried again."""


class Observers(Observer):
    def __init__(self, *observers: Observer) -> None:
        self._all = observers

    def status_changed(self, before: Json, after: Json) -> None:
        for observer in self._all:
            observer.status_changed(before, after)

    def applied(self, change: Change) -> None:
        for observer in self._all:
            observer.applied(change)

    def called(self, call: Call, reply: Reply, seconds: float) -> None:
        for observer in self._all:
            observer.called(call, reply, seconds)

    def failed(self, key: Key, error: Exception) -> None:
        for observer in self._all:
            observer.failed(key, error)


def _already_set() -> asyncio.Event:
    event = asyncio.Event()
    event.set()
    return event


@dataclass
class Runtime:
    cache: Cache
    call_broker: Callable[[Call], Awaitable[Reply]]
    settings: Settings
    installation: Installation
    observer: Observer = field(default_factory=Observer)
    is_leader: Callable[[], bool] = lambda: True
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    rng: random.Random = field(default_factory=random.SystemRandom)
    # IDs made by this process, with the object that each is for, until its status records that.
    minted: set[tuple[Key, str]] = field(default_factory=set)
    # By object and ID, until the ID succeeds or the object goes.
    evidence: dict[Key, dict[str, MintEvidence]] = field(default_factory=dict)
    verdicts: dict[Key, Verdict] = field(default_factory=dict)  # Each until its object changes.
    ledgers: dict[Key, Recorded] = field(default_factory=dict)  # By source.
    ledger_waiters: defaultdict[Key, Waiters] = field(default_factory=lambda: defaultdict(Waiters))
    # Until then, a source may read Git, but nothing may be concluded from the cache.
    cache_filled: asyncio.Event = field(default_factory=_already_set)

    async def call(self, call: Call) -> Reply:
        if not self.is_leader():
            raise TransientError("This agent does not hold the Lease, so it calls no broker.")
        started = self.now()
        reply = await self.call_broker(call)
        self.observer.called(call, reply, (self.now() - started).total_seconds())
        return reply

    def note_minted(self, key: Key, id_: str) -> None:
        self.minted.add((key, id_))
        self.note_evidence(key, id_, MintEvidence.MADE)

    def note_evidence(self, key: Key, id_: str, evidence: MintEvidence) -> None:
        self.evidence.setdefault(key, {})[id_] = evidence

    def forget_evidence(self, key: Key, outdated: Callable[[str, MintEvidence], bool]) -> None:
        known = self.evidence.pop(key, {})
        if kept := {id_: each for id_, each in known.items() if not outdated(id_, each)}:
            self.evidence[key] = kept

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def new_thread(self, name: str) -> Executor:
        return OnDemandThread(name)

    async def off_loop(self, thread: Executor, work: Callable[[], _T]) -> _T:
        """For Git and for parsing, which would hold up the watches and the Lease."""
        return await asyncio.get_running_loop().run_in_executor(thread, work)
