"""A parsed document whose scalars are still text, so that a field's type can settle them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from agent.model.declarations import FieldPath, Problem

# How a scalar was written. Any other style is a YAML tag that has no meaning here.
QUOTED: Final = "quoted"
PLAIN: Final = "plain"
JSON_LITERAL: Final = "json"

NULLS: Final = frozenset({"", "~", "null", "Null", "NULL"})


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int  # In a mapping, the line of its key.
    style: str = QUOTED
    size: int = 2  # About the bytes that it takes as JSON, with aliases expanded.
    height: int = 0  # The levels of nesting within it.

    @property
    def fields(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def is_null(self) -> bool:
        return isinstance(self.value, str) and self.value in NULLS and self.style != QUOTED

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        return self.value[step] if isinstance(self.value, list) and isinstance(step, int) else None

    def items(self, field: str) -> "list[Node]":
        """The list in this field, or an empty one."""
        child = self.fields.get(field)
        return child.value if child and isinstance(child.value, list) else []

    def text(self, *path: str) -> str:
        """The scalar at this path, or "" if there is none."""
        node = self
        for step in path:
            if not (isinstance(node.value, dict) and step in node.value):
                return ""
            node = node.value[step]
        return node.value if isinstance(node.value, str) and not node.is_null else ""

    def line_of(self, path: FieldPath) -> int:
        """The line of this field, or of the nearest enclosing one."""
        child = self.child(path[0]) if path else None
        return child.line_of(path[1:]) if child else self.line


class UnreadableError(Exception):
    """The text does not say one clear thing, so there is no telling what it declares."""

    def __init__(self, line: int, message: str, suggestion: str, path: FieldPath = ()) -> None:
        super().__init__(message)
        self.line = line
        self.message = message
        self.suggestion = suggestion
        self.path = path


class RefusedError(Exception):
    """One of a renderer's files keeps it from working."""

    def __init__(self, file: str, cause: UnreadableError, hints: Sequence[Problem] = ()) -> None:
        super().__init__(cause.message)
        self.file = file
        self.cause = cause
        self.hints = hints


@dataclass(frozen=True, slots=True)
class Document:
    root: Node
    flaws: tuple[UnreadableError, ...]  # They matter only in a Kubernetes document.
