"""RetainedInstances: the record for an ID, and who may take it back."""

from datetime import datetime
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.journals import stored_state
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.store import View
from agent.core.text.digests import digest
from agent.model import kinds, names
from agent.model.journal import Journal
from agent.model.objects import Json, Key, annotations_of, key_of, spec_of, uid_of
from agent.model.times import parse_time

RECOVERED: Final = "It was recovered from the ledger"  # How the reason of such a record begins.


def record_of(instance_id: str, view: View) -> Json | None:
    return next(iter(view.find(indexes.claimants_of(kinds.RETAINED.name, instance_id))), None)


def origin_of(record: Json) -> Json:
    """Empty for a record that holds only bindings."""
    return spec_of(record).get("origin") or {}


def home_of(obj: Json) -> str:
    """Its namespace, or the one that a record came from."""
    return key_of(obj).namespace or str(origin_of(obj).get("namespace", ""))


def retained_at(record: Json) -> datetime:
    return parse_time(record["metadata"]["creationTimestamp"])


def blank_record(key: Key, instance_id: str) -> Json:
    name = f"{key.namespace}.{key.name}"[:200].rstrip(".-")
    return {
        "apiVersion": kinds.OWN_API,
        "kind": kinds.RETAINED.name,
        "metadata": {"name": f"{name}-{digest(instance_id, 8)}"},
        "spec": {"externalID": instance_id},
    }


def filled_record(record: Json, journal: Journal, details: Json) -> Json:
    summary: Json = {"bindings": sorted({r.binding_id for r in journal.requests if r.binding_id})}
    if requests := journal.requests:
        summary |= {"broker": requests[0].broker.path, "plan": requests[0].plan_name}
    return {
        **record,
        "spec": spec_of(record) | summary | details | {"state": stored_state(journal)},
    }


def is_being_emptied(record: Json) -> bool:
    """Someone has asked for its deprovision."""
    return annotations_of(record).get(names.DEPROVISION) == uid_of(record) != ""


def records_by_origin(view: View) -> dict[Key, Json]:
    """By the name that each instance had. The newest wins."""
    records = view.find(indexes.of_kind(kinds.RETAINED))
    return {
        Key(kinds.INSTANCE.name, origin["namespace"], origin["name"]): record
        for record in sorted(records, key=lambda each: each["metadata"]["creationTimestamp"])
        if (origin := origin_of(record)) and not _has_an_heir(record, view)
    }


def _has_an_heir(record: Json, view: View) -> bool:
    """Another object is about to take it in, so its old name no longer stands for the instance."""
    claimants = view.find(indexes.claimants_of(kinds.INSTANCE.name, spec_of(record)["externalID"]))
    return any(
        uid_of(each) != origin_of(record).get("uid") and may_reattach(each, record)
        for each in claimants
    )


def may_reattach(instance: Json, record: Json) -> bool:
    """Only where it came from, and never to a copy that was already waiting for the ID."""
    origin, key, source = origin_of(record), key_of(instance), owner_of(instance)
    if is_being_emptied(record):
        return False
    if source and origin.get("source") == source.path:
        return True
    created = instance["metadata"].get("creationTimestamp")
    younger = created is None or created > record["metadata"]["creationTimestamp"]
    return origin["namespace"] == key.namespace and (origin["name"] == key.name or younger)
