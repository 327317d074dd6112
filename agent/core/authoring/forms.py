"""A form for a plan's parameters: its fields, and the values that typed text stands for.

It only converts. Whether a value is allowed is for the plan's schema and the policies to say.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Final

from agent.core.read import limits
from agent.core.read.findings import Fault
from agent.core.read.nodes import UnreadableError
from agent.core.read.syntax import parse_yaml
from agent.core.read.values import as_written
from agent.core.text.digests import digest
from agent.model.declarations import FieldPath, Severity
from agent.model.objects import Json

_DEEPEST: Final = 5  # A schema may refer to itself.
_NUMBER: Final = re.compile(r"[-+]?([0-9]{1,300}|[0-9]{0,300}\.[0-9]+)([eE][-+]?[0-9]+)?")
_BLANK: Final = object()  # None is a value: YAML's null.


class Control(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    CHOICE = "choice"
    GROUP = "group"
    LIST = "list"
    YAML = "yaml"  # For what no other can express.


@dataclass
class Field:
    id: str  # Safe in any page, and the same after the schema has gained a property.
    name: str
    control: Control
    outline: Json
    is_required: bool = False
    text: str = ""
    value: Any = _BLANK
    parts: list["Field"] = field(default_factory=list)  # A list's last one is blank.
    problems: list[str] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        return self.value is _BLANK

    @property
    def is_untouched(self) -> bool:
        return not any(each.text for each in self.walk())

    @property
    def choices(self) -> dict[str, Any]:
        """By the text that stands for each."""
        return {json.dumps(each): each for each in self.outline.get("enum", (True, False))}

    @property
    def parts_in_order(self) -> list["Field"]:
        """A catalog's own order is lost in the cluster, so at least what is required leads."""
        return sorted(self.parts, key=lambda part: not part.is_required)

    def walk(self) -> Iterator["Field"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def at(self, path: FieldPath) -> "Field":
        """The innermost field that the value at this path came from, or is missing from."""
        if self.control is Control.LIST:
            parts: dict[Any, Field] = dict(enumerate(p for p in self.parts if not p.is_blank))
        else:
            parts = {part.name: part for part in self.parts}
        return parts[path[0]].at(path[1:]) if path and path[0] in parts else self


def group_of(outline: Json, typed: Mapping[str, str], place: str) -> Field:
    """The fields of one object, filled with what was typed under their IDs."""
    return _field({"properties": {}} | outline, typed, (place,), True, Control.GROUP)


def yaml_field(typed: Mapping[str, str], id_: str, name: str) -> Field:
    made = Field(id_, name, Control.YAML, {}, text=typed.get(id_, ""))
    _convert(made)
    return made


def _control_for(outline: Json, depth: int) -> Control:
    stated = outline.get("type", "object" if "properties" in outline else "")
    types = [each for each in (stated if isinstance(stated, list) else [stated]) if each != "null"]
    match types:
        case _ if "enum" in outline or types == ["boolean"]:
            return Control.CHOICE
        case ["string"]:
            return Control.TEXT
        case ["integer"] | ["number"]:
            return Control.NUMBER
        case ["object"] if outline.get("properties") and depth < _DEEPEST:
            return Control.GROUP
        case ["array"] if depth < _DEEPEST and "items" in outline:
            is_plain = _control_for(outline["items"], depth + 1) is not Control.YAML
            return Control.LIST if is_plain else Control.YAML
        case _:
            return Control.YAML


def _field(
    outline: Json,
    typed: Mapping[str, str],
    place: FieldPath,
    is_required: bool,
    control: Control | None = None,
) -> Field:
    control = control or _control_for(outline, len(place))
    made = Field(f"f{digest(place)}", str(place[-1]), control, outline, is_required)
    if control is Control.GROUP:
        required = outline.get("required", ())
        properties = {name: {} for name in required} | outline["properties"]
        made.parts = [
            _field(each, typed, (*place, name), name in required)
            for name, each in properties.items()
        ]
        if len(place) == 1 or not all(part.is_blank for part in made.parts):
            made.value = _members(made)
    elif control is Control.LIST:
        made.parts = _rows(outline["items"], typed, place)
        made.value = [row.value for row in made.parts if not row.is_blank] or _BLANK
    else:
        made.text = typed.get(made.id, "")
        _convert(made)
    return made


def _members(group: Field) -> Json:
    return {
        part.name: value for part in group.parts if (value := _value_or_least(part)) is not _BLANK
    }


def _value_or_least(part: Field) -> Any:
    """What is required and left alone takes its default. A group then shows what it lacks."""
    if not (part.is_blank and part.is_required and part.is_untouched):
        return part.value
    if "default" in part.outline:
        return part.outline["default"]
    if part.control is Control.GROUP:
        return _members(part)
    return [] if part.control is Control.LIST else _BLANK


def _rows(outline: Json, typed: Mapping[str, str], place: FieldPath) -> list[Field]:
    """Those that the form had, and a further one if the last has been used."""
    rows: list[Field] = []
    while True:
        row = _field(outline, typed, (*place, len(rows)), False)
        if any(each.id in typed for each in row.walk()):
            rows.append(row)
        else:
            return rows if rows and rows[-1].is_untouched else [*rows, row]


def _convert(made: Field) -> None:
    text = made.text if made.control is Control.TEXT else made.text.strip()
    if not text:
        return
    try:
        match made.control:
            case Control.TEXT:
                made.value = text
            case Control.NUMBER:
                made.value = _number(text)
            case Control.CHOICE if text in made.choices:
                made.value = made.choices[text]
            case Control.CHOICE:
                raise ValueError("this is no longer offered; choose another value")
            case _:
                made.value = _from_yaml(made.text)
    except ValueError as error:
        made.problems.append(str(error))


def _number(text: str) -> int | float:
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        raise ValueError("this is not a number; write one such as 12 or 0.5")
    if text.lstrip("+-").isdecimal():
        return int(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _from_yaml(text: str) -> Any:
    """As the same text is read in a repository."""
    try:
        documents = list(parse_yaml(text.encode(errors="replace")))
    except UnreadableError as error:
        raise ValueError(f"line {error.line}: {error.message}") from error
    if len(documents) > 1:
        raise ValueError("this is more than one document; remove the `---`")
    for document in documents:
        if document.root.size > limits.DECLARATION_BYTES:
            raise ValueError("this is larger than a declaration may be; shorten it")
        faults = [Fault(each.path, each.message, each.suggestion) for each in document.flaws]
        value = as_written(document.root, (), faults)
        if errors := [each for each in faults if each.severity is Severity.ERROR]:
            raise ValueError(f"{errors[0].message}; {errors[0].suggestion}")
        return value
    return _BLANK
