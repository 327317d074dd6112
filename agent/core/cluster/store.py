"""An indexed set of objects in memory, and the read-only view that decisions get of it."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias

from agent.core.cluster.indexes import Term, terms_of
from agent.core.cluster.keys_by_term import KeysByTerm
from agent.model.objects import Json, Key, key_of

# Called with the key, the object before and after, and every term that either is found under.
Listener: TypeAlias = Callable[[Key, Json | None, Json | None, set[Term]], None]


class View(Protocol):
    def get(self, key: Key) -> Json | None: ...

    def find(self, term: Term) -> list[Json]: ...


class Store:
    def __init__(self, objects: Iterable[Json] = ()) -> None:
        self.listeners: list[Listener] = []
        self._objects: dict[Key, Json] = {}
        self._keys = KeysByTerm()  # Ordered, so that runs are repeatable.
        for obj in objects:
            self.put(obj)

    def get(self, key: Key) -> Json | None:
        return self._objects.get(key)

    def find(self, term: Term) -> list[Json]:
        return list(map(self._objects.__getitem__, self._keys.get(term)))

    def put(self, obj: Json) -> None:
        self._change(key_of(obj), obj)

    def remove(self, key: Key) -> None:
        if key in self._objects:
            self._change(key, None)

    def copy(self) -> "Store":
        """A copy without listeners. Objects are never edited in place, so they are shared."""
        copy = Store()
        copy._objects = dict(self._objects)
        copy._keys = self._keys.copy()
        return copy

    def _change(self, key: Key, after: Json | None) -> None:
        before = self._objects.get(key)
        old = terms_of(before) if before else set()
        new = terms_of(after) if after else set()
        for term in old - new:
            self._keys.remove(term, key)
        for term in new - old:
            self._keys.add(term, key)
        if after:
            self._objects[key] = after
        else:
            del self._objects[key]
        for listener in self.listeners:
            listener(key, before, after, old | new)


class RecordingView:
    """Notes what a decision reads, so that it can be made again when any of that changes."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.reads: set[Term] = set()

    def get(self, key: Key) -> Json | None:
        self.reads.add(key)
        return self._view.get(key)

    def find(self, term: Term) -> list[Json]:
        self.reads.add(term)
        return self._view.find(term)
