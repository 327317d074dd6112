"""The cluster's objects in memory: kept current by watches, and by our own writes at once."""

import asyncio
from collections.abc import Iterable
from typing import Final

import structlog

from agent.core import indexes
from agent.core.store import Store
from agent.kube.api import Api, without_secret_data
from agent.model import kinds
from agent.model.errors import BrokersyncError, StaleError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key, is_deleting, key_of, uid_of, version_of

WATCHED: Final = (*kinds.CUSTOM_KINDS, kinds.NAMESPACE, kinds.SECRET)
_LONGEST_PAUSE: Final = 8

_log = structlog.get_logger()


class Cache:
    """Reads come from `store`. A write that is stale refreshes its object, and raises."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.store = Store()
        self._positions: dict[str, int] = {}  # The version that each kind's watch has reached.
        self._buried: dict[Key, str] = {}  # UIDs that we saw go before the watch did.

    async def fill(self, wanted: Iterable[Kind] = WATCHED) -> None:
        results = await asyncio.gather(*map(self.relist, wanted), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def follow(self) -> None:
        """Watches every kind that has been filled, for ever."""
        async with asyncio.TaskGroup() as tasks:
            for name in self._positions:
                tasks.create_task(self._follow(kinds.KINDS[name]))

    async def relist(self, kind: Kind) -> None:
        before = {key_of(obj): obj for obj in self.store.find(indexes.of_kind(kind))}
        objects, version = await self.api.list(kind)
        listed = {key_of(obj): obj for obj in objects}
        for key in before | listed:
            cached, found = self.store.get(key), listed.get(key)
            # Only what arrived during the list can be newer: a restore of etcd lowers versions.
            newer = cached is not before.get(key) and (
                cached is None or _number(cached) > int(version)
            )
            if newer or (found and self._buried.get(key) == uid_of(found)):
                continue
            if found is None:
                self.store.remove(key)
            elif cached is None or version_of(cached) != version_of(found):
                self.store.put(found)
        self._buried = {k: v for k, v in self._buried.items() if k.kind != kind.name or k in listed}
        self._positions[kind.name] = int(version)

    async def _follow(self, kind: Kind) -> None:
        failures, expired = 0, False
        while True:
            try:
                if expired:
                    await self.relist(kind)
                    expired = False
                async for event, obj in self.api.watch(kind, str(self._positions[kind.name])):
                    self._observe(event, obj)
                failures = 0
            except BrokersyncError as error:
                expired = expired or isinstance(error, StaleError)
                if failures == 2:
                    _log.warning("watch failing", kind=kind.name, error=str(error))
                await asyncio.sleep(min(0.1 * 2**failures, _LONGEST_PAUSE))
                failures = min(failures + 1, 16)

    def _observe(self, event: str, obj: Json) -> None:
        self._positions[obj["kind"]] = _number(obj)
        if event == "BOOKMARK":
            return
        key = key_of(obj)
        cached = self.store.get(key)
        if event == "DELETED":
            if self._buried.get(key) == uid_of(obj):
                del self._buried[key]
            if cached and uid_of(cached) == uid_of(obj):
                self.store.remove(key)
        else:
            self._keep_if_newer(obj)

    def _keep_if_newer(self, obj: Json) -> None:
        key = key_of(obj)
        cached = self.store.get(key)
        if self._buried.get(key) != uid_of(obj) and (not cached or _number(cached) < _number(obj)):
            self.store.put(without_secret_data(obj))

    def _absorb(self, obj: Json) -> Json:
        if (
            is_deleting(obj)
            and not obj["metadata"].get("finalizers")
            and obj["kind"] != "Namespace"
        ):
            self._bury(obj)
        # At or before the watch's position, the store has this version, or knows better.
        elif _number(obj) > self._positions.get(obj["kind"], _number(obj)):
            self._keep_if_newer(obj)
        return obj

    def _bury(self, obj: Json) -> None:
        key = key_of(obj)
        if (cached := self.store.get(key)) and uid_of(cached) == uid_of(obj):
            self._buried[key] = uid_of(obj)
            self.store.remove(key)

    async def refresh(self, key: Key) -> Json | None:
        """The whole object, from the API server."""
        cached = self.store.get(key)
        obj = await self.api.get(key)
        if obj is None and cached:
            self._bury(cached)
        return obj and self._absorb(obj)

    async def write(self, obj: Json) -> Json:
        try:
            return self._absorb(await self.api.write(obj))
        except StaleError:
            await self.refresh(key_of(obj))
            raise

    async def write_status(self, obj: Json) -> Json:
        try:
            return self._absorb(await self.api.write_status(obj))
        except StaleError:
            await self.refresh(key_of(obj))
            raise

    async def delete(self, obj: Json) -> None:
        try:
            left = await self.api.delete(obj)
        except StaleError:
            await self.refresh(key_of(obj))
            raise
        if left:
            self._absorb(left)
        else:
            self._bury(obj)


def _number(obj: Json) -> int:
    return int(version_of(obj))
