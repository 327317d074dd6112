"""A thread for blocking work that exists only while there is some."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class OnDemandThread(Executor):
    """Runs its jobs one at a time, in order.

    Each source has its own, since Git servers that hang could fill any shared pool.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._is_running = False
        self._lock = threading.Lock()

    def submit(self, work: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        future: Future[_T] = Future()
        with self._lock:
            if not self._is_running:  # First, so that no job is left waiting if it cannot start.
                threading.Thread(target=self._run, name=self._name).start()
                self._is_running = True
            self._jobs.append((future, partial(work, *args, **kwargs)))
        return future

    def _run(self) -> None:
        while job := self._next():
            future, work = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

    def _next(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        with self._lock:
            self._is_running = bool(self._jobs)
            return self._jobs.popleft() if self._jobs else None
