"""The cluster's objects in memory: kept current by watches, and by our own writes at once.

A watch that has broken may have missed a restore of etcd, so its kind is listed and compared before
anything more is written. After a restore the cache is of no further use: whoever holds it starts
again, and drops all else that it remembers.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Final, NoReturn, TypeVar

import structlog

from agent.core.cluster import indexes
from agent.core.cluster.restores import is_older, sign_of_restore
from agent.core.cluster.store import Store
from agent.core.policy.selection import UNSEEN
from agent.kube.api import Api, without_secret_data
from agent.kube.workloads import Workloads
from agent.model import kinds
from agent.model.errors import BrokersyncError, PermanentError, StaleError, TransientError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key, is_deleting, key_of, uid_of, version_of
from agent.model.sharing import with_shared_parts

WATCHED: Final = (*kinds.CUSTOM_KINDS, kinds.NAMESPACE, kinds.SECRET)
_LONGEST_PAUSE: Final = 8
_LONGEST_ROUND: Final = 600  # Seconds for a watch, and for the lists that it may wait behind.
_UNLISTED: Final = -1  # The position of a kind that cannot be listed.
_T = TypeVar("_T")

_log = structlog.get_logger()


class RestoredError(TransientError):
    """The cluster has gone back in time, or may have."""


class Cache:
    """Reads come from `store`. A write that is stale refreshes its object, and raises."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.store = Store()
        self.workloads = Workloads(api, self.store)
        self._positions: dict[str, int] = {}  # The version that each kind's watch has reached.
        self._buried: dict[Key, str] = {}  # UIDs that we saw go before the watch did.
        self._unanswered: set[Key] = set()  # Status writes that may have been made.
        self._broken: dict[Kind, None] = {}  # Not listed since their watches broke.
        self._catching_up = asyncio.Lock()
        self._watched_since: dict[Kind, float] = {}
        self._restored = asyncio.Event()
        self._verdict = ""

    @property
    def is_obsolete(self) -> bool:
        return self._restored.is_set()

    def stuck_watches(self, seconds: float) -> list[Kind]:
        """Each round of a watch ends or fails, also during an outage."""
        cutoff = asyncio.get_running_loop().time() - max(seconds, _LONGEST_ROUND)
        return [kind for kind, since in self._watched_since.items() if since < cutoff]

    async def fill(self, wanted: Iterable[Kind] = WATCHED) -> None:
        results = await asyncio.gather(*map(self.relist, wanted), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def follow(self) -> None:
        """Watches every kind that has been filled, until it raises RestoredError."""
        async with asyncio.TaskGroup() as tasks:
            watches = [tasks.create_task(self._follow(kinds.KINDS[k])) for k in self._positions]
            watches.append(tasks.create_task(self.workloads.follow()))
            await self._restored.wait()
            for watch in watches:
                watch.cancel()
        raise RestoredError(self._verdict)

    async def confirm(self) -> None:
        """Raises unless what was decided from the store may be acted on."""
        while self._broken and not self.is_obsolete:
            kind = next(iter(self._broken))
            try:
                await self._catch_up(kind)
            except PermanentError:  # One CRD that is gone must not stop the other kinds.
                self._broken.pop(kind, None)
        if self.is_obsolete:
            raise RestoredError(self._verdict)

    async def relist(self, kind: Kind) -> None:
        try:
            await self._relist(kind)
        except PermanentError:
            if kind is not kinds.POLICY:
                raise
            await self._do_without_policies()
        else:
            if kind is kinds.POLICY:
                self.store.remove(UNSEEN)

    async def _do_without_policies(self) -> None:
        """The CRDs or the role may be older than policies. A refusal does not tell which."""
        self._positions[kinds.POLICY.name] = _UNLISTED
        served = await self.api.request("GET", f"/apis/{kinds.OWN_API}")
        if all(each["name"] != kinds.POLICY.plural for each in served["resources"]):
            for policy in self.store.find(indexes.of_kind(kinds.POLICY)):
                self.store.remove(key_of(policy))
            self.store.remove(UNSEEN)
        elif not self.store.get(UNSEEN):
            self.store.put({"kind": UNSEEN.kind, "metadata": {"name": UNSEEN.name}})

    async def _relist(self, kind: Kind) -> None:
        before = {key_of(obj): obj for obj in self.store.find(indexes.of_kind(kind))}
        position, buried = self._positions.get(kind.name, 0), dict(self._buried)
        unanswered = set(self._unanswered)
        objects, version = await self.api.list(kind)
        listed = {key_of(obj): obj for obj in objects}
        unanswered |= self._unanswered
        unanswered |= {key for key, obj in before.items() if self.store.get(key) is not obj}
        if sign := sign_of_restore(before, position, listed, int(version), unanswered):
            self._give_up(sign)
        if back := [key for key, obj in listed.items() if buried.get(key) == uid_of(obj)]:
            self._give_up(f"{back[0]} is back after its deletion")
        for key in before | listed:
            cached, found = self.store.get(key), listed.get(key)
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

    async def _catch_up(self, kind: Kind) -> None:
        async with self._catching_up:
            if kind in self._broken:
                await self.relist(kind)
                self._broken.pop(kind, None)

    async def _follow(self, kind: Kind) -> None:
        failures = 0
        while True:
            self._watched_since[kind] = asyncio.get_running_loop().time()
            try:
                await self._catch_up(kind)
                if self._positions[kind.name] == _UNLISTED:
                    await asyncio.sleep(_LONGEST_PAUSE)
                    await self.relist(kind)
                    continue
                async for event, obj in self.api.watch(kind, str(self._positions[kind.name])):
                    self._observe(event, obj)
                if kind is kinds.SOURCE:
                    await self._probe()
                failures = 0
            except BrokersyncError as error:
                self._broken[kind] = None
                if failures == 2:
                    _log.warning("watch failing", kind=kind.name, error=str(error))
                await asyncio.sleep(min(0.1 * 2**failures, _LONGEST_PAUSE))
                failures = min(failures + 1, 16)

    async def _probe(self) -> None:
        """An API server that ran on through a restore breaks no watch: they only fall silent.

        It may also list from its own cache, but it always gets a single object from etcd.
        """
        await self.relist(kinds.SOURCE)
        ours = (obj for k in kinds.CUSTOM_KINDS for obj in self.store.find(indexes.of_kind(k)))
        if newest := max(ours, key=_number, default=None):
            await self.refresh(key_of(newest))

    def _give_up(self, sign: str) -> NoReturn:
        self._verdict = self._verdict or (
            f"The cluster seems to have been restored from a backup: {sign}. "
            "If this keeps coming, restart its API servers."
        )
        self._restored.set()
        raise RestoredError(self._verdict)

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
            self.store.put(with_shared_parts(without_secret_data(obj)))

    def _absorb(self, obj: Json) -> Json:
        is_gone = is_deleting(obj) and not obj["metadata"].get("finalizers")
        if is_gone and obj["kind"] != "Namespace":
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
        if obj and cached and is_older(obj, cached):
            self._give_up(f"{key} is older than it was")
        if obj is None and cached:
            self._bury(cached)
        if obj:
            metadata = {k: v for k, v in obj["metadata"].items() if k != "managedFields"}
            self._absorb({**obj, "metadata": metadata})
        return obj

    async def write(self, obj: Json) -> Json:
        position = self._positions.get(obj["kind"], 0)
        written = await self._send(self.api.write, obj)
        if not version_of(obj) and _number(written) <= position:
            self._give_up(f"the new {key_of(obj)} has an old version")
        return self._absorb(written)

    async def write_status(self, obj: Json) -> Json:
        self._unanswered.add(key_of(obj))
        written = await self._send(self.api.write_status, obj)
        self._unanswered.discard(key_of(obj))
        self._absorb(written)
        cached = self.store.get(key_of(obj))  # Callers keep the status, which then takes no room.
        return cached if cached == written else written

    async def delete(self, obj: Json) -> None:
        if left := await self._send(self.api.delete, obj):
            self._absorb(left)
        else:
            self._bury(obj)

    async def _send(self, request: Callable[[Json], Awaitable[_T]], obj: Json) -> _T:
        await self.confirm()
        try:
            return await request(obj)
        except StaleError:
            await self.refresh(key_of(obj))
            raise


def _number(obj: Json) -> int:
    return int(version_of(obj))
