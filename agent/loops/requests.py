"""Serves ServiceRequests. It has a watch of its own, since the agent works without their CRD."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Final

from agent.core.lifecycle import requests
from agent.loops.runtime import Runtime
from agent.model import kinds
from agent.model.errors import BrokersyncError, PermanentError, StaleError, TransientError
from agent.model.objects import Json, Key, key_of, version_of
from agent.report.excerpts import excerpt_json

_PAUSE: Final = 2  # Seconds.
_LONG_PAUSE: Final = 30  # Until a CRD or a right that was missing is noticed.


class Requests:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.cache.api
        self._known: dict[Key, Json] = {}
        self.is_busy = True  # Until those that were already waiting have been served.
        self._thread = runtime.new_thread("requests")

    async def run(self) -> None:
        while True:
            await self._follow_or_pause()

    async def _follow_or_pause(self) -> None:
        try:
            await self._follow()
        except BrokersyncError as error:
            self.is_busy = False
            await asyncio.sleep(_LONG_PAUSE if isinstance(error, PermanentError) else _PAUSE)

    async def _follow(self) -> None:
        listed, version = await self._api.list(kinds.REQUEST)
        self._known = {key_of(each): each for each in listed}
        while True:
            for request in list(self._known.values()):
                await self._serve(request)
            self.is_busy = False
            async for event, request in self._api.watch(kinds.REQUEST, version):
                version = version_of(request)
                if event == "DELETED":
                    self._known.pop(key_of(request), None)
                elif event != "BOOKMARK":
                    self._known[key_of(request)] = request
                    await self._serve(request)

    async def _serve(self, request: Json) -> None:
        """One that fails stops no other, and is tried again after this round of the watch."""
        now = self._runtime.now
        try:
            with suppress(StaleError):  # The watch brings what has become of it.
                if requests.has_expired(request, now()):
                    await self._api.delete(request)
                elif requests.is_answered(request):
                    return
                elif requests.wants_excerpt(request):
                    await self._describe(request)
                else:
                    refusal = await self._grant(request)
                    await self._api.write_status(requests.answered(request, refusal, now()))
        except Exception as error:  # Even a bug must stop only this request.
            self._runtime.observer.failed(key_of(request), error)

    async def _describe(self, request: Json) -> None:
        runtime, namespace = self._runtime, key_of(request).namespace
        await runtime.cache.confirm()
        view, home = runtime.cache.store.copy(), runtime.settings.agent_namespace
        told = await runtime.off_loop(self._thread, partial(excerpt_json, view, namespace, home))
        try:
            await self._api.write_status(
                requests.answered(request, "", runtime.now(), excerpt=told)
            )
        except PermanentError as error:  # It may be too large.
            await self._api.write_status(requests.answered(request, str(error), runtime.now()))

    async def _grant(self, request: Json) -> str:
        """Returns why not, if it is refused."""
        cache = self._runtime.cache
        for _ in range(20):
            target = await cache.refresh(requests.target_of(request))
            try:
                if (wanted := requests.granted(request, target)) is not target:
                    await cache.write(wanted)
                return ""
            except PermanentError as error:
                return str(error)
            except StaleError:
                continue
        raise TransientError(f"{requests.target_of(request)} keeps changing.")
