"""All the loops of an agent that leads."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Final

from agent.core.cluster.relations import instance_of
from agent.core.lifecycle.decide import conclude, decide, remains
from agent.loops.catalog import CatalogDriver
from agent.loops.driver import Driver, Reconciler
from agent.loops.observers.notifications import Notifications
from agent.loops.previews.loop import Previews
from agent.loops.requests import Requests
from agent.loops.runtime import Runtime
from agent.loops.source.commit_statuses import CommitStatuses
from agent.loops.source.sources import Sources
from agent.loops.verify.regular import Verifier
from agent.model import kinds

LIFECYCLE: Final = Reconciler(
    (kinds.INSTANCE, kinds.BINDING, kinds.RETAINED),
    decide,
    conclude,
    lane=instance_of,
    remains=remains,
)


class Agent:
    def __init__(self, runtime: Runtime, sources: Sources) -> None:
        self.runtime, self.sources = runtime, sources
        self.catalog, self.lifecycle = CatalogDriver(runtime), Driver(LIFECYCLE, runtime)
        self.statuses = CommitStatuses(runtime)
        self.notifications = Notifications(runtime, sources.loops)
        self.requests = Requests(runtime)

    @property
    def is_busy(self) -> bool:
        busy = self.sources.is_busy or self.catalog.is_busy or self.lifecycle.is_busy
        return busy or self.requests.is_busy or self.runtime.cache.workloads.is_loading

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        """Besides that of the sources, which starts before the cache is filled."""
        loops = [each.run() for each in (self.catalog, self.lifecycle, self.statuses)]
        loops += (self.notifications.run(), self.requests.run())
        if self.runtime.settings.verify_interval:
            loops.append(Verifier(self.runtime, self.lifecycle).run())
        if self.runtime.settings.takes_webhooks:
            loops.append(Previews(self.runtime, self.sources.url_for).run())
        return loops

    async def drain(self) -> None:
        """Starts no further broker call, and waits for those under way."""
        await asyncio.gather(self.catalog.drain(), self.lifecycle.drain(), self.statuses.drain())
        await self.sources.drain()  # The ledgers, which follow those last replies.
