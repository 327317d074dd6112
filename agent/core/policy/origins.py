"""A RetainedInstance may outlive its namespace, so it keeps the labels by which policies select."""

import json
from typing import NamedTuple

from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.core.ledger.records import origin_of
from agent.core.policy.selection import (
    by_name_alone,
    find_namespace,
    namespace_selector,
    policies_for,
    selects,
    with_name,
)
from agent.model import kinds, names
from agent.model.objects import Json, annotations_of, key_of, labels_of, uid_of, with_annotations


class _Noted(NamedTuple):
    uid: str
    labels: dict[str, str]


def policies_of(obj: Json, view: View) -> list[Json]:
    """Of an instance, a binding or a record, by name.

    Where nothing tells the labels of a record's namespace, it is taken to have had any.
    """
    home = origin_of(obj).get("namespace")
    if not home:
        return policies_for(key_of(obj).namespace, view)
    policies = sorted(view.find(indexes.of_kind(kinds.POLICY)), key=key_of)
    known = _known_labels(obj, home, view) if policies else []

    def binds(selector: Json) -> bool:
        if not known:
            return selects(by_name_alone(selector), with_name({}, home))
        return any(selects(selector, with_name(labels, home)) for labels in known)

    return [each for each in policies if binds(namespace_selector(each))]


def with_current_labels(record: Json, view: View) -> Json:
    """The note follows the namespace that the record came from, and no later one of that name."""
    namespace, noted = find_namespace(origin_of(record)["namespace"], view), _noted(record)
    if namespace is None or (noted and noted.uid != uid_of(namespace)):
        return record
    current = _Noted(uid_of(namespace), labels_of(namespace))
    note = json.dumps(current._asdict(), sort_keys=True)
    return with_annotations(record, {names.ORIGIN_NAMESPACE: note})


def _known_labels(record: Json, home: str, view: View) -> list[dict[str, str]]:
    namespace, noted = find_namespace(home, view), _noted(with_current_labels(record, view))
    return [*([noted.labels] if noted else []), *([labels_of(namespace)] if namespace else [])]


def _noted(record: Json) -> _Noted | None:
    try:
        note = json.loads(annotations_of(record)[names.ORIGIN_NAMESPACE])
        return _Noted(str(note["uid"]), {k: str(v) for k, v in note["labels"].items()})
    except (LookupError, ValueError, TypeError, AttributeError):
        return None
