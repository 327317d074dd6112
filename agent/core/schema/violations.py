"""Puts jsonschema's errors into words. Its own messages repeat whole values, secret or not."""

import json
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from jsonschema import ValidationError

from agent.core.text.wording import choose_from, quoted
from agent.model.declarations import FieldPath


class Violation(NamedTuple):
    path: FieldPath
    message: str
    suggestion: str = ""


_TYPES: Final = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "a mapping",
    "array": "a list",
    "null": "null",
}
_BOUNDS: Final = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} keys",
    "maxProperties": "must have at most {} keys",
    "pattern": "must match the pattern {}",
    "const": "must be {}",
    "uniqueItems": "must not repeat an item",
    "anyOf": "must fit one of the forms that the schema allows",
    "oneOf": "must fit exactly one of the forms that the schema allows",
    "not": "must not have a form that the schema rules out",
}


def describe(error: ValidationError, *, secret: bool = False) -> Iterator[Violation]:
    """With `secret`, nothing is said that depends on the value, beyond the rule that it breaks."""
    path = tuple(error.absolute_path)
    keyword = str(error.validator)
    rule: Any = error.validator_value
    value: Any = error.instance
    schema = error.schema if isinstance(error.schema, dict) else {}
    subject = "the value from the Secret" if secret else _shown(value)
    if keyword == "required":
        for name in rule:
            if name not in value:
                yield Violation((*path, name), f"{quoted(name)} is required", "add it")
    elif keyword == "type":
        types = rule if isinstance(rule, list) else [rule]
        wanted = " or ".join(_TYPES[name] for name in types)
        advice = "" if secret else _conversion(value, types)
        yield Violation(path, f"expected {wanted}, not {subject}", advice or f"write {wanted}")
    elif keyword == "enum" and not rule:
        yield Violation(path, f"{subject} is not allowed here", "remove it")
    elif keyword == "enum":
        choices = [_text(choice) for choice in rule if choice != ""]
        advice = choose_from("" if secret else _text(value), choices)
        if not secret and _text(value) in choices:
            advice = "remove the quotes" if isinstance(value, str) else "put it in quotes"
        yield Violation(path, f"{subject} is not an allowed value", advice)
    elif keyword in _BOUNDS:
        exclusive = f"exclusive{keyword.title()}"  # In draft 4, a flag beside the bound.
        bound = _BOUNDS[exclusive if schema.get(exclusive) is True else keyword]
        demand = bound.format(rule if type(rule) in (int, float) else quoted(_text(rule), 200))
        yield Violation(path, f"{subject} {demand}", f"change it to meet `{keyword}`")
    else:
        yield Violation(path, f"{subject} breaks the schema's `{keyword}`", "see the plan's schema")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "this mapping" if isinstance(value, dict) else "this list"
    return quoted(_text(value))


def _conversion(value: Any, types: list[str]) -> str:
    if "string" in types and isinstance(value, dict):
        return "fill in the placeholder, or quote text that starts with {"
    if "string" in types and isinstance(value, int | float):
        return "put it in quotes"
    if "array" in types and value is not None:
        return "start each item with `- `"
    if isinstance(value, str):
        is_number = value.lstrip("-").replace(".", "", 1).isdecimal()
        if is_number and {"integer", "number"} & set(types):
            return "remove the quotes"
        if value in ("true", "false") and "boolean" in types:
            return "remove the quotes"
    return ""
