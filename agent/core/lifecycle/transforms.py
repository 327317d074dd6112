"""From a broker's credentials to the entries of a Secret."""

import base64
import re
from collections.abc import Callable
from typing import Any

import jsonpath

from agent.core import go_json
from agent.model.objects import Json

_EXPRESSION = re.compile(r"""\{((?:"(?:\\.|[^"\\])*"|'[^']*'|[^{}"'])*)\}""")
_FIELD_WITH_DOTS = re.compile(r"\.((?:[\w-]*\\\.)+[\w-]*)")


def entries(
    credentials: Json, transforms: tuple[Json, ...], read_secret: Callable[[str], dict[str, bytes]]
) -> dict[str, bytes]:
    """Raises ValueError, with no credential in it, if a transform cannot be applied."""
    values: Json = dict(credentials)
    for transform in transforms:
        if add := transform.get("addKey"):
            values[add["key"]] = _added_value(add, values)
        elif rename := transform.get("renameKey"):
            if rename["from"] in values:
                values[rename["to"]] = values.pop(rename["from"])
        elif source := transform.get("addKeysFrom"):
            values |= read_secret(source["secretRef"]["name"])
        elif remove := transform.get("removeKey"):
            values.pop(remove["key"], None)
    return _under_legal_names({name: _as_bytes(value) for name, value in values.items()})


def _added_value(add: Json, values: Json) -> str | bytes:
    if template := add.get("jsonPathExpression"):
        return _EXPRESSION.sub(lambda match: _evaluate(match[1].strip(), values), template)
    if add.get("stringValue") is not None:
        return str(add["stringValue"])
    return base64.b64decode(add.get("value") or "")


def _evaluate(expression: str, values: Json) -> str:
    """One `{…}` of a template in kubectl's style."""
    if expression[:1] in "\"'" and len(expression) > 1:
        return expression[1:-1].replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')
    path = _FIELD_WITH_DOTS.sub(lambda match: "['" + match[1].replace("\\", "") + "']", expression)
    try:
        found = jsonpath.findall("$" + path.removeprefix("$").removesuffix("."), values)
    except jsonpath.JSONPathError:
        raise ValueError(f"`{{{expression}}}` is not a JSONPath that brokersync reads") from None
    if not found:
        raise ValueError(f"`{{{expression}}}` matches nothing in the credentials")
    return " ".join(_as_bytes(each).decode(errors="replace") for each in found)


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else go_json.encode(value)).encode(errors="replace")


def _under_legal_names(values: dict[str, bytes]) -> dict[str, bytes]:
    """A name that a Secret cannot hold gets `_` for each bad character, and loses no value."""
    legal: dict[str, bytes] = {}
    for name in sorted(values):
        renamed = re.sub(r"[^-._a-zA-Z0-9]|^\.(?=\.|$)", "_", name)[:253] or "_"
        while renamed != name and (renamed in values or renamed in legal):
            renamed += "_"
        legal[renamed] = values[name]
    return legal
