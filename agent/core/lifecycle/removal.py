"""Removing what a broker holds: leftovers when they are due, and everything with the object."""

from collections.abc import Iterable
from dataclasses import replace

from agent.core.cluster import indexes
from agent.core.cluster.journals import read_journal
from agent.core.cluster.relations import secret_key
from agent.core.ledger.binding_ids import is_revoked_now
from agent.core.lifecycle import deadlines, operations, recording, retention, rollouts, upgrades
from agent.core.lifecycle.given import Decision, ReconcileInput
from agent.core.lifecycle.ordering import bindings_in_the_way
from agent.core.lifecycle.secrets import credentials
from agent.model import kinds
from agent.model.health import BlockedError, Health, Progress
from agent.model.journal import Author, Operation, PendingCleanup, Request, Verb
from agent.model.marks import deprovision_mark
from agent.model.steps import Delete
from agent.model.times import format_time


def retire(given: ReconcileInput) -> Decision | None:
    """The next thing to do about old credentials, and about the workloads that still hold them."""
    free, kept = [], []
    for old in (each for each in given.journal.leftovers if each.due):
        if is_revoked_now(given.obj, old.request):
            free.append(replace(old, due=given.now))
        elif health := rollouts.keeping(given, old):
            kept.append(health)
        else:
            free.append(old)
    cleaning = clean_up(given, free) if free else None
    if cleaning and not isinstance(cleaning, Health):
        return cleaning  # First, so that a restart which is refused delays no revocation.
    if restart := rollouts.restart(given):
        return restart
    healths = [
        h for h in (*kept, cleaning, rollouts.missing_rights(given)) if isinstance(h, Health)
    ]
    until = min((each.until for each in healths if each.until), default=None)
    return replace(healths[0], until=until) if healths else None


def clean_up(given: ReconcileInput, timed: Iterable[PendingCleanup]) -> Decision:
    """The next thing to do about leftovers that have a time: orphans, or old credentials."""
    leftover = min(timed, key=lambda each: each.due or given.now)
    if leftover.due and given.now < leftover.due:
        message = f"The old credentials are revoked at {format_time(leftover.due)}"
        return Health(Progress.WORKING, "RetiringCredentials", message, leftover.due)
    if _is_claimed_again(given, leftover.request):
        others = given.journal.leftovers_without(leftover.request.id)
        return replace(given.journal, leftovers=others)
    in_use = given.journal.accepted.secret_name if given.journal.accepted else ""
    renamed = not leftover.orphan and leftover.request.secret_name != in_use
    if renamed and (step := credentials.removal(given, leftover.request.secret_name)):
        return step
    return _remove_leftover(given, leftover, None)


def _is_claimed_again(given: ReconcileInput, request: Request) -> bool:
    """A binding that was let go has come back, from a backup or pinned in Git."""
    if given.is_binding or not request.binding_id:
        return False
    if recording.awaits_recovery(given):  # That may be about to remove the backup's object.
        return False
    claimants = given.view.find(indexes.claimants_of(kinds.BINDING.name, request.binding_id))
    return any(read_journal(each).spent != request.binding_id for each in claimants)


def tear_down(given: ReconcileInput) -> Decision:
    """Unbind, deprovision, delete the Secret, and only then let the object go."""
    journal = given.journal
    if given.is_record and (health := deadlines.kept_by_policy(given)):
        return health
    if step := upgrades.on_demand(given):
        return step
    # Whoever deprovisions a retained instance has seen its ID, and vouches for it.
    removable = [each for each in journal.leftovers if each.ours or given.is_record]
    if removable:
        bindings_first = min(removable, key=lambda each: not each.request.binding_id)
        return _remove_leftover(given, bindings_first, _remover(given))
    if journal.accepted:
        return _remove(given, replace(journal.accepted, author=_remover(given)))
    if given.is_record:
        return Delete(given.obj)
    if given.is_binding and (step := credentials.removal(given, secret_key(given.obj).name)):
        return step
    if journal.leftovers or (not given.is_binding and retention.may_exist_unseen(given)):
        return retention.retain(given, "The broker may hold it, but never confirmed it as ours")
    return retention.release(given)


def _remover(given: ReconcileInput) -> Author | None:
    """The author of the commit that removed the declaration."""
    mark = deprovision_mark(given.obj)
    return mark.author if mark and mark.author and mark.author.email else None


def _remove_leftover(
    given: ReconcileInput, leftover: PendingCleanup, author: Author | None
) -> Decision:
    if leftover.not_before and given.now < leftover.not_before:
        message = (
            "An unanswered call may still reach the broker, so the removal is repeated at "
            f"{format_time(leftover.not_before)}"
        )
        return Health(Progress.WORKING, "ConfirmingRemoval", message, leftover.not_before)
    return _remove(given, replace(leftover.request, author=author))


def _remove(given: ReconcileInput, request: Request) -> Decision:
    final = request.removal is Verb.DEPROVISION and given.leaving
    if final and (bindings := bindings_in_the_way(given, request.instance_id)):
        listed = ", ".join(key.path for key in bindings[:10])
        message = f"waiting for its bindings to be deleted: {listed}"
        raise BlockedError("DeprovisionBlockedByExistingCredentials", message, Progress.WORKING)
    if final and deadlines.FIELD in given.spec and deadlines.is_claimed(given):
        message = "waiting for the instance that has come back with its ID"
        raise BlockedError("IDInUse", message, Progress.WORKING)
    return operations.start(given, Operation(request.removal, request))
