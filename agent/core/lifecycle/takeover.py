"""Reading a status that Service Catalog wrote, so that its work carries on under the same IDs."""

from dataclasses import replace
from typing import Final

from agent.core import indexes
from agent.core.catalog.offerings import NO_PLAN, Offering, broker_of, selector_of
from agent.core.lifecycle import bindings, credentials, instances, setbacks
from agent.core.lifecycle.case import Case
from agent.core.lifecycle.parameters import sources_of
from agent.core.lifecycle.relatives import instance_key
from agent.core.lifecycle.status import is_inherited, read_journal
from agent.model.journal import (
    REDACTED,
    Delivery,
    Journal,
    Leftover,
    Operation,
    Phase,
    Request,
    Setback,
    Verb,
)
from agent.model.objects import (
    Json,
    condition_of,
    generation_of,
    holds_condition,
    key_of,
    spec_of,
    status_of,
    uid_of,
)
from agent.model.standings import Obstacle, Progress
from agent.model.times import parse_time

_UNFINISHED_CLEANUP: Final = (
    "Service Catalog was cleaning up after a failed attempt. brokersync removes only what it "
    "created itself: delete this object to clean up, or retry to create it again"
)


def journal_from(case: Case) -> Journal:
    status = status_of(case.obj)
    creation = Verb.BIND if case.is_binding else Verb.PROVISION
    exists = _exists(case)
    removal = status.get("unbindStatus" if case.is_binding else "deprovisionStatus")
    if not (exists or removal in ("Required", "Failed") or holds_condition(case.obj, "Failed")):
        return Journal(uid_of(case.obj))

    held = _request(case, status.get("externalProperties") or status.get("inProgressProperties"))
    journal = Journal(
        uid_of(case.obj),
        accepted=held if exists else None,
        dashboard_url=status.get("dashboardURL") or "",
        defaults=status.get("defaultProvisionParameters") or None,
    )
    mitigating = bool(status.get("orphanMitigationInProgress"))
    verb = held.removal if mitigating else _current_verb(status)
    if not exists and removal in ("Required", "Failed") and not (verb and verb.creates):
        journal = replace(journal, leftovers=(Leftover(held, orphan=True),))
    if verb and (status.get("asyncOpInProgress") or not mitigating):
        under_way = held if verb.deletes else _request(case, status.get("inProgressProperties"))
        journal = replace(journal, operation=_operation(case, verb, under_way))
    if message := _refusal(case, mitigating):
        refused = Verb.UPDATE if exists else creation
        reason = condition_of(case.obj, "Failed").get("reason") or "OrphanMitigationUnfinished"
        setback = Setback(
            reason, message, case.now, setbacks.trigger_of(case, _spec_request(case, held))
        )
        journal = replace(journal, setbacks={refused: setback})
    return _with_delivery(case, journal)


def _exists(case: Case) -> bool:
    status = status_of(case.obj)
    if status.get("orphanMitigationInProgress"):
        return False
    if case.is_binding:
        confirmed = "externalProperties" in status or holds_condition(case.obj, "Ready")
        return confirmed and status.get("unbindStatus") != "Succeeded"
    # Old releases wrote neither provisionStatus nor observedGeneration.
    old = not status.get("observedGeneration") and status.get("reconciledGeneration", 0) > 0
    provisioned = status.get("provisionStatus") == "Provisioned"
    return provisioned or (old and not holds_condition(case.obj, "Failed"))


def _current_verb(status: Json) -> Verb | None:
    return Verb(name.lower()) if (name := status.get("currentOperation")) else None


def _operation(case: Case, verb: Verb, request: Request) -> Operation:
    status = status_of(case.obj)
    started = parse_time(time) if (time := status.get("operationStartTime")) else case.now
    polling = bool(status.get("asyncOpInProgress"))
    return Operation(
        verb,
        request,
        Phase.POLLING if polling else Phase.SENT,
        started,
        status.get("observedGeneration") or generation_of(case.obj),
        confirmed=polling,
        sent_keys=tuple(request.parameters) if verb is Verb.UPDATE else None,
        token=status.get("lastOperation") or "",
        polling_deadline=case.now + case.settings.polling_limit if polling else None,
    )


def _refusal(case: Case, mitigating: bool) -> str:
    status = status_of(case.obj)
    tried = status.get("reconciledGeneration" if case.is_binding else "observedGeneration")
    if holds_condition(case.obj, "Failed") and tried == generation_of(case.obj):
        return str(condition_of(case.obj, "Failed").get("message") or "The broker refused it")
    return _UNFINISHED_CLEANUP if mitigating and not status.get("asyncOpInProgress") else ""


def _spec_request(case: Case, held: Request) -> Request:
    """What the spec asks for now, as far as a trigger depends on it."""
    if case.is_binding:
        return held
    return replace(held, plan_id=_offering(case, {}).plan_id)


def _request(case: Case, properties: Json | None) -> Request:
    """The request for the spec, corrected by what the status says was really sent."""
    blind = replace(case, context=replace(case.context, sees_secrets=False))
    if case.is_binding:
        instance, offering = _instance_offering(case)
        request = replace(
            bindings.request_for(blind, instance, offering), binding_id=case.external_id
        )
    else:
        request = _instance_request(blind, properties or {})
    sent = (case.spec if properties is None else properties).get("parameters") or {}
    # A digest under no key is taken as unchanged, so the takeover itself calls no broker.
    secret = {name: "" for name, value in sent.items() if value == REDACTED}
    sources = sources_of(case.spec)
    return replace(request, parameters=sent, parameters_from=sources, secret_digests=secret)


def _instance_request(case: Case, properties: Json) -> Request:
    offering = _offering(case, properties)
    request = instances.request_for(case, offering)
    selector, status = selector_of(case.obj), status_of(case.obj)
    sent_name = properties.get(f"{selector.scope.plan_prefix}ExternalName")
    same_words = selector.plan in ("", sent_name, selector.name_of(offering.plan))
    handled = status.get("observedGeneration", 0) in (0, generation_of(case.obj))
    return replace(
        request,
        plan_selector=selector.plan if same_words else selector.name_of(offering.plan),
        maintenance="",
        update_requests=request.update_requests if handled else 0,
    )


def _offering(case: Case, properties: Json) -> Offering:
    selector = selector_of(case.obj)
    plan_id = properties.get(f"{selector.scope.plan_prefix}ExternalID")
    class_name = (case.spec.get(selector.scope.class_ref) or {}).get("name", "")
    key = case.key._replace(kind=selector.scope.class_kind.name, namespace=selector.namespace)
    class_ = case.view.get(key._replace(name=class_name))
    if class_ and plan_id and (broker := case.view.get(broker_of(class_))):
        for plan in case.view.find(indexes.plans_of(key_of(class_))):
            if spec_of(plan).get("externalID") == plan_id:
                return Offering(broker, class_, plan)
    try:
        offering = instances.offering_of(case)
    except Obstacle as obstacle:
        raise _not_yet(obstacle.message) from obstacle
    if plan_id and plan_id != offering.plan_id:
        raise _not_yet(f"its plan {plan_id} is not in the catalog")
    return offering


def _instance_offering(case: Case) -> tuple[Json, Offering]:
    instance = case.view.get(instance_key(case.obj))
    if instance is None or is_inherited(instance) or not read_journal(instance).accepted:
        raise _not_yet("its instance has not been taken over")
    return bindings.bound_offering(case)


def _not_yet(why: str) -> Obstacle:
    # Quiet, because any write would replace the conditions that say how things stood.
    return Obstacle(NO_PLAN, f"cannot take it over: {why}", Progress.STALLED, quiet=True)


def _with_delivery(case: Case, journal: Journal) -> Journal:
    if not case.is_binding or not journal.accepted:
        return journal
    if not case.context.sees_secrets:
        return replace(journal, delivery=Delivery("", "", case.now))
    secret = case.context.read(credentials.secret_key(case.obj))
    return replace(journal, delivery=credentials.delivery_of(case, secret)) if secret else journal
