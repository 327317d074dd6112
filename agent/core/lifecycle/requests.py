"""What `rotate` and `retry` leave on an object, by themselves or through a ServiceRequest.

A ServiceRequest can also ask for an excerpt, which changes nothing.
"""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Final

from agent.core.ledger.binding_ids import ids_of
from agent.model import kinds, names
from agent.model.errors import PermanentError
from agent.model.objects import (
    Json,
    Key,
    is_deleting,
    key_of,
    spec_of,
    status_of,
    uid_of,
    with_annotations,
)
from agent.model.requesters import UNKNOWN_USER, requester_note, requesters
from agent.model.times import format_time, parse_time

_KEPT_FOR: Final = timedelta(minutes=5)
_DESCRIBE: Final = "describe"


class Wish(StrEnum):
    RETRY = "retry"
    ROTATE = "rotate"
    ROTATE_NOW = "rotate-now"

    @property
    def annotation(self) -> str:
        return names.RETRY if self is Wish.RETRY else names.ROTATE_REQUEST


def annotations_for(wish: Wish, obj: Json, token: str, user: str) -> dict[str, str]:
    """Raises PermanentError if the object cannot have what is asked for."""
    if wish is not Wish.RETRY and obj["kind"] != kinds.BINDING.name:
        raise PermanentError(f"{key_of(obj)} has no credentials. Name one of its bindings.")
    if wish is not Wish.RETRY and is_deleting(obj):
        raise PermanentError(f"{key_of(obj)} is being deleted, so it gets no new credentials.")
    changes = {wish.annotation: token} | requester_note(obj, wish.annotation, [token], user)
    if wish is Wish.ROTATE_NOW:  # By ID, so that it holds for no later rotation.
        ids = ids_of(obj)
        changes[names.REVOKE] = " ".join(filter(None, (*ids.previous, ids.current, ids.next)))
    return changes


def request_for(wish: Wish, obj: Json, token: str, user: str) -> Json:
    kind, namespace, name = key_of(obj)
    spec = {"action": wish.value, "target": {"kind": kind, "name": name, "uid": uid_of(obj)}}
    signed = spec if user == UNKNOWN_USER else spec | {"requestedBy": user}
    return _request(namespace, token, signed)


def request_for_excerpt(namespace: str, token: str) -> Json:
    return _request(namespace, token, {"action": _DESCRIBE})


def _request(namespace: str, token: str, spec: Json) -> Json:
    return {
        "apiVersion": kinds.OWN_API,
        "kind": kinds.REQUEST.name,
        "metadata": {"namespace": namespace, "name": f"{spec['action']}-{token}"},
        "spec": spec,
    }


def wants_excerpt(request: Json) -> bool:
    return bool(spec_of(request)["action"] == _DESCRIBE)


def target_of(request: Json) -> Key:
    target = spec_of(request)["target"]
    return Key(target["kind"], key_of(request).namespace, target["name"])


def granted(request: Json, target: Json | None) -> Json:
    """The target with the request on it. Raises PermanentError for a refusal.

    The same write notes the request's UID, so one that is served again after a crash does nothing.
    """
    spec, token = spec_of(request), uid_of(request)
    if target is None or uid_of(target) != spec["target"]["uid"]:
        raise PermanentError(f"{target_of(request)} was deleted meanwhile; nothing was done.")
    wish, user = Wish(spec["action"]), spec.get("requestedBy") or UNKNOWN_USER
    if token in requesters(target, wish.annotation):
        return target
    return with_annotations(target, dict(annotations_for(wish, target, token, user)))


def answered(request: Json, refusal: str, now: datetime, **told: Json) -> Json:
    outcome = {"outcome": "Refused", "message": refusal} if refusal else {"outcome": "Accepted"}
    return {**request, "status": outcome | told | {"answeredAt": format_time(now)}}


def is_answered(request: Json) -> bool:
    return bool(status_of(request).get("answeredAt"))


def has_expired(request: Json, now: datetime) -> bool:
    return is_answered(request) and now >= parse_time(status_of(request)["answeredAt"]) + _KEPT_FOR
