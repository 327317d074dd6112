"""Objects of one kind are mostly alike, so holding what they have in common once halves memory."""

from collections.abc import Hashable
from typing import Any, Final

from agent.model.objects import Json

_PARTS_KEPT: Final = 8192
_DEEPEST: Final = 8  # Parameters can be nested more deeply than Python can recurse.
_CONTAINERS: Final = (dict, list)

# Texts by themselves, and containers by the identities of what they hold. So true is never 1.
_recent: Final[dict[Hashable, Any]] = {}


def with_shared_parts(obj: Json) -> Json:
    """An equal object, made of the parts of recent ones. Those are kept, so it takes no secrets."""
    if len(_recent) > _PARTS_KEPT:
        _recent.clear()
    return dict(_shared(obj, _DEEPEST))


def _shared(container: Json | list[Any], depth: int) -> Any:
    known = _recent.setdefault
    parts = [
        known(each, each)
        if type(each) is str
        else _shared(each, depth - 1)
        if depth and type(each) in _CONTAINERS
        else each
        for each in (container.values() if isinstance(container, dict) else container)
    ]
    if isinstance(container, list):
        return known((list, *map(id, parts)), parts)
    names = map(known, container, container)
    return known((*container, *map(id, parts)), dict(zip(names, parts, strict=True)))
