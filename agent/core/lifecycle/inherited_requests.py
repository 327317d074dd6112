"""Rebuilding a request that Service Catalog sent, from the little that it kept in status."""

from dataclasses import replace
from typing import Any

from agent.core import go_json, indexes
from agent.core.catalog.offerings import NO_PLAN, Offering, broker_of, selector_of
from agent.core.lifecycle import bindings, instances
from agent.core.lifecycle.case import Case
from agent.core.lifecycle.parameters import sources_of
from agent.model.journal import REDACTED, Request
from agent.model.objects import Json, Key, generation_of, key_of, spec_of, status_of
from agent.model.standings import Obstacle


def request_behind(case: Case, properties: Json | None) -> Request:
    """The request for the spec, corrected by what the properties say was really sent."""
    blind = replace(case, context=replace(case.context, sees_secrets=False))
    if case.is_binding:
        request = bindings.request_for(blind, *bindings.bound_offering(case))
        request = replace(request, binding_id=case.external_id)
    else:
        request = _instance_request(blind, properties or {})
    declared = case.spec.get("parameters") or {}
    sent = declared if properties is None else properties.get("parameters") or {}
    return replace(
        request,
        parameters={name: _unrounded(sent[name], declared.get(name)) for name in sent},
        parameters_from=sources_of(case.spec),
        # A digest under no key is taken as unchanged, so the takeover itself calls no broker.
        secret_digests={name: "" for name in sent if sent[name] == REDACTED != declared.get(name)},
    )


def _unrounded(sent: Any, declared: Any) -> Any:
    """Service Catalog rounded large integers, which is no reason for an update."""
    return declared if go_json.checksum(sent) == go_json.checksum(declared) else sent


def _instance_request(case: Case, properties: Json) -> Request:
    selector, status = selector_of(case.obj), status_of(case.obj)
    offering = _offering(case, properties.get(f"{selector.scope.plan_prefix}ExternalID") or "")
    request = instances.request_for(case, offering)
    observed = status.get("observedGeneration") or status.get("reconciledGeneration")
    return replace(
        request,
        plan_selector=_plan_selector(case, offering, properties),
        maintenance="",
        update_requests=request.update_requests if observed == generation_of(case.obj) else 0,
    )


def _plan_selector(case: Case, offering: Offering, properties: Json) -> str:
    """The spec's word for the plan, if it means the one in use, however that was renamed since."""
    selector = selector_of(case.obj)
    plans = case.view.find(indexes.plans_of(key_of(offering.class_)))
    finished = status_of(case.obj).get("reconciledGeneration") == generation_of(case.obj)
    outdated = finished and selector.plan not in map(selector.name_of, plans)
    as_sent = selector.plan == properties.get(f"{selector.scope.plan_prefix}ExternalName")
    return selector.plan if outdated or as_sent else selector.name_of(offering.plan)


def _offering(case: Case, plan_id: str) -> Offering:
    selector = selector_of(case.obj)
    class_name = (case.spec.get(selector.scope.class_ref) or {}).get("name", "")
    class_ = case.view.get(Key(selector.scope.class_kind.name, selector.namespace, class_name))
    if class_ and (broker := case.view.get(broker_of(class_))):
        for plan in case.view.find(indexes.plans_of(key_of(class_))):
            if spec_of(plan).get("externalID") == plan_id:
                return Offering(broker, class_, plan)
    try:
        offering = instances.offering_of(case)
    except Obstacle as obstacle:
        raise _not_yet(obstacle.reason, obstacle.message) from obstacle
    if plan_id not in ("", offering.plan_id):
        raise _not_yet(NO_PLAN, f"its plan {plan_id} is not in the catalog")
    return offering


def _not_yet(reason: str, why: str) -> Obstacle:
    message = f"it cannot be taken over from Service Catalog: {why}"
    return Obstacle(reason, message, suggestion="register its broker again, or abandon it")
