"""Reads and checks one document of a declarable kind."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from agent.core.read import limits
from agent.core.read.findings import Fault
from agent.core.read.metadata import drop_what_tools_wrote, metadata_faults
from agent.core.read.nodes import Node
from agent.core.read.recognition import buried_declaration, names_a_class
from agent.core.read.rules import spec_faults
from agent.core.read.shape import Shape
from agent.core.read.values import Values
from agent.core.text.wording import closest
from agent.model.declarations import FieldPath, Severity
from agent.model.kinds import INSTANCE, Kind
from agent.model.objects import Json, Key

_METADATA_FIELDS: Final = ("metadata", "name", "namespace", "labels", "annotations")


class Verdict(NamedTuple):
    key: Key
    body: Json | None  # None if it is invalid.
    faults: list[Fault]
    is_certain: bool = True  # The key is the one that the author meant, and hides no other.


def judge(node: Node, kind: Kind, shape: Shape, default_namespace: str) -> Verdict:
    namespace = node.text("metadata", "namespace") or default_namespace
    key = Key(kind.name, namespace if kind.namespaced else "", node.text("metadata", "name"))
    if node.size > limits.DECLARATION_BYTES:
        message = f"the declaration is larger than {limits.DECLARATION_BYTES // limits.MIB} MiB"
        return Verdict(key, None, [Fault((), message, "make it smaller")], is_certain=False)

    values = Values(node, shape.root)
    body = values.body
    if isinstance(metadata := body.get("metadata"), dict):
        drop_what_tools_wrote(metadata)
        if kind.namespaced:
            metadata.setdefault("namespace", namespace)
        else:
            metadata.pop("namespace", None)  # As kubectl does; kustomize adds one.
    misshapen = [] if values.are_accepted else list(shape.faults(body))
    sound = _without_wrong_types(body, shape.schema) if misshapen else body
    faults = [*values.faults, *misshapen, *_broken_rules(kind, sound, key)]
    errors = [fault for fault in faults if fault.severity is Severity.ERROR]
    if not errors:
        return Verdict(key, body, faults)
    is_in_doubt = (
        any(_touches_identity(error.path) for error in errors)
        or (kind is not INSTANCE and names_a_class(node))
        or buried_declaration(node) is not None
    )
    return Verdict(key, None, faults, is_certain=not is_in_doubt)


def _broken_rules(kind: Kind, body: Json, key: Key) -> Iterator[Fault]:
    if "metadata" in body:
        yield from metadata_faults(kind, body)
    if "spec" in body:
        yield from spec_faults(kind, body["spec"], key.namespace)


def _without_wrong_types(value: Any, schema: Json) -> Any:
    """What the rules can still be run on, so that one run reports everything."""
    if schema["type"] == "object" and isinstance(value, dict):
        other = schema.get("additionalProperties")
        if other is True:
            return value
        fields = schema.get("properties", {})
        kept = {k: _without_wrong_types(v, fields.get(k, other)) for k, v in value.items()}
        return {key: inner for key, inner in kept.items() if inner is not None}
    if schema["type"] == "array" and isinstance(value, list):
        items = [_without_wrong_types(item, schema["items"]) for item in value]
        return None if None in items else items
    if "string" in schema["type"]:
        return value if isinstance(value, str) else None
    return value if schema["type"] in ("boolean", "integer") else None


def _touches_identity(path: FieldPath) -> bool:
    match path:
        case ("metadata", "labels" | "annotations", key):
            return key in ("name", "namespace")
        case ("metadata", *_):
            return True
        case (str(field),) | ("spec", str(field)):
            return bool(closest(field.strip(), _METADATA_FIELDS, likeness=0.75))
    return False
