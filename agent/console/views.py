"""What each user may see of the cluster: read with their own credentials, and never shared."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta
from functools import partial
from typing import Final, TypeAlias

from agent.console.background import BackgroundReads
from agent.console.survey import Survey
from agent.core.cluster.store import Store
from agent.kube.api import UnauthorizedError
from agent.kube.cluster import Cluster
from agent.kube.excerpts import ask_for_excerpt
from agent.kube.identity import Right, current_user, has_right
from agent.kube.sight import look
from agent.model import kinds, workloads
from agent.model.errors import TransientError
from agent.model.history import SourceHistory
from agent.model.sight import Excerpt, Sight
from agent.report.excerpts import with_excerpt

# From a request's credential to a connection that acts with it.
Connect: TypeAlias = Callable[[str], AbstractAsyncContextManager[Cluster]]

_SHOWN: Final = (*kinds.CUSTOM_KINDS, kinds.NAMESPACE)  # Never Secrets.
_TRUSTED_SECONDS: Final = 5  # For how long the cluster's word on a user's rights is taken.
_IDLE_SECONDS: Final = 600
_CLOCK_SECONDS: Final = 5  # Countdowns run on, and an excerpt cannot be watched.
_AGENT_TIMEOUT: Final = timedelta(seconds=5)
_FIRST_EXCERPT_SECONDS: Final = 1


class ClusterView:
    """One user's watches. The attributes below are there once `loaded` is done."""

    cluster: Cluster
    user: str
    store: Store
    sight: Sight

    def __init__(self, connection: AbstractAsyncContextManager[Cluster], home: str) -> None:
        self.loaded = asyncio.Event()  # Also if it has failed.
        self.used_at = time.monotonic()
        self.survey = Survey()
        self.histories = BackgroundReads[SourceHistory](self._count_result)
        self._home = home
        self._id, self._changes, self._results = secrets.token_hex(4), 0, 0
        self._excerpts = BackgroundReads[Excerpt](self._count_result)
        self._failure: Exception | None = None
        self._rights: dict[Right, bool] = {}  # Those on which what was read depends.
        self._answers: dict[Right, bool] = {}
        self._checked_at = time.monotonic()
        self._checking = asyncio.Lock()
        self._task = asyncio.create_task(self._follow(connection))

    @property
    def version(self) -> str:
        """Of all that pages show."""
        return f"{self._id}.{self._changes}.{self._results}.{_clock()}"

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    @property
    def is_whole(self) -> bool:
        return self.loaded.is_set() and not self._failure and not self.sight.namespace

    async def with_excerpt(self) -> tuple[Store, Sight]:
        """For a team, with what the agent tells it of the objects outside its namespace."""
        if not self.sight.namespace:
            return self.store, self.sight
        ask = partial(ask_for_excerpt, self.cluster.api, self.sight.namespace, _AGENT_TIMEOUT)
        version = (self._changes, _clock())
        told = await self._excerpts.latest("", version, ask, _FIRST_EXCERPT_SECONDS)
        return with_excerpt(self.store, self.sight, told or Excerpt(failure="it is being asked"))

    async def may(self, right: Right) -> bool:
        """Only to say so beforehand. It is the cluster that refuses."""
        if (answer := self._answers.get(right)) is None:
            answer = self._answers[right] = await has_right(self.cluster.api, right)
        return answer

    async def is_current(self) -> bool:
        """Whether its user would be shown the same if it were read anew. Raises if it failed."""
        async with self._checking:
            if self._failure:
                raise self._failure
            if (now := time.monotonic()) - self._checked_at > _TRUSTED_SECONDS:
                if await self._review(*self._rights) != self._rights:
                    return False
                await self._cache.confirm()
                self._checked_at, self._answers = now, {}
            return True

    async def close(self) -> None:
        self._failure = self._failure or TransientError("The console is reading anew. Reload.")
        self.loaded.set()
        self._excerpts.cancel()
        self.histories.cancel()
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _follow(self, connection: AbstractAsyncContextManager[Cluster]) -> None:
        try:
            async with connection as self.cluster:
                await self._load()
                self.loaded.set()
                await self._cache.follow()
        except Exception as error:  # The next request reports it.
            self._failure = error
            self.loaded.set()

    async def _load(self) -> None:
        home = self._home or self.cluster.namespace
        self.user = await current_user(self.cluster.api)
        # Before reading, so that a right that is withdrawn meanwhile shows as a change.
        everywhere = await self._review(Right("list", kinds.INSTANCE))
        within = "" if all(everywhere.values()) else home
        self._rights = everywhere | await self._review(*_rights_to_read(within))
        self._cache, self.sight = await look(self.cluster, _SHOWN, home)
        await self._cache.workloads.load(always=True)
        self.store = self._cache.store
        self.store.listeners.append(self._count_change)

    async def _review(self, *rights: Right) -> dict[Right, bool]:
        answers = await asyncio.gather(*(has_right(self.cluster.api, each) for each in rights))
        return dict(zip(rights, answers, strict=True))

    def _count_change(self, *_: object) -> None:
        self._changes += 1

    def _count_result(self) -> None:
        self._results += 1


def _rights_to_read(namespace: str) -> Iterator[Right]:
    yield from (Right("list", kind, namespace * kind.namespaced) for kind in _SHOWN)
    yield from (Right("list", kind) for kind in workloads.BUILT_IN)
    if namespace:
        yield Right("get", kinds.NAMESPACE, namespace, namespace)
        yield Right("create", kinds.REQUEST, namespace)


def _clock() -> int:
    return int(time.monotonic() / _CLOCK_SECONDS)


class Views:
    """By credential and, for a user who may not see the whole cluster, by namespace."""

    def __init__(self, connect: Connect, most: int) -> None:
        self._connect, self._most = connect, most
        self._views: dict[tuple[str, str], ClusterView] = {}

    async def of(self, credential: str, home: str, patience: float | None) -> ClusterView | None:
        """None if it is still loading after `patience` seconds."""
        while True:
            whole = (k for k, view in self._views.items() if k[0] == credential and view.is_whole)
            key = next(whole, (credential, home))
            if (view := self._views.get(key)) is None:
                view = self._views[key] = ClusterView(self._connect(credential), home)
            view.used_at = time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(view.loaded.wait(), patience)
            if not view.loaded.is_set():
                await self._drop_surplus()
                return None
            try:
                if await view.is_current():
                    await self._drop_surplus()
                    return view
            except Exception as error:
                if view.has_failed or isinstance(error, UnauthorizedError):  # Not for an outage.
                    await self._drop(view)
                raise
            await self._drop(view)

    async def expire(self) -> None:
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 10)
            cutoff = time.monotonic() - _IDLE_SECONDS
            await self._drop(*(each for each in self._views.values() if each.used_at < cutoff))

    async def aclose(self) -> None:
        await self._drop(*self._views.values())

    async def _drop_surplus(self) -> None:
        by_use = sorted(self._views.values(), key=lambda view: view.used_at)
        await self._drop(*by_use[: -self._most])

    async def _drop(self, *views: ClusterView) -> None:
        self._views = {key: view for key, view in self._views.items() if view not in views}
        await asyncio.gather(*(view.close() for view in views))
