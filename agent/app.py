"""Wires the adapters to the loops, and starts and stops them."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Final, TypeVar

from agent.core.addresses import without_credentials
from agent.kube.api import KubeApi
from agent.kube.cache import Cache
from agent.kube.connection import Connection
from agent.kube.events import Events
from agent.kube.installation import load_installation
from agent.kube.lease import Lease
from agent.loops.announcer import Announcer
from agent.loops.catalog import CATALOG
from agent.loops.driver import Driver
from agent.loops.lifecycle import LIFECYCLE
from agent.loops.runtime import Observer, Observers, Runtime
from agent.loops.sources import Sources
from agent.model import kinds
from agent.model.errors import BrokersyncError, StaleError
from agent.model.objects import Json, Key, spec_of
from agent.model.settings import Settings
from agent.osb.client import Brokers

_T = TypeVar("_T")
_DRAIN_SECONDS: Final = 5


@dataclass(frozen=True, slots=True)
class Cluster:
    api: KubeApi
    agent_namespace: str
    namespace: str  # The kubeconfig's, for objects that a command names without one.


@dataclass(frozen=True, slots=True)
class OwnSource:
    """The GitSource that the flags describe."""

    name: str
    spec: Json  # Its repository may carry credentials, which are never stored.

    def as_object(self, namespace: str, stored: Json | None) -> Json:
        metadata = {"namespace": namespace, "name": self.name}
        blank = {"apiVersion": kinds.OWN_API, "kind": kinds.SOURCE.name, "metadata": metadata}
        spec = self.spec | {"repository": without_credentials(self.spec["repository"])}
        if stored and spec_of(stored).get("suspend"):  # A restart must not resume it.
            spec["suspend"] = True
        return {**(stored or blank), "spec": spec}


@dataclass(frozen=True, slots=True)
class Agent:
    runtime: Runtime
    sources: Sources
    drivers: tuple[Driver, ...]

    @property
    def is_busy(self) -> bool:
        return self.sources.is_busy or any(driver.is_busy for driver in self.drivers)


@asynccontextmanager
async def connected(
    kubeconfig: str | None, context: str | None, agent_namespace: str | None
) -> AsyncIterator[Cluster]:
    connection = Connection(kubeconfig, context)
    try:
        await connection.load()
        yield Cluster(
            KubeApi(connection), agent_namespace or connection.namespace, connection.namespace
        )
    finally:
        await connection.close()


async def serve(
    cluster: Cluster,
    settings: Settings,
    own: OwnSource | None,
    supervise: Callable[[Agent], Awaitable[_T]],
    *,
    scheduled: bool,
    leader_elect: bool,
    observers: tuple[Observer, ...] = (),
) -> _T:
    """Runs the loops until `supervise` returns, or until it is cancelled or the Lease is lost."""
    settings = replace(settings, agent_namespace=cluster.agent_namespace)
    await cluster.api.list(kinds.SOURCE)  # Fails now, rather than while waiting for the Lease.
    lease = Lease(cluster.api, cluster.agent_namespace) if leader_elect else None
    if lease is None:
        return await _lead(cluster, settings, own, supervise, scheduled, observers, lambda: True)
    try:
        await lease.acquire()
        leading = _lead(cluster, settings, own, supervise, scheduled, observers, lease.is_held)
        return await _while_running(leading, lease.keep())
    finally:
        await lease.release()


async def _lead(
    cluster: Cluster,
    settings: Settings,
    own: OwnSource | None,
    supervise: Callable[[Agent], Awaitable[_T]],
    scheduled: bool,
    observers: tuple[Observer, ...],
    is_leader: Callable[[], bool],
) -> _T:
    # Only now, so that the cache holds all that the last leader wrote.
    cache, events, brokers = Cache(cluster.api), Events(cluster.api), Brokers()
    await cache.fill()
    installation = await load_installation(cluster.api, cluster.agent_namespace, datetime.now(UTC))
    observer = Observers(Announcer(events), *observers)
    runtime = Runtime(cache, brokers.call, settings, installation, observer, is_leader)
    key = Key(kinds.SOURCE.name, cluster.agent_namespace, own.name if own else "")
    urls = {}
    if own:
        await _maintain(own, key, cache)
        urls[key, without_credentials(own.spec["repository"])] = own.spec["repository"]
    only_own = own is not None and not scheduled
    sources = Sources(
        runtime, scheduled=scheduled, serves=lambda each: each == key or not only_own, urls=urls
    )
    agent = Agent(runtime, sources, (Driver(CATALOG, runtime), Driver(LIFECYCLE, runtime)))

    async def supervised() -> _T:
        try:
            return await supervise(agent)
        finally:
            if is_leader():
                with suppress(TimeoutError):
                    draining = asyncio.gather(*(driver.drain() for driver in agent.drivers))
                    await asyncio.wait_for(draining, _DRAIN_SECONDS)
                await events.flush()

    loops = (cache.follow(), events.run(), sources.run(), *(each.run() for each in agent.drivers))
    try:
        return await _while_running(supervised(), *loops)
    finally:
        await brokers.close()


async def _maintain(own: OwnSource, key: Key, cache: Cache) -> None:
    while (wanted := own.as_object(key.namespace, stored := cache.store.get(key))) != stored:
        with suppress(StaleError):
            await cache.write(wanted)
            return


async def _while_running(main: Awaitable[_T], *others: Coroutine[Any, Any, None]) -> _T:
    """The others outlive `main`, also while it cleans up. If one of them fails, so does all."""
    task = asyncio.ensure_future(main)
    background = [asyncio.create_task(other) for other in others]
    try:
        done, _ = await asyncio.wait([task, *background], return_when=asyncio.FIRST_COMPLETED)
        for finished in done - {task}:
            finished.result()
        return task.result()
    finally:
        for group in ([task], background):
            for each in group:
                each.cancel()
            await asyncio.gather(*group, return_exceptions=True)


class StoppedError(BrokersyncError):
    pass


def run_until_signalled(work: Coroutine[Any, Any, _T]) -> _T:
    """SIGTERM and Ctrl-C cancel the work, let it clean up, and then raise StoppedError."""

    async def main() -> _T:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            raise StoppedError("Stopped. The next run resumes what this one left.") from None

    return asyncio.run(main())
