"""Letting an object go while the broker keeps what it stands for, and taking that back later."""

from dataclasses import replace
from datetime import timedelta

from agent.core.cluster.journals import read_journal
from agent.core.cluster.ownership import owner_of, without_finalizer
from agent.core.ledger.causes import ABANDONED, removed_by
from agent.core.ledger.records import (
    blank_record,
    filled_record,
    may_reattach,
    origin_of,
    record_of,
)
from agent.core.lifecycle import deadlines, outcomes, upgrades
from agent.core.lifecycle.given import Decision, ReconcileInput
from agent.core.lifecycle.operations import crd_is_terminating
from agent.core.policy.deletion import why_kept
from agent.core.policy.floors import check_seen, deadline_of, deletion_floor
from agent.core.policy.origins import with_current_labels
from agent.core.policy.selection import policies_for
from agent.core.policy.verdicts import Refusal, titled
from agent.model import names
from agent.model.health import BlockedError
from agent.model.journal import Journal, PendingCleanup, Stage, Verb
from agent.model.marks import Deprovision, Retain, mark_of
from agent.model.objects import Json, generation_of, key_of, spec_of, status_of, uid_of
from agent.model.steps import Delete, Write
from agent.model.times import format_time


def reason_to_retain(given: ReconcileInput) -> str:
    """Why the deletion of this object must not reach the broker, if it must not."""
    if given.was_told(names.ABANDON):
        return ABANDONED
    if given.journal.requests and crd_is_terminating(given):
        return "Its CRD was deleted"
    operation = given.journal.operation
    if given.is_binding:
        return "Its retained instance needs an upgrade" if upgrades.awaits_a_record(given) else ""
    if operation and operation.verb is Verb.DEPROVISION and operation.phase is Stage.POLLING:
        return ""  # A deprovision that the broker has accepted cannot be called back.
    record = record_of(given.external_id, given.view)
    if record and origin_of(record).get("uid") == uid_of(given.obj):
        return str(spec_of(record)["reason"])  # Also if a grace period has ended since.
    mark, source = mark_of(given.obj), owner_of(given.obj)
    if isinstance(mark, Retain):
        return mark.reason
    if reason := why_kept(given.obj):
        return reason
    if source and not (isinstance(mark, Deprovision) and mark.is_due(given.now)):
        return "It was deleted in the cluster, not removed from Git"
    if source and not given.view.get(source):
        return f"{source} was deleted before it could confirm the removal"
    return ""


def under_policy(given: ReconcileInput) -> Decision | None:
    """Retains an instance that a policy keeps, for good or for now. Raises Refusal."""
    if given.is_binding or not _may_have_data(given):
        return None
    policies = policies_for(given.home, given.view)
    if reason := deletion_floor(policies).reason:
        return retain(given, reason)
    try:
        check_seen(given.view)
        # A source has a recycle bin of its own, and a deadline would vouch for a stranger's ID.
        is_delayable = not owner_of(given.obj) and _is_ours(given)
        deadline = deadline_of(policies, given.now) if is_delayable else None
        waiting = deadlines.removal_within_grace(given, policies)
    except Refusal as refusal:
        if given.is_in_a_deleted_namespace:
            return retain(given, f"Its namespace was deleted, and {refusal.violations[0].message}")
        raise
    if waiting and given.is_in_a_deleted_namespace:
        return retain(given, "Its namespace was deleted within its grace period")
    if deadline is None or deadline.at <= given.now:
        return waiting
    until = format_time(deadline.at + timedelta(microseconds=999_999))
    reason = f"It was deleted, and {titled(deadline.policies)} delays its deprovision until {until}"
    return _record_instance(given, reason, {deadlines.FIELD: until}) or release(given)


def _may_have_data(given: ReconcileInput) -> bool:
    """What a failed creation has left has none, unless a restore has made us forget a success."""
    journal = given.journal
    if journal.operation:
        return journal.operation.verb is not Verb.DEPROVISION
    is_unproved = journal.requests and not outcomes.is_unused(given, given.external_id)
    return bool(journal.accepted or is_unproved)


def _is_ours(given: ReconcileInput) -> bool:
    """Whether its deletion would deprovision it, if no policy came between."""
    operation = given.journal.operation
    journal = outcomes.interrupted(given, operation) if operation else given.journal
    leftover = journal.leftover(given.external_id)
    return bool(journal.accepted or (leftover and leftover.ours))


def must_not_linger(given: ReconcileInput) -> bool:
    """A namespace takes a broker's credentials with it, so its bindings cannot wait for them."""
    return given.is_binding and given.is_in_a_deleted_namespace and owner_of(given.obj) is not None


def release(given: ReconcileInput) -> Write:
    return Write(without_finalizer(given.obj))


def retain(given: ReconcileInput, reason: str) -> Decision:
    """The record is written first, and the finalizer goes only once it exists."""
    step = _record_bindings(given, reason) if given.is_binding else _record_instance(given, reason)
    return step or release(given)


def may_exist_unseen(given: ReconcileInput) -> bool:
    """An ID that came from a backup or from Git may stand for something, even with no journal."""
    return given.external_id not in (given.journal.minted, given.journal.spent)


def _record_instance(given: ReconcileInput, reason: str, more: Json | None = None) -> Write | None:
    journal = given.journal
    record = record_of(given.external_id, given.view)
    if (record and origin_of(record)) or not (journal.requests or may_exist_unseen(given)):
        return None
    if record:
        journal = replace(journal, leftovers=journal.leftovers + read_journal(record).leftovers)
    source = owner_of(given.obj)
    origin = {"namespace": given.key.namespace, "name": given.key.name, "uid": uid_of(given.obj)}
    details = {"reason": reason, "origin": origin | ({"source": source.path} if source else {})}
    details |= removed_by(given.obj) | (more or {})
    record = filled_record(record or blank_record(given.key, given.external_id), journal, details)
    return Write(with_current_labels(record, given.view))


def _record_bindings(given: ReconcileInput, reason: str) -> Write | None:
    journal = given.journal
    if journal.operation:
        journal = outcomes.interrupted(given, replace(journal.operation, unanswered=True))
    held = [*journal.leftovers, *([PendingCleanup(journal.accepted)] if journal.accepted else [])]
    for leftover in held:
        instance_id = leftover.request.instance_id
        record = record_of(instance_id, given.view) or blank_record(given.key, instance_id)
        kept = read_journal(record)
        # A record with a status is being deprovisioned, which takes its bindings along.
        if kept.leftover(leftover.request.id) is None and not status_of(record):
            added = replace(leftover, due=None, orphan=False)
            details = {} if origin_of(record) else {"reason": f"A binding is left. {reason}"}
            grown = replace(kept, leftovers=(*kept.leftovers, added))
            return Write(filled_record(record, grown, details))
    return None


def reattachment(given: ReconcileInput) -> Decision | None:
    """Takes in the record for this instance's ID, and then deletes that record."""
    journal = given.journal
    record = record_of(given.external_id, given.view)
    if record is None or origin_of(record).get("uid") == uid_of(given.obj):
        return None
    version = f"{uid_of(record)}/{generation_of(record)}"
    if journal.reattached == version:
        return Delete(record)
    return replace(taken_in(given, record), reattached=version)


def taken_in(given: ReconcileInput, record: Json) -> Journal:
    journal, kept = given.journal, read_journal(record)
    origin = origin_of(record)
    if origin and not may_reattach(given.obj, record):
        message = (
            f"its ID is held by {key_of(record)}, which only the source or the namespace of "
            f"{origin['namespace']}/{origin['name']} can take back"
        )
        raise BlockedError("IDInUse", message, path=("spec", "externalID"))
    already_taken = journal.reattached.startswith(f"{uid_of(record)}/")
    base = kept if origin and kept.requests and not already_taken else journal
    due = given.now + given.settings.rotation_overlap  # Time for such a binding to come back.
    bindings = {
        each.request.id: replace(each, due=each.due or due)
        if each.ours and not each.reserved_for
        else each
        for each in (*kept.leftovers, *journal.leftovers)
        if each.request.binding_id
    }
    own = tuple(each for each in base.leftovers if not each.request.binding_id)
    return replace(base, leftovers=(*own, *bindings.values()))
