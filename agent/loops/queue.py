"""Whose turn it is: a work queue of keys, what wakes them, and the locks that they wait for."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Final

from agent.core.cluster.indexes import Term
from agent.core.cluster.keys_by_term import KeysByTerm
from agent.model.objects import Key

_STARTS_PER_TURN = 16  # Then the event loop serves watches and the Lease again.


class WorkQueue:
    """No duplicates, one worker for each key, and no limit on how many wait."""

    def __init__(self, work: Callable[[Key], Awaitable[None]]) -> None:
        self._work = work
        self._waiting: dict[Key, None] = {}
        self._running: set[Key] = set()
        self._again: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._arrival = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def add(self, key: Key) -> None:
        self.cancel_timer(key)
        if key in self._running:
            self._again.add(key)
        else:
            self._waiting[key] = None
            self._arrival.set()

    def add_after(self, key: Key, seconds: float) -> None:
        self.cancel_timer(key)
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key)

    def cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def caught_up(self, key: Key) -> None:
        """The worker has just seen the newest state, so earlier changes need no further run."""
        self._again.discard(key)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while await self._arrival.wait():
                    self._arrival.clear()
                    for count, key in enumerate(list(self._waiting), 1):
                        del self._waiting[key]
                        self._running.add(key)
                        tasks.create_task(self._serve(key))
                        if count % _STARTS_PER_TURN == 0:
                            await asyncio.sleep(0)
        finally:
            for key in list(self._timers):
                self.cancel_timer(key)

    async def _serve(self, key: Key) -> None:
        await self._work(key)
        self._running.discard(key)
        if key in self._again:
            self._again.discard(key)
            self.add(key)


class Dependencies:
    """Which keys to look at again when something that their last decision read changes."""

    def __init__(self) -> None:
        self._reads: dict[Key, tuple[Term, ...]] = {}
        self._readers = KeysByTerm()

    def set(self, key: Key, reads: Iterable[Term]) -> None:
        for term in self._reads.pop(key, ()):
            self._readers.remove(term, key)
        if terms := tuple(map(_interned, reads)):
            self._reads[key] = terms
            for term in terms:
                self._readers.add(term, key)

    def readers_of(self, terms: Iterable[Term]) -> list[Key]:
        return [key for term in sorted(terms) for key in self._readers.get(term)]


@lru_cache(maxsize=1024)
def _interned(term: Term) -> Term:
    """Thousands of decisions read the same class, plan and broker."""
    return term


class Lanes:
    """A lock for each name, which exists only while someone wants it."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, tuple[asyncio.Lock, int]] = {}

    @asynccontextmanager
    async def hold(self, name: Hashable) -> AsyncIterator[None]:
        lock, users = self._locks.get(name) or (asyncio.Lock(), 0)
        self._locks[name] = (lock, users + 1)
        try:
            async with lock:
                yield
        finally:
            _, users = self._locks.pop(name)
            if users > 1:
                self._locks[name] = (lock, users - 1)


class Slots:
    """A semaphore that serves parties in turn, so that one with many waiters starves no other."""

    LAST: Final = object()  # The party that is served only while no other waits.

    def __init__(self, count: int) -> None:
        self._free = count
        self._lines: dict[Hashable, deque[asyncio.Future[None]]] = {}  # The next to go is first.

    async def acquire(self, party: Hashable) -> bool:
        """Returns whether it had to wait."""
        if self._free:
            self._free -= 1
            return False
        turn = asyncio.get_running_loop().create_future()
        self._lines.setdefault(party, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # The slot was handed over first.
                self.release()
            raise
        return True

    def release(self) -> None:
        while self._lines:
            party = next((each for each in self._lines if each is not self.LAST), self.LAST)
            line = self._lines.pop(party)
            turn = line.popleft()
            if line:
                self._lines[party] = line
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1
