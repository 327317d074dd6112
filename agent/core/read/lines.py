"""The line of every field of a declaration, in four bytes each until one is asked for."""

from array import array
from collections.abc import Iterator, Mapping
from typing import Any

from agent.core.read.nodes import Node
from agent.model.declarations import FieldPath
from agent.model.objects import Json


class Lines(Mapping[FieldPath, int]):
    __slots__ = ("_body", "_by_path", "_packed")

    def __init__(self, body: Json, root: Node) -> None:
        self._body = body
        self._packed = array("I")
        self._by_path: dict[FieldPath, int] | None = None
        self._pack(body, root)

    def __getitem__(self, path: FieldPath) -> int:
        return self._unpacked()[path]

    def __iter__(self) -> Iterator[FieldPath]:
        return iter(self._unpacked())

    def __len__(self) -> int:
        return len(self._packed)

    def _pack(self, value: Any, node: Node) -> None:
        for step, inner in _entries(value):
            child = node.child(step) or Node("", node.line)
            self._packed.append(child.line)
            if isinstance(inner, dict | list):
                self._pack(inner, child)

    def _unpacked(self) -> dict[FieldPath, int]:
        if self._by_path is None:
            self._by_path = dict(zip(_paths(self._body, ()), self._packed, strict=False))
        return self._by_path


def _entries(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, list) else ())


def _paths(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    for step, inner in _entries(value):
        yield (*path, step)
        yield from _paths(inner, (*path, step))
