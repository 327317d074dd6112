"""A minted ID that another process made may have succeeded since the status was written.

A restore of etcd looks just like a crash. So the broker is asked before such an ID is created or
forgotten, and only its word that it holds nothing lets a failed attempt be cleaned up.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Final

from agent.core.catalog.offerings import offering_behind
from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.context import MintEvidence
from agent.core.cluster.journals import read_journal
from agent.core.cluster.relations import instance_key, secret_key
from agent.core.ledger.binding_ids import ids_of
from agent.core.ledger.named_ids import bare_request
from agent.core.ledger.records import records_by_origin
from agent.core.lifecycle import calls, outcomes
from agent.core.lifecycle.given import Decision, Intent, ReconcileInput
from agent.core.lifecycle.secrets import credentials
from agent.model import kinds, names
from agent.model.calls import Reply
from agent.model.health import BlockedError, Health, Progress
from agent.model.journal import Journal, PendingCleanup, Request
from agent.model.objects import spec_of
from agent.model.steps import Query
from agent.model.times import format_time

_ERROR_FIELDS: Final = {"error", "description"}


def evidence_in(reply: Reply) -> MintEvidence:
    """A proxy's 404 proves nothing, so the body must be that of a broker's error."""
    from_broker = reply.body is not None and reply.body.keys() <= _ERROR_FIELDS
    return MintEvidence.ABSENT if reply.status in (404, 410) and from_broker else MintEvidence.NONE


def before_sending(given: ReconcileInput, intent: Intent) -> Decision:
    id_, operation = given.journal.minted, intent.operation
    creates_minted = operation.verb.creates and operation.request.id == id_
    if not creates_minted or given.evidence(id_) is MintEvidence.MADE:
        return intent
    leftover = given.journal.leftover(id_)
    if probe := _probe(given, operation.request):
        return probe
    if leftover and leftover.not_before and given.now < leftover.not_before:
        message = (
            "An unanswered clean-up may still reach the broker, so the next try is at "
            f"{format_time(leftover.not_before)}"
        )
        return Health(Progress.WORKING, "ConfirmingRemoval", message, leftover.not_before)
    return intent


def before_leaving(given: ReconcileInput) -> Decision | None:
    """The journal knows of no attempt, but it may be older than one, or have been lost."""
    journal = given.journal
    id_ = journal.minted or ids_of(given.obj).current
    if journal.minted:
        is_known = id_ in (journal.spent, *(each.id for each in journal.requests))
        was_refused = any(retry.retry_at is None for retry in journal.setbacks.values())
        # One that only awaits a new catalog may have been tried again since.
        if is_known or (was_refused and not journal.relist_for) or outcomes.is_unused(given, id_):
            return None
    elif journal.requests or journal.spent:
        return None
    request = _presumed_bind(given, id_) if given.is_binding else _presumed_provision(given)
    if request is None:
        # A missing catalog may have its class. An ID that is not known as ours is retained.
        is_unsure = not given.is_binding and _progress_of_brokers(given) - {Progress.DONE}
        return replace(journal, minted="") if journal.minted and is_unsure else None
    if journal.minted and not given.was_told(names.ABANDON):
        with suppress(BlockedError):
            if probe := _probe(given, request):
                return probe
    ours = bool(journal.minted) or (
        given.is_binding and credentials.secret_names_binding(given, request)
    )
    presumed = PendingCleanup(request, ours=ours, orphan=True)
    return replace(journal, leftovers=(*journal.leftovers, presumed))


def _probe(given: ReconcileInput, request: Request) -> Query | None:
    if given.evidence(request.id) or not outcomes.is_retrievable(given, request):
        return None
    return Query(calls.fetch_call(given, request), probes=request.id)


def _presumed_provision(given: ReconcileInput) -> Request | None:
    """What a forgotten attempt asked. None where none can have been made."""
    try:
        return bare_request(given.obj, given.view)
    except BlockedError as blocked:
        is_fetching = Progress.WORKING in _progress_of_brokers(given)
        if not (is_fetching and given.journal.minted):  # Any other ID is retained regardless.
            return None
        message = "waiting for a catalog, to ask its broker whether it holds the ID"
        raise BlockedError(blocked.reason, message, Progress.WORKING) from blocked


def _progress_of_brokers(given: ReconcileInput) -> set[Progress]:
    brokers = (each for kind in kinds.BROKERS for each in given.view.find(indexes.of_kind(kind)))
    return {health_of(each).progress for each in brokers}


def _presumed_bind(given: ReconcileInput, id_: str) -> Request | None:
    """Likewise, on an instance that may have been retained in the meantime."""
    key = instance_key(given.obj)
    instance = given.view.get(key) or records_by_origin(given.view).get(key)
    with suppress(BlockedError):
        journal = read_journal(instance) if instance else Journal()
        if instance and spec_of(instance).get("externalID", "") not in ("", journal.minted):
            known = (each for each in journal.requests if not each.binding_id)
            held = next(known, None) or bare_request(instance, given.view)
            if offering_behind(held, given.view):
                ids = (held.broker, held.service_id, held.plan_id, held.instance_id, id_)
                return Request(*ids, secret_name=secret_key(given.obj).name)
    return None
