"""Whole objects that decisions have asked for, chiefly Secrets, whose data no watch brings."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Final

from agent.kube.cache import Cache
from agent.model import kinds
from agent.model.objects import Json, Key, version_of

_SECRETS_KEPT: Final = 128


class RecentSecrets(OrderedDict[Key, Json]):
    """So that a broker's credentials are not read again for every call."""

    def keep(self, key: Key, secret: Json) -> None:
        self[key] = secret
        self.move_to_end(key)
        if len(self) > _SECRETS_KEPT:
            self.popitem(last=False)


class Reads(Mapping[Key, Json | None]):
    """What one run of the driver has read. An entry lapses when the watch shows another version."""

    def __init__(self, cache: Cache, recent: RecentSecrets) -> None:
        self._cache = cache
        self._recent = recent
        self._own: dict[Key, Json | None] = {}

    async def fetch(self, key: Key) -> None:
        self.note(key, await self._cache.refresh(key))

    def note(self, key: Key, obj: Json | None) -> None:
        self._own[key] = obj
        if obj and key.kind == kinds.SECRET.name:
            self._recent.keep(key, obj)

    def forget(self) -> None:
        self._own.clear()

    def __getitem__(self, key: Key) -> Json | None:
        if key.kind == kinds.CRD.name:  # Not watched.
            return self._own[key]
        cached = self._cache.store.get(key)
        current = cached and version_of(cached)
        if key in self._own and ((obj := self._own[key]) and version_of(obj)) == current:
            return obj
        if key in self._recent and version_of(self._recent[key]) == current:
            self._recent.move_to_end(key)
            return self._recent[key]
        raise KeyError(key)

    def __iter__(self) -> Iterator[Key]:
        return (key for key in self._own if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
