"""A semaphore that serves parties in turn, so that one with many waiters starves no other."""

import asyncio
from collections import deque
from collections.abc import Hashable


class Slots:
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
            party = next(iter(self._lines))
            line = self._lines.pop(party)
            turn = line.popleft()
            if line:
                self._lines[party] = line
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1
