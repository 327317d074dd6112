"""Turns nodes into JSON values, with the schema as a guide to each field's type."""

from collections.abc import Iterator
from typing import Any, Final

from agent.core.read.findings import Fault
from agent.core.read.nodes import JSON_LITERAL, NULLS, PLAIN, QUOTED, Node
from agent.core.read.scalars import OLD_BOOLEANS, meaning_of
from agent.core.read.shape import Field
from agent.core.text.wording import choose_from, closest, did_you_mean, quoted
from agent.model import names
from agent.model.declarations import FieldPath, field_name
from agent.model.objects import Json

_MOST_ADVISED: Final = 100  # Looking for a likely name is slow.
_UNTAGGED: Final = frozenset({QUOTED, PLAIN, JSON_LITERAL})
_LONGEST_REMEMBERED: Final = 256


def as_written(node: Node, path: FieldPath, faults: list[Fault]) -> Any:
    """The value of a node that no schema describes. Nothing is left out."""
    _check_tag(node, path, faults)
    value = node.value
    if isinstance(value, dict):
        return {key: as_written(child, (*path, key), faults) for key, child in value.items()}
    if isinstance(value, list):
        return [as_written(child, (*path, at), faults) for at, child in enumerate(value)]
    if node.style == QUOTED:
        return value
    if node.is_null:
        return None
    meaning = meaning_of(value, in_json=node.style == JSON_LITERAL)
    if meaning.doubt:
        faults.append(Fault(path, meaning.message, meaning.suggestion, meaning.doubt))
    return meaning.value


class Values:
    """Reads one declaration, leaving out what is unset, unknown or the server's to write."""

    def __init__(self, root: Node, field: Field) -> None:
        self.faults: list[Fault] = []
        self.are_accepted = True  # Each by its field, so that the schema has nothing to add.
        self._schema = field.schema
        self.body: Json = self._kept(self._read(root, field, ()), field)

    def _kept(self, value: Any, field: Field) -> Any:
        self.are_accepted = self.are_accepted and field.accepts(value)
        return value

    def _read(self, node: Node, field: Field, path: FieldPath) -> Any:
        value, schema = node.value, field.schema
        wanted = schema["type"]
        if isinstance(value, dict):
            if wanted == "object" and schema.get("additionalProperties") is not True:
                _check_tag(node, path, self.faults)
                return self._mapping(value, field, path)
        elif isinstance(value, list):
            if items := field.items:
                read = (self._read(item, items, (*path, at)) for at, item in enumerate(value))
                return [self._kept(item, items) for item in read]
        elif node.is_null:
            return None
        elif "string" in wanted:
            _check_tag(node, path, self.faults)
            return "".join(value.split()) if "contentEncoding" in schema else value
        elif wanted == "boolean" and node.style == PLAIN and value in OLD_BOOLEANS:
            return OLD_BOOLEANS[value]
        return as_written(node, path, self.faults)

    def _mapping(self, nodes: dict[str, Node], outer: Field, path: FieldPath) -> Json:
        known = outer.fields
        result = {}
        for key, node in nodes.items():
            field = known.get(key) or outer.others
            if not field:
                advice = self._advice(key, outer.schema, path)
                self.faults.append(Fault((*path, key), f"unknown field {quoted(key)}", advice))
            elif field.accepted_text and (text := field.accepted_text(_ordinary_text(node))):
                result[key] = text
            elif field.is_read:
                value = self._read(node, field, (*path, key))
                if not known and value is None and key.startswith(names.PREFIX):
                    value = ""  # A policy that was left blank is a mistake, not the default.
                if value or (_is_set(value, field.schema) if known else value is not None):
                    result[key] = self._kept(value, field)
        return result

    def _advice(self, key: str, schema: Json, path: FieldPath) -> str:
        if len(self.faults) > _MOST_ADVISED:
            return "remove it"
        siblings = [name for name, _ in _writable(schema)]
        if closest(key, siblings, likeness=0.85):
            return did_you_mean(key, siblings)
        if key.startswith(names.PREFIX):
            return "indent it under `metadata.annotations`"
        if key == "namespace" and path[-1:] == ("secretRef",):
            return "remove it: the Secret must be in this object's own namespace"
        homes = [home for home in _places(self._schema, ()) if home[-1] == key]
        if homes:
            return f"check the indentation: did you mean `{field_name(min(homes, key=len))}`?"
        if path in ((), ("spec",)) and ("spec", "parameters") in _places(self._schema, ()):
            return did_you_mean(key, siblings) or "indent it under `spec.parameters`, or remove it"
        return choose_from(key, siblings)


def _ordinary_text(node: Node) -> str:
    """Empty unless it is short, and can stand in a declaration just as it was written."""
    text = node.value
    if isinstance(text, str) and len(text) <= _LONGEST_REMEMBERED and text not in NULLS:
        return text if node.style in _UNTAGGED else ""
    return ""


def _is_set(empty: Any, schema: Json) -> bool:
    """Exports spell out fields that are not set as "", 0, false or {}."""
    if schema.get("x-empty-counts"):
        return empty is not None
    if isinstance(empty, int | float):
        return schema["type"] not in ("integer", "boolean")
    return empty == "" and "null" in schema["type"]


def _check_tag(node: Node, path: FieldPath, faults: list[Fault]) -> None:
    if node.style not in _UNTAGGED:
        tag = node.style.replace("tag:yaml.org,2002:", "!!")
        advice = "remove it, or quote text that starts with !"
        faults.append(Fault(path, f"the YAML tag {quoted(tag)} has no meaning here", advice))


def _writable(schema: Json) -> Iterator[tuple[str, Json]]:
    fields = schema.get("properties", {})
    return ((name, field) for name, field in fields.items() if not field.get("readOnly"))


def _places(schema: Json, path: FieldPath) -> Iterator[FieldPath]:
    for name, field in _writable(schema):
        yield (*path, name)
        yield from _places(field, (*path, name))
