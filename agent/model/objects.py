"""Kubernetes objects stay plain JSON. These are the ways to identify and look into them."""

import base64
from typing import Any, NamedTuple, TypeAlias

from agent.model.names import FINALIZER

Json: TypeAlias = dict[str, Any]


class Key(NamedTuple):
    """The identity of an object. A cluster-scoped one has the namespace ""."""

    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


def key_of(obj: Json) -> Key:
    metadata = obj["metadata"]
    return Key(obj["kind"], metadata.get("namespace", ""), metadata["name"])


def spec_of(obj: Json) -> Json:
    return obj.get("spec") or {}


def status_of(obj: Json) -> Json:
    return obj.get("status") or {}


def labels_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def uid_of(obj: Json) -> str:
    return str(obj["metadata"].get("uid", ""))


def version_of(obj: Json) -> str:
    return str(obj["metadata"].get("resourceVersion", ""))


def generation_of(obj: Json) -> int:
    return int(obj["metadata"].get("generation", 0))


def is_deleting(obj: Json) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def is_released(obj: Json) -> bool:
    """It is being deleted, and only other controllers' finalizers keep it."""
    return is_deleting(obj) and FINALIZER not in obj["metadata"].get("finalizers", ())


def condition_of(obj: Json, type_: str) -> Json:
    conditions = status_of(obj).get("conditions") or ()
    return next((condition for condition in conditions if condition["type"] == type_), {})


def holds_condition(obj: Json, type_: str) -> bool:
    return condition_of(obj, type_).get("status") == "True"


def secret_data(secret: Json) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}


def with_metadata(obj: Json, **fields: Any) -> Json:
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def with_annotations(obj: Json, changes: dict[str, str | None]) -> Json:
    """A copy with these annotations set, or removed where the value is None."""
    merged = {**annotations_of(obj), **changes}
    return with_metadata(obj, annotations={k: v for k, v in merged.items() if v is not None})
