"""Asks the policies before an operation starts. What mends or cleans up needs no permission."""

from dataclasses import replace

from agent.core.catalog.offerings import offering_behind
from agent.core.cluster import indexes
from agent.core.cluster.abridging import inline_part
from agent.core.cluster.journals import read_journal
from agent.core.ledger.binding_ids import is_revoked_now
from agent.core.lifecycle import parameters, retries
from agent.core.lifecycle.given import ReconcileInput
from agent.core.lifecycle.secrets import credentials
from agent.core.policy.choices import Choice, choice_of
from agent.core.policy.floors import check_seen
from agent.core.policy.judge import Wanted, judge
from agent.core.policy.origins import policies_of
from agent.core.policy.overrides import lets_through
from agent.core.policy.selection import without
from agent.core.policy.spending import Charge, charges_of
from agent.core.policy.verdicts import Delay, Refusal
from agent.core.policy.windows import UPGRADE
from agent.core.text.digests import digest
from agent.model import kinds, names
from agent.model.health import Health
from agent.model.journal import Operation, Request, Verb
from agent.model.objects import generation_of, holds_condition, uid_of


def withheld(given: ReconcileInput, operation: Operation) -> Health | None:
    """The health at which to wait, unless the policies let the operation start."""
    try:
        blocked: Refusal | Delay | None = _delay(given, operation)
    except Refusal as refusal:
        blocked = refusal
    if blocked is None:
        return None
    works = given.journal.accepted and not given.leaving and holds_condition(given.obj, "Ready")
    return replace(blocked.health, ready=bool(works))


def is_withheld(decision: object) -> bool:
    return isinstance(decision, Health) and isinstance(decision.blocked, Refusal | Delay)


def _delay(given: ReconcileInput, operation: Operation) -> Delay | None:
    policies = policies_of(given.obj, given.view)
    destroys = operation.verb is Verb.DEPROVISION
    if not (policies or destroys) or _is_exempt(given, operation):
        return None
    if destroys:
        check_seen(given.view)
    wanted, change = _wanted(given, operation), _change_id(given, operation)
    is_waived = given.key in given.context.undelayed
    in_force = [
        without(each, "windows", "upgrades") if is_waived or lets_through(each, change) else each
        for each in policies
    ]
    pending, besides = _unstored(given) if wanted.choice else [], given.context.besides
    delay = judge(
        wanted, given.view, given.now, policies=in_force, pending=pending, besides=besides
    )
    if delay:
        delay.change = change
    return delay


def _unstored(given: ReconcileInput) -> list[Charge]:
    """The namespace's intents that the view does not show yet."""
    place, intents = (kinds.INSTANCE.name, given.home), given.context.intents.items()
    return charges_of(
        (obj for key, obj in intents if (key.kind, key.namespace) == place), given.view
    )


def _change_id(given: ReconcileInput, operation: Operation) -> str:
    """The same for each try of one change, and for no later change."""
    held = given.journal.accepted
    start = (held.id, held.secret_versions) if held else ()  # Each try of a bind has a new ID.
    essence = [
        (r.instance_id, r.plan_id, r.maintenance, r.secret_digests, r.context, r.rotations)
        for r in filter(None, (held, operation.request))
    ]
    return digest([uid_of(given.obj), generation_of(given.obj), operation.verb, start, essence])


def _is_exempt(given: ReconcileInput, operation: Operation) -> bool:
    journal, request = given.journal, operation.request
    leftover, accepted = journal.leftover(request.id), journal.accepted
    match operation.verb:
        case Verb.PROVISION:  # The broker may have had this very request.
            return bool(leftover and leftover.unsure and _is_the_same(leftover.request, request))
        case Verb.UPDATE if accepted and _is_upgrade(accepted, request):
            return _holds_up_a_repair(given)
        case Verb.UPDATE:  # Its answer only tells what the broker holds.
            return bool(
                journal.doubted is not None and accepted and _is_the_same(accepted, request)
            )
        case Verb.BIND:
            return _mends_credentials(given)
        case Verb.UNBIND:
            return leftover is not None or given.is_in_a_deleted_namespace
        case _:
            return leftover is not None and not given.is_record


def _is_the_same(earlier: Request, request: Request) -> bool:
    return (earlier.plan_id, earlier.update_requests) == (
        request.plan_id,
        request.update_requests,
    ) and not parameters.edited_keys(earlier, request)


def _is_upgrade(accepted: Request, request: Request) -> bool:
    return accepted.plan_id == request.plan_id and accepted.maintenance != request.maintenance


def _holds_up_a_repair(given: ReconcileInput) -> bool:
    """Some brokers bind nothing to an instance that they want upgraded."""
    for binding in given.view.find(indexes.bindings_naming(given.key)):
        its = replace(given, obj=binding, journal=read_journal(binding))
        retry = its.journal.setbacks.get(Verb.BIND)
        if retry and retry.reason == retries.UPGRADE_REQUIRED and _mends_credentials(its):
            return True
    return False


def _mends_credentials(given: ReconcileInput) -> bool:
    """They are lost, in doubt or leaked, or they could expire during a wait."""
    journal, accepted = given.journal, given.journal.accepted
    if accepted is None:
        return bool(journal.recovered or given.annotation(names.REVOKE))
    if journal.credentials_lost or journal.doubted is not None:
        return True
    delivery = credentials.current_delivery(given, accepted)
    expires = delivery and (delivery.renew_before or delivery.expires_at)
    return delivery is None or bool(expires) or is_revoked_now(given.obj, accepted)


def _wanted(given: ReconcileInput, operation: Operation) -> Wanted:
    accepted, request = given.journal.accepted, operation.request
    wanted = Wanted(given.obj, given.home, operation.verb)
    if operation.verb not in (Verb.PROVISION, Verb.UPDATE):
        return wanted
    if accepted is None:
        return replace(wanted, choice=_with_values(given, request))
    is_upgrade = _is_upgrade(accepted, request)
    # A plan is to be had only in its current version, so a change of plan may be an upgrade too.
    if is_upgrade or request.maintenance not in ("", accepted.maintenance):
        is_automatic = given.annotation(names.UPGRADE) == "auto" and not given.leaving
        wanted = replace(wanted, operation=UPGRADE, wave=request if is_automatic else None)
    if is_upgrade:
        return wanted
    return replace(
        wanted,
        choice=_with_values(given, request),
        current=_choice(given, accepted),
        changed=parameters.changed_keys(accepted, request),
    )


def _with_values(given: ReconcileInput, request: Request) -> Choice:
    return replace(
        _choice(given, request),
        parameters=parameters.real_values(given, request),
        is_partial=bool(request.parameters_from) and not given.context.sees_secrets,
    )


def _choice(given: ReconcileInput, request: Request) -> Choice:
    offering = offering_behind(request, given.view)
    choice = choice_of(offering) if offering else Choice("")
    return replace(choice, parameters=inline_part(request), secret_keys=request.secret_digests)
