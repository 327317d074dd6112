"""An inverted index: the keys under each term, in the order of their arrival."""

from collections.abc import Collection
from typing import Final

from agent.core.cluster.indexes import Term
from agent.model.objects import Key

_FEW: Final = 8


class KeysByTerm:
    """Most terms have one key. A tuple holds that in a quarter of the room of a dict."""

    def __init__(self) -> None:
        self._keys: dict[Term, tuple[Key, ...] | dict[Key, None]] = {}
        self._unshared: dict[Term, dict[Key, None]] = {}  # Any other dict may also be a copy's.

    def get(self, term: Term) -> Collection[Key]:
        return self._keys.get(term, ())

    def add(self, term: Term, key: Key) -> None:
        """The key must not be under the term yet."""
        keys = self.get(term)
        if isinstance(keys, tuple) and len(keys) < _FEW:
            self._keys[term] = (*keys, key)
        else:
            self._to_edit(term)[key] = None

    def remove(self, term: Term, key: Key) -> None:
        keys = self._keys[term]
        if isinstance(keys, tuple):
            self._keys[term] = tuple(each for each in keys if each != key)
        else:
            del self._to_edit(term)[key]
        if not self._keys[term]:
            del self._keys[term]
            self._unshared.pop(term, None)

    def copy(self) -> "KeysByTerm":
        copy = KeysByTerm()
        copy._keys = dict(self._keys)
        self._unshared.clear()
        return copy

    def _to_edit(self, term: Term) -> dict[Key, None]:
        if term not in self._unshared:
            self._keys[term] = self._unshared[term] = dict.fromkeys(self._keys[term])
        return self._unshared[term]
