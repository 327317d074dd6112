"""Proves that a source has too many declarations, in a fraction of the time that reading takes.

It can only count too few. What it misses, such as the items of a List, is counted as it is read.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final

import yaml

from agent.core.read import limits
from agent.core.read.nodes import NULLS, UnreadableError
from agent.core.read.text import decode
from agent.model.declarations import SourceFile

_SHORTEST_BYTES: Final = len("apiVersion: a\nkind: A\nmetadata: {name: a}")
_SAMPLE_FILES: Final = 50
_SUSPECT_SHARE: Final = 0.8  # Of the limit.
_DOCUMENT_START: Final = re.compile(r"\n(?=---\s)")  # No scalar can span such a line.
_IDENTITY: Final = frozenset({("apiVersion",), ("kind",), ("metadata", "name")})


class EarlyCount:
    """Counts a file once for as long as it stays the same."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[str, int]] = {}  # By name, with the digest.

    def file_past_the_limit(self, files: Mapping[str, SourceFile]) -> str | None:
        """None proves nothing."""
        self._counts = {name: each for name, each in self._counts.items() if name in files}
        total = 0
        for name in sorted(files) if self._seem_too_many(files) else ():
            total += self._count(name, files[name])
            if total > limits.DECLARATIONS:
                return name
        return None

    def _seem_too_many(self, files: Mapping[str, SourceFile]) -> bool:
        """An estimate, which decides only whether they are worth counting."""
        size = sum(file.size for file in files.values())
        if size <= limits.DECLARATIONS * _SHORTEST_BYTES:
            return False
        sample = list(files.items())[:: len(files) // _SAMPLE_FILES + 1]
        found = sum(self._count(name, file) for name, file in sample)
        sampled_size = sum(file.size for _, file in sample)
        return found * size > _SUSPECT_SHARE * limits.DECLARATIONS * sampled_size

    def _count(self, name: str, file: SourceFile) -> int:
        digest, count = self._counts.get(name, ("", 0))
        if digest != file.digest:
            # A pipe tells no size, and can be read only once.
            count = certain_declarations(file.load()) if file.size else 0
            self._counts[name] = file.digest, count
        return count


def certain_declarations(data: bytes) -> int:
    """The documents that state an `apiVersion`, a `kind` and a name. Their rest is not parsed."""
    try:
        text = decode(data)
    except UnreadableError:
        return 0
    return sum(map(_is_a_declaration, _DOCUMENT_START.split(text)))


def _is_a_declaration(document: str) -> bool:
    stated = {}
    with suppress(yaml.YAMLError, UnicodeDecodeError):
        for path, value in _leading_fields(document):
            if path in _IDENTITY:
                stated[path] = value
                if len(stated) == len(_IDENTITY):
                    kind = stated["kind",]  # It may be encrypted, or that of an empty List.
                    is_one_object = kind.isalnum() and not kind.endswith("List")
                    return is_one_object and NULLS.isdisjoint(stated.values())
    return False


def _leading_fields(document: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """The scalars by their paths, for as long as there is nothing but mappings and scalars."""
    outer: list[tuple[str, ...]] = []
    path: tuple[str, ...] | None = ()  # Of the next value. None if a key comes next.
    for event in iter(yaml.CBaseLoader(document).get_event, None):
        kind = type(event)
        if isinstance(event, yaml.ScalarEvent):
            if path is None:
                path = (*outer[-1], event.value)
            else:
                yield path, event.value
                path = None
        elif kind is yaml.MappingStartEvent and path is not None and len(outer) < limits.NESTING:
            outer.append(path)
            path = None
        elif kind is yaml.MappingEndEvent:
            outer.pop()
        elif kind is not yaml.StreamStartEvent and kind is not yaml.DocumentStartEvent:
            return
