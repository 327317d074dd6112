"""What is too slow to read for each page, and cannot be watched."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


@dataclass
class _Read(Generic[_T]):
    version: Hashable
    newest: asyncio.Task[_T]
    finished: asyncio.Task[_T] | None


class BackgroundReads(Generic[_T]):
    def __init__(self, on_result: Callable[[], None]) -> None:
        self._on_result = on_result
        self._reads: dict[Hashable, _Read[_T]] = {}

    async def latest(
        self,
        subject: Hashable,
        version: Hashable,
        read: Callable[[], Coroutine[Any, Any, _T]],
        patience: float,
    ) -> _T | None:
        """Reads anew if the version is another. It waits only for a first result."""
        known = self._reads.get(subject)
        if known is None or (known.newest.done() and known.version != version):
            task = asyncio.create_task(read())
            task.add_done_callback(lambda _: self._on_result())
            known = self._reads[subject] = _Read(version, task, known.newest if known else None)
        if not known.finished:
            await asyncio.wait([known.newest], timeout=patience)
        result = known.newest if known.newest.done() else known.finished
        return result.result() if result and not result.cancelled() else None

    def cancel(self) -> None:
        for known in self._reads.values():
            known.newest.cancel()
