"""Wires the adapters to the loops, and starts and stops them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Final, TypeVar

import structlog

from agent.kube.api import MisconfiguredError
from agent.kube.cache import WATCHED, Cache
from agent.kube.cluster import Cluster
from agent.kube.events import Events
from agent.kube.installation import load_installation
from agent.kube.lease import Lease
from agent.loops.agent import Agent
from agent.loops.observers.events import EventRecorder
from agent.loops.observers.metrics import Metrics
from agent.loops.runtime import Observer, Observers, Runtime
from agent.loops.source.own_source import OwnSource
from agent.loops.source.pushes import Pushes
from agent.loops.source.sources import Sources
from agent.loops.tasks import while_running
from agent.model import kinds
from agent.model.errors import BrokersyncError, TransientError
from agent.model.objects import Key
from agent.model.settings import Settings
from agent.osb.client import Brokers

_T = TypeVar("_T")
_DRAIN_SECONDS: Final = 5
_NOTIFY_SECONDS: Final = 10
_NOTIFY_SECONDS_IF_STOPPED: Final = 3
_LONGEST_PAUSE: Final = 8  # Seconds between two turns.
# An API server that has just come up may refuse what it is about to allow and to serve.
_WARM_UP_SECONDS: Final = 30
_NEEDED_TO_FETCH: Final = (kinds.SOURCE, kinds.NAMESPACE)

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Listener:
    """What `run` serves over HTTP."""

    host: str
    port: int
    webhook_secret: str | None
    wedged_after: timedelta


class Service:
    """One process's part in serving a cluster: it stands by, and leads while it has the Lease."""

    def __init__(
        self, cluster: Cluster, settings: Settings, own: OwnSource | None, *, leader_elect: bool
    ) -> None:
        self._api, self._own = cluster.api, own
        self._settings = replace(settings, agent_namespace=cluster.agent_namespace)
        self._lease = Lease(cluster.election_api, cluster.agent_namespace) if leader_elect else None
        self._observers: list[Observer] = []
        self._agent: Agent | None = None

    async def sync(self, supervise: Callable[[Agent], Awaitable[_T]], observer: Observer) -> _T:
        """Polls each source once, and runs the loops until `supervise` returns."""
        self._observers.append(observer)
        await self._check_cluster()
        return await self._take_turn(supervise, scheduled=False)

    async def run(self, listener: Listener | None) -> None:
        """Serves until it is cancelled."""
        async with AsyncExitStack() as stack:
            background = await self._listen(listener, stack) if listener else []
            await while_running(self._take_turns(), *(work() for work in background))

    async def _check_cluster(self) -> None:
        await self._api.list(kinds.SOURCE)  # Fails now, rather than while waiting for the Lease.

    async def _take_turns(self) -> None:
        """Exiting would turn each outage of the API server into a crash loop."""

        async def forever(_: Agent) -> None:
            _log.info("running", namespace=self._settings.agent_namespace)
            await asyncio.Future()

        reached, failures, outage_at = False, 0, float("-inf")
        while True:
            began = time.monotonic()
            try:
                if not reached:
                    await self._check_cluster()
                    reached = True
                await self._take_turn(forever, scheduled=True)
            except BrokersyncError as error:
                now = time.monotonic()
                misconfigured = isinstance(error, MisconfiguredError) and not reached
                if isinstance(error, TransientError) and not misconfigured:
                    outage_at = now
                elif now - outage_at > _WARM_UP_SECONDS:
                    raise
                failures = 0 if now - began > _WARM_UP_SECONDS else min(failures, 16)
                pause, failures = min(2**failures, _LONGEST_PAUSE), failures + 1
                state = "standing by" if reached else "waiting for the cluster"
                _log.warning(state, error=str(error), retry_in=f"{pause}s")
                await asyncio.sleep(pause)

    async def _take_turn(self, supervise: Callable[[Agent], Awaitable[_T]], scheduled: bool) -> _T:
        if self._lease is None:
            return await self._lead(supervise, scheduled)
        try:
            await self._lease.acquire()
            return await while_running(self._lead(supervise, scheduled), self._lease.keep())
        finally:
            await self._lease.release()

    async def _lead(self, supervise: Callable[[Agent], Awaitable[_T]], scheduled: bool) -> _T:
        # Each turn starts afresh, so that the cache holds all that the last leader wrote.
        cache, events, brokers = Cache(self._api), Events(self._api), Brokers()
        await cache.fill(_NEEDED_TO_FETCH)
        namespace = self._settings.agent_namespace
        installation = await load_installation(self._api, namespace, datetime.now(UTC))
        observer = Observers(EventRecorder(events), *self._observers)

        def is_leader() -> bool:
            return (self._lease is None or self._lease.is_held()) and not cache.is_obsolete

        runtime = Runtime(cache, brokers.call, self._settings, installation, observer, is_leader)
        if self._own:
            await self._own.maintain(cache, namespace)
        sources = Sources(runtime, self._own, scheduled=scheduled)
        runtime.cache_filled.clear()
        try:
            # Git is read while the API server lists the rest.
            return await while_running(
                self._serve(supervise, sources, runtime, events), sources.run()
            )
        finally:
            self._agent = None
            await brokers.close()

    async def _serve(
        self,
        supervise: Callable[[Agent], Awaitable[_T]],
        sources: Sources,
        runtime: Runtime,
        events: Events,
    ) -> _T:
        cache = runtime.cache
        await cache.fill(kind for kind in WATCHED if kind not in _NEEDED_TO_FETCH)
        await cache.workloads.load()
        runtime.cache_filled.set()
        agent = self._agent = Agent(runtime, sources)

        async def supervised() -> _T:
            notify_seconds = _NOTIFY_SECONDS_IF_STOPPED
            try:
                result = await supervise(agent)
                notify_seconds = _NOTIFY_SECONDS
                return result
            finally:
                if runtime.is_leader():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(agent.drain(), _DRAIN_SECONDS)
                    await asyncio.gather(events.flush(), agent.notifications.flush(notify_seconds))

        background = [cache.follow(), events.run(), *agent.loops()]
        if self._own and sources.is_scheduled:
            background.append(self._own.keep(runtime))
        return await while_running(supervised(), *background)

    async def _listen(
        self, listener: Listener, stack: AsyncExitStack
    ) -> list[Callable[[], Coroutine[Any, Any, None]]]:
        """Returns the work that must run beside the server."""
        from agent.web.server import Routes, listening  # Slow to load, and only `run` needs it.

        pushes = None
        if name := listener.webhook_secret:
            pushes = Pushes(self._api, Key(kinds.SECRET.name, self._settings.agent_namespace, name))
        metrics = Metrics(lambda: self._agent, pushes)
        self._observers.append(metrics)
        routes = Routes(
            lambda: self._why_unhealthy(listener.wedged_after),
            self._why_unready,
            metrics.registry,
            pushes.receive if pushes else None,
        )
        await stack.enter_async_context(listening(listener.host, listener.port, routes))
        return [pushes.run] if pushes else []

    def _why_unhealthy(self, limit: timedelta) -> str:
        """An outage elsewhere is no reason: a restart would not end it."""
        if self._agent is None:
            return ""
        if stuck := self._agent.runtime.cache.stuck_watches(limit.total_seconds()):
            return f"The watch of {stuck[0].plural} neither ends nor fails."
        wedged = self._agent.sources.wedged(limit)
        return f"A pass of {wedged[0]} does not end." if wedged else ""

    def _why_unready(self) -> str:
        """A standby is ready too, or no rolling update and no eviction could ever go ahead."""
        if self._lease:
            return "" if self._lease.is_in_sight() else "The Lease cannot be read."
        return "" if self._agent else "The agent is starting."
