"""An indexed set of objects in memory, and the read-only view that decisions get of it."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias

from agent.core.cluster.indexes import Term, terms_of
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
        self._keys: dict[Term, dict[Key, None]] = {}  # Ordered, so that runs are repeatable.
        self._unshared: set[Term] = set()  # The keys under any other term may also be a copy's.
        for obj in objects:
            self.put(obj)

    def get(self, key: Key) -> Json | None:
        return self._objects.get(key)

    def find(self, term: Term) -> list[Json]:
        return list(map(self._objects.__getitem__, self._keys.get(term, ())))

    def put(self, obj: Json) -> None:
        self._change(key_of(obj), obj)

    def remove(self, key: Key) -> None:
        if key in self._objects:
            self._change(key, None)

    def copy(self) -> "Store":
        """A copy without listeners. Objects are never edited in place, so they are shared."""
        copy = Store()
        copy._objects = dict(self._objects)
        copy._keys = dict(self._keys)
        self._unshared.clear()
        return copy

    def _change(self, key: Key, after: Json | None) -> None:
        before = self._objects.get(key)
        old = terms_of(before) if before else set()
        new = terms_of(after) if after else set()
        for term in old - new:
            del self._keys_to_edit(term)[key]
            if not self._keys[term]:
                del self._keys[term]
                self._unshared.remove(term)
        for term in new - old:
            self._keys_to_edit(term)[key] = None
        if after:
            self._objects[key] = after
        else:
            del self._objects[key]
        for listener in self.listeners:
            listener(key, before, after, old | new)

    def _keys_to_edit(self, term: Term) -> dict[Key, None]:
        if term not in self._unshared:
            self._unshared.add(term)
            self._keys[term] = dict(self._keys.get(term, {}))
        return self._keys[term]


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
