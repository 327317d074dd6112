"""Which source manages an object, and whether it still is as that source wrote it."""

import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Final

from agent.core.cluster.store import View
from agent.core.text.digests import digest
from agent.model import kinds, names
from agent.model.journal import Author
from agent.model.memo import once_per_object
from agent.model.objects import Json, Key, annotations_of, key_of, labels_of, spec_of, with_metadata
from agent.model.scopes import SCOPES

COUNTERS: Final = ("updateRequests", "relistRequests")
# Set by the agent or by tools such as svcat. They are no drift, and a sync keeps them.
UNMANAGED_FIELDS: Final = frozenset(
    {"externalID", "userInfo", *COUNTERS}
    | {ref for scope in SCOPES for ref in (scope.class_ref, scope.plan_ref)}
)


@dataclass(frozen=True, slots=True)
class LastApplied:
    """What a source last wrote, kept in an annotation."""

    digest: str = ""
    email: str = ""
    commit: str = ""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    counter: int = 0
    policy: str = ""
    # Where it was declared at that write. `revision` is stated only if it is not `commit`.
    file: str = ""
    line: int = 0
    revision: str = ""

    @property
    def author(self) -> Author | None:
        return Author(self.email, self.commit) if self.email else None

    def __str__(self) -> str:
        stated = {name: value for name in _FIELD_TYPES if (value := getattr(self, name))}
        return json.dumps(stated, separators=(",", ":"))


_FIELD_TYPES: Final = {name: type(value) for name, value in asdict(LastApplied()).items()}


@lru_cache(maxsize=1024)
def source_label(source: Key) -> str:
    return digest(source.path)


def source_at(path: str) -> Key:
    """The GitSource that is written as NAMESPACE/NAME."""
    namespace, _, name = path.partition("/")
    return Key(kinds.SOURCE.name, namespace, name)


def owner_annotation(source: Key, owned: Key) -> str:
    return f"{source.path}:{owned.kind}/{owned.path}"


@once_per_object
def owner_of(obj: Json) -> Key | None:
    """The annotation names the object itself, so a copy of it has no owner."""
    annotation = annotations_of(obj).get(names.OWNER, "")
    source = source_at(annotation.partition(":")[0])
    return source if annotation == owner_annotation(source, key_of(obj)) else None


def is_owned_by(obj: Json, source: Key) -> bool:
    labelled = labels_of(obj).get(names.SOURCE_LABEL) == source_label(source)
    return labelled and owner_of(obj) == source


def applied_of(obj: Json) -> LastApplied:
    return _parse_applied(annotations_of(obj).get(names.APPLIED, "") if owner_of(obj) else "")


@lru_cache(maxsize=1024)
def _parse_applied(text: str) -> LastApplied:
    try:
        stated = json.loads(text)
        known = _FIELD_TYPES.keys() & stated
        return LastApplied(**{name: _FIELD_TYPES[name](stated[name]) for name in known})
    except (ValueError, TypeError):
        return LastApplied()


def managed_spec(obj: Json) -> Json:
    """The spec without defaults, empty values and the fields that Git does not manage."""
    defaults = {"secretName": obj["metadata"]["name"], "relistBehavior": "Duration"}
    return {
        name: value if name == "parameters" else _without_nulls(value)
        for name, value in spec_of(obj).items()
        if value and name not in UNMANAGED_FIELDS and value != defaults.get(name)
    }


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def managed_digest(obj: Json, declared_annotations: tuple[str, ...]) -> str:
    """Covers all that Git declared and that could reach a broker."""
    annotations = annotations_of(obj)
    return digest([managed_spec(obj), [annotations.get(name) for name in declared_annotations]])


@once_per_object
def is_drifted(obj: Json) -> bool:
    applied = applied_of(obj)
    return applied.digest != managed_digest(obj, applied.annotations)


def awaits_revert(obj: Json, view: View) -> bool:
    """True for a hand edit that a running source is going to undo."""
    owner = owner_of(obj)
    if not owner or not is_drifted(obj):
        return False
    source = view.get(owner)
    return source is not None and not spec_of(source).get("suspend")


def author_of(obj: Json) -> Author | None:
    """A change made outside Git has no author."""
    return None if is_drifted(obj) else applied_of(obj).author


def without_finalizer(obj: Json) -> Json:
    others = [each for each in obj["metadata"]["finalizers"] if each != names.FINALIZER]
    return with_metadata(obj, finalizers=others)
