"""The calls that `decide` is going to make for an object if the broker agrees to each.

It asks the same functions as `decide`, so that a diff and a sync cannot come to differ.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from agent.core.catalog.offerings import Offering, offering_behind
from agent.core.conditions import is_inherited
from agent.core.context import Context
from agent.core.lifecycle import bindings, instances, outcomes, retention, setbacks, takeover
from agent.core.lifecycle.binding_ids import ids_of
from agent.core.lifecycle.case import Case
from agent.core.lifecycle.status import read_journal, stored_state
from agent.model import names
from agent.model.journal import Delivery, Journal, Operation, Phase, Verb
from agent.model.objects import Json
from agent.model.standings import Progress


@dataclass(frozen=True, slots=True)
class Forecast:
    verbs: tuple[Verb, ...]
    obj: Json  # With the status that it is going to have.
    before: Offering | None
    after: Offering


def forecast(obj: Json, context: Context, now: datetime) -> Forecast:
    """Raises the Obstacle at which the lifecycle would stop."""
    case = _case(obj, context, now)
    if not case.is_binding and (record := retention.record_of(case.external_id, case.view)):
        case = case.with_journal(retention.taken_in(case, record))
    accepted = case.journal.accepted
    before = offering_behind(accepted, case.view) if accepted else None
    case, under_way = _settled(case)
    timed = [each for each in case.journal.leftovers if each.due]
    offering, journal, verbs = _for_binding(case) if case.is_binding else _for_instance(case)
    orphans = [each.request.removal for each in timed if each.orphan]
    retired = [each.request.removal for each in timed if not each.orphan]
    after = {**obj, "status": stored_state(journal)}
    return Forecast((*under_way, *orphans, *verbs, *retired), after, before, offering)


def forecast_removal(obj: Json, context: Context, now: datetime) -> tuple[Verb, ...]:
    case, under_way = _settled(_case(obj, context, now))
    journal = case.journal
    held = [each.request for each in journal.leftovers if each.ours]
    held += [journal.accepted] if journal.accepted else []
    return (*under_way, *(r.removal for r in sorted(held, key=lambda r: not r.binding_id)))


def is_let_go(obj: Json, context: Context, now: datetime) -> bool:
    """For an object that is being deleted: whether the broker is going to keep what it holds."""
    return bool(retention.reason_to_retain(_case(obj, context, now)))


def _case(obj: Json, context: Context, now: datetime) -> Case:
    journal, installation = read_journal(obj), context.installation
    if journal.accepted and not installation.cluster_id:  # Unreadable, which is not changed.
        cluster_id = journal.accepted.context.get("clusterid", "")
        installation = replace(installation, cluster_id=cluster_id)
    case = Case(obj, journal, replace(context, installation=installation, sees_secrets=False), now)
    return case.with_journal(takeover.journal_from(case)) if is_inherited(obj) else case


def _settled(case: Case) -> tuple[Case, list[Verb]]:
    """The case once the operation under way has succeeded, and its replay if it needs one."""
    operation = case.journal.operation
    if operation is None:
        return case, []
    journal = outcomes.succeeded(case, operation, Delivery("", "", case.now))
    return case.with_journal(journal), [operation.verb] if operation.phase is Phase.SENT else []


def _has_failed(case: Case, operation: Operation) -> bool:
    standing = setbacks.waiting(case, operation)
    return standing is not None and standing.progress is Progress.FAILED


def _for_instance(case: Case) -> tuple[Offering, Journal, list[Verb]]:
    journal, offering = case.journal, instances.offering_of(case)
    wanted = instances.request_for(case, offering)
    if not journal.accepted and case.annotation(names.ADOPT) == "true":
        return offering, replace(journal, accepted=wanted), []
    needed = instances.operations_for(case, offering, wanted)
    if needed and _has_failed(case, needed[0]):
        return offering, journal, []
    return offering, replace(journal, accepted=wanted), [each.verb for each in needed]


def _for_binding(case: Case) -> tuple[Offering, Journal, list[Verb]]:
    journal = case.journal
    instance, offering = bindings.bound_offering(case)
    wanted = bindings.request_for(case, instance, offering)
    accepted = journal.accepted
    if not accepted and case.annotation(names.ADOPT) == "true":
        accepted = replace(wanted, binding_id=ids_of(case.obj).current)
    deliverable = journal.delivery is not None or offering.bindings_retrievable
    if accepted and deliverable and not bindings.must_replace(case, accepted, wanted):
        return offering, journal, []
    bindings.check_bindable(case, instance, offering, wanted)
    if _has_failed(case, Operation(Verb.BIND, wanted)):
        return offering, journal, []
    return offering, journal, [Verb.BIND, Verb.UNBIND] if accepted else [Verb.BIND]
