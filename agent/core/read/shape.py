"""Checks a declaration against its kind's JSON Schema."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, Final

from jsonschema import Draft202012Validator, ValidationError, validators

from agent.core.read.findings import Fault
from agent.core.schema.violations import describe
from agent.core.text.wording import quoted
from agent.model.objects import Json

# The keywords that refuse something which reading the values has not already refused.
_CHECKED: Final = frozenset(
    {"type", "enum", "required", "pattern", "minLength", "maxLength", "minimum", "maximum"}
    | {"patternErrorMessage"}
)


class Shape:
    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self.root = Field(schema)
        self._validator = _Validator(_essentials(schema))

    def faults(self, body: Json) -> Iterator[Fault]:
        for error in self._validator.iter_errors(body):
            if error.validator == "pattern":
                message = f"{quoted(str(error.instance))} is not valid here"
                yield Fault(tuple(error.absolute_path), message, f"it {error.message}")
            else:
                yield from (Fault(*violation) for violation in describe(error))


class Field:
    """One place in a schema. It asks jsonschema about the value there, not about those within.

    That lets it remember verdicts. Left to descend by itself, jsonschema builds a validator for
    each value that it meets, so it does that only to word what a field has not accepted.
    """

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self.is_read = not schema.get("readOnly")
        inner = schema.get("properties", {}) if self.is_read else {}
        self.fields = {name: Field(each) for name, each in inner.items()}
        self.others, self.items = (
            Field(schema[keyword]) if isinstance(schema.get(keyword), dict) else None
            for keyword in ("additionalProperties", "items")
        )
        self._required = frozenset(schema.get("required", ()))
        self._check = _check_of(json.dumps(_own_rules(schema)))
        is_text = self.is_read and "string" in schema["type"] and "contentEncoding" not in schema
        self.accepted_text = self._check.accepted_text if is_text else None

    def accepts(self, value: Any) -> bool:
        if isinstance(value, dict):
            return self._check.accepts_names(self._required.intersection(value))
        return self._check.accepts(value)


class _Check:
    def __init__(self, rules: Json) -> None:
        self.accepts: Callable[[Any], bool] = _Validator(rules).is_valid
        # Of a mapping, the checked keywords ask only which of the required names it has.
        self.accepts_names = cache(lambda names: self.accepts(dict.fromkeys(names)))
        # Empty if it is refused. Equal texts become one object, which saves memory too.
        self.accepted_text = lru_cache(256)(lambda text: text if self.accepts(text) else "")


@cache
def _check_of(rules: str) -> _Check:
    """Fields with equal rules, such as all names, share their verdicts."""
    return _Check(json.loads(rules))


def _own_rules(schema: Json) -> Json:
    return {keyword: value for keyword, value in schema.items() if keyword in _CHECKED}


def _essentials(schema: Json) -> Json:
    """jsonschema spends time on every keyword, even on a description."""
    result = _own_rules(schema)
    if fields := schema.get("properties"):
        result["properties"] = {
            name: _essentials(field)
            for name, field in fields.items()
            if not field.get("readOnly") and "const" not in field
        }
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = _essentials(schema[keyword])
    return result


def _whole_pattern(_: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    # A pattern with no message is for the API server, and has a rule of its own here.
    demand = schema.get("patternErrorMessage")
    # Python's `$` lets a final line break through, and the API server's does not.
    if demand and isinstance(value, str) and not re.fullmatch(pattern, value):
        yield ValidationError(demand)


_Validator: Final = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"pattern": _whole_pattern}
)
