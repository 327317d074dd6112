"""When the policies let a record be deprovisioned. A deletion that they delay has a deadline."""

from datetime import datetime
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.ledger.records import origin_of, retained_at
from agent.core.lifecycle.given import ReconcileInput
from agent.core.policy.floors import check_seen, check_unprotected, deletion_floor, end_of_grace
from agent.core.policy.origins import policies_of, with_current_labels
from agent.core.policy.verdicts import Refusal, titled
from agent.core.policy.windows import opening
from agent.model import kinds, names
from agent.model.health import Health, Progress
from agent.model.journal import Verb
from agent.model.marks import deprovision_mark
from agent.model.objects import Json, is_released, uid_of, with_annotations
from agent.model.requesters import requester_note
from agent.model.steps import Wait, Write
from agent.model.times import format_time, parse_time

FIELD: Final = "deleteAfter"
_REQUESTER: Final = "(its deadline)"


def when_due(given: ReconcileInput) -> Wait | Write:
    """A record asks for its own deprovision, as `brokersync deprovision` would."""
    is_ruled = origin_of(given.obj) and given.view.find(indexes.of_kind(kinds.POLICY))
    if is_ruled and (noted := with_current_labels(given.obj, given.view)) != given.obj:
        return Write(noted)
    if FIELD in given.spec and (kept := _without_deadline(given)):
        return Write(kept)
    due = _due(given)
    if due is None or given.now < due:
        return Wait(due)
    uid = uid_of(given.obj)
    signed = requester_note(given.obj, names.DEPROVISION, [uid], _REQUESTER)
    return Write(with_annotations(given.obj, {names.DEPROVISION: uid, **signed}))


def _without_deadline(given: ReconcileInput) -> Json | None:
    """Once a policy keeps it. Or the slip that takes that policy away would destroy it at once."""
    reason = deletion_floor(policies_of(given.obj, given.view)).reason
    if not reason or is_claimed(given):
        return None
    spec = {name: value for name, value in given.spec.items() if name != FIELD}
    return {**given.obj, "spec": spec | {"reason": reason}}


def _due(given: ReconcileInput) -> datetime | None:
    """None while it is kept."""
    if FIELD not in given.spec or is_claimed(given):
        return None
    policies = policies_of(given.obj, given.view)
    try:
        check_seen(given.view)
        grace = end_of_grace(policies, retained_at(given.obj))
        earliest = max(parse_time(given.spec[FIELD]), grace.at, given.now)
        # Not before its window, since nothing can take the record back once it has asked.
        return opening(policies, Verb.DEPROVISION, earliest).at
    except (Refusal, ValueError):
        return None


def kept_by_policy(given: ReconcileInput) -> Health | None:
    """Where a record waits that a person has asked to deprovision. Raises Refusal."""
    if not (origin_of(given.obj) and given.journal.requests):
        return None
    policies = policies_of(given.obj, given.view)
    check_unprotected(policies)
    remedy = f"remove the annotation {names.DEPROVISION}"
    return _within_grace(given, policies, retained_at(given.obj), remedy)


def removal_within_grace(given: ReconcileInput, policies: list[Json]) -> Health | None:
    """A policy may come after the source has deleted the object. Raises Refusal."""
    mark = deprovision_mark(given.obj)
    if mark is None:
        return None
    return _within_grace(given, policies, mark.removed_at, "declare it in Git again")


def _within_grace(
    given: ReconcileInput, policies: list[Json], began: datetime, remedy: str
) -> Health | None:
    end = end_of_grace(policies, began)
    if not end.policies or end.at <= given.now:
        return None
    message = (
        f"The grace period of {titled(end.policies)} keeps it until {format_time(end.at)}, and "
        f"then it is deprovisioned. To keep it, {remedy}"
    )
    return Health(Progress.WORKING, "WithinGracePeriod", message, end.at)


def is_claimed(given: ReconcileInput) -> bool:
    """An instance is taking the record back, or has not yet been told that it may not."""
    claimants = given.view.find(indexes.claimants_of(kinds.INSTANCE.name, given.external_id))
    return any(not is_released(o) and health_of(o).reason != "IDInUse" for o in claimants)
