"""Where each field of a declaration stands in its file."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agent.core.read.nodes import Node
from agent.model.declarations import FieldPath
from agent.model.objects import Json


class Lines(Mapping[FieldPath, int]):
    """The line of every field of a declaration, in four bytes each until one is asked for."""

    __slots__ = ("_body", "_by_path", "_packed")

    def __init__(self, body: Json, root: Node) -> None:
        self._body = body
        self._packed = array("I", _lines(body, root, []))
        self._by_path: dict[FieldPath, int] | None = None

    def __getitem__(self, path: FieldPath) -> int:
        return self._unpacked()[path]

    def __iter__(self) -> Iterator[FieldPath]:
        return iter(self._unpacked())

    def __len__(self) -> int:
        return len(self._packed)

    def _unpacked(self) -> dict[FieldPath, int]:
        if self._by_path is None:
            self._by_path = dict(zip(_paths(self._body, ()), self._packed, strict=False))
        return self._by_path


def _lines(value: Any, node: Node, lines: list[int]) -> list[int]:
    """In the order of `_paths`. A field that was filled in has the line of the one around it."""
    for step, inner in _entries(value):
        child = node.child(step) or Node("", node.line)
        lines.append(child.line)
        if not isinstance(inner, str):
            _lines(inner, child, lines)
    return lines


def _paths(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    for step, inner in _entries(value):
        yield (*path, step)
        yield from _paths(inner, (*path, step))


def _entries(value: Any) -> Iterable[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()
