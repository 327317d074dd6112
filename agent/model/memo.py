"""Remembering what was derived from an object. That is safe, since none is edited in place."""

from collections.abc import Callable, Collection
from functools import wraps
from itertools import chain, compress, repeat
from operator import is_not
from typing import Final, TypeVar

from agent.model.objects import Json

_T = TypeVar("_T")
_OBJECTS_KEPT: Final = 256


def once_per_object(derive: Callable[[Json], _T]) -> Callable[[Json], _T]:
    """Callers share the result, and so must not edit it."""
    known: dict[int, tuple[Json, _T]] = {}  # It holds each object, so that no other gets its id.

    @wraps(derive)
    def remembered(obj: Json) -> _T:
        entry = known.get(id(obj))
        if entry is None:
            if len(known) >= _OBJECTS_KEPT:
                known.clear()
            entry = known[id(obj)] = (obj, derive(obj))
        return entry[1]

    return remembered


def differences(before: Collection[_T], after: Collection[_T]) -> list[_T]:
    """What only one of the two holds, by identity. What keeps its place costs very little."""
    has_moved = list(map(is_not, before, after))
    old, new = (
        {id(each): each for each in compress(side, chain(has_moved, repeat(True)))}
        for side in (before, after)
    )
    return [each for id_, each in (old | new).items() if id_ not in old or id_ not in new]
