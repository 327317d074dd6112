"""Builds nodes from a parser's events, within the limits and without recursion."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Final

from yaml import (
    AliasEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from agent.core.read import limits
from agent.core.read.nodes import PLAIN, QUOTED, Document, Node, UnreadableError
from agent.core.text.wording import quoted

_STYLES: Final = {
    "!": QUOTED,
    **{f"tag:yaml.org,2002:{name}": QUOTED for name in ("str", "timestamp", "map", "seq")},
    **{f"tag:yaml.org,2002:{name}": PLAIN for name in ("int", "float", "bool", "null", "merge")},
}
# Pasted from web pages, they look like indentation or like nothing.
_INVISIBLE: Final = "\u00a0\u200b\u2007\u202f\u3000\ufeff"


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been seen."""

    node: Node
    anchor: str | None
    key: Node | None = None  # Waiting for its value.
    merged: dict[str, Node] | None = None


class Composer:
    """Serves one file."""

    def __init__(self) -> None:
        self._roots: list[Node] = []
        self._open = [_Open(Node(self._roots, 1), None)]  # The file is a list of documents.
        self._anchors: dict[str, Node] = {}
        self._flaws: list[UnreadableError] = []
        self._alias_bytes = 0

    def documents(self, events: Iterable[Any]) -> Iterator[Document]:
        """Raises UnreadableError when a limit is passed.

        The usual cases are spelt out in the loop, since it runs for every key and value.
        """
        parent, values = self._open[-1], 0
        for event in events:
            kind = type(event)
            if kind is ScalarEvent:
                text, anchor, tag = event.value, event.anchor, event.tag
                size = len(text) if text.isascii() else len(text.encode(errors="replace"))
                style = _STYLES.get(tag, tag) if tag else QUOTED if event.style else PLAIN
                node = Node(text, event.start_mark.line + 1, style, size + 3)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                parent = self._begin(event)
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                node, anchor, parent = parent.node, parent.anchor, self._end()
            elif kind is AliasEvent:
                node, anchor = self._alias(event), None
            else:
                if kind is DocumentEndEvent:
                    yield self._finish_document()
                continue

            if (values := values + 1) > limits.FILE_VALUES:
                raise _too_many_values(node.line)
            if anchor:
                self._anchors[anchor] = node
            parent.node.size += node.size
            entries: Any = parent.node.value
            if key := parent.key:
                name, node.line = key.value, key.line
                if type(name) is str and name.isascii() and name != "<<" and name not in entries:
                    entries[sys.intern(name)] = node
                else:
                    self._set_unusual(parent, key, node)
                parent.key = None
            elif type(entries) is dict:
                parent.key = node
            else:
                entries.append(node)

    def flaw(self, line: int, message: str, suggestion: str) -> None:
        """At the place that the events have reached."""
        path = tuple(
            len(outer.node.value) if outer.key is None else outer.key.text()
            for outer in self._open[1:]
        )
        self._flaws.append(UnreadableError(line, message, suggestion, path))

    def _begin(self, event: Any) -> _Open:
        line, style = event.start_mark.line + 1, _STYLES.get(event.tag, event.tag) or QUOTED
        if len(self._open) > limits.NESTING:
            raise nested_too_deeply(line)
        node = Node({} if type(event) is MappingStartEvent else [], line, style, 2, 1)
        self._open.append(opened := _Open(node, event.anchor))
        return opened

    def _end(self) -> _Open:
        """Returns the one around it."""
        closed = self._open.pop()
        if closed.merged:
            closed.node.value = closed.merged | closed.node.fields
        return self._raise_height_above(closed.node)

    def _alias(self, event: Any) -> Node:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            message = f"the alias {quoted('*' + event.anchor)} has no anchor"
            advice = "define the anchor earlier in this document, or quote text that starts with *"
            raise UnreadableError(line, message, advice)
        node = replace(self._anchors[event.anchor], line=line)
        self._alias_bytes += node.size
        if self._alias_bytes > limits.ALIAS_BYTES:
            message = f"the aliases expand to more than {limits.ALIAS_BYTES // limits.MIB} MiB"
            raise UnreadableError(line, message, "use fewer aliases, or split the file")
        if len(self._open) - 1 + node.height > limits.NESTING:
            raise nested_too_deeply(line)
        self._raise_height_above(node)
        return node

    def _raise_height_above(self, node: Node) -> _Open:
        parent = self._open[-1]
        if node.height >= parent.node.height:
            parent.node.height = node.height + 1
        return parent

    def _finish_document(self) -> Document:
        document = Document(self._roots.pop(), tuple(self._flaws))
        self._anchors.clear()
        self._flaws.clear()
        return document

    def _set_unusual(self, parent: _Open, key: Node, node: Node) -> None:
        name, fields = key.value, parent.node.fields
        if not isinstance(name, str):
            advice = "fill in the template, or quote text that starts with { or ["
            self.flaw(key.line, "a key is not text", advice)
        elif name == "<<" and key.style == PLAIN:
            self._merge(parent, node)
        elif name in fields:
            message = f"the key {quoted(name)} is already set on line {fields[name].line}"
            self.flaw(key.line, message, "remove one, or put `---` between two documents")
        else:
            if name[0] in _INVISIBLE:
                message = f"a key starts with the invisible character U+{ord(name[0]):04X}"
                self.flaw(key.line, message, "indent with ordinary spaces")
            fields[name] = node

    def _merge(self, parent: _Open, node: Node) -> None:
        if parent.merged:
            self.flaw(node.line, "the key `<<` is set twice", "write `<<: [*first, *second]`")
        merged = parent.merged = parent.merged or {}
        for source in node.value if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                self.flaw(node.line, "only a mapping can be merged", "give `<<` a mapping's alias")
            for name, value in source.fields.items():
                merged.setdefault(name, value)


def _too_many_values(line: int) -> UnreadableError:
    message = f"the file holds more than {limits.FILE_VALUES:,} keys and values"
    return UnreadableError(line, message, "split it")


def nested_too_deeply(line: int) -> UnreadableError:
    message = f"the nesting is deeper than {limits.NESTING} levels"
    return UnreadableError(line, message, "flatten the structure")
