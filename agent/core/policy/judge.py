"""Judges an operation by a tenant's grants, and by every ServicePolicy of its namespace."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.core.catalog.offerings import selector_of
from agent.core.cluster.store import View
from agent.core.policy.choices import Choice, parameter_breaches, plan_breaches
from agent.core.policy.grants import PLANS
from agent.core.policy.limits import has_limits, limit_breaches
from agent.core.policy.selection import policies_for
from agent.core.policy.spending import Charge, charges_in
from agent.core.policy.tallies import Tally
from agent.core.policy.trust import Trust
from agent.core.policy.verdicts import BREACH, OVER_LIMIT, Delay, Refusal
from agent.core.policy.waves import wave_delay
from agent.core.policy.windows import UPGRADE, window_delay
from agent.model.holdings import Holding, HoldingsBesides
from agent.model.journal import Request
from agent.model.objects import Json


@dataclass(frozen=True, slots=True)
class Wanted:
    obj: Json
    namespace: str
    operation: str = ""  # As a window names it. Empty where no call is to start.
    choice: Choice | None = None  # If it sets an instance's plan or parameters.
    current: Choice | None = None  # What counts for that instance already.
    changed: Collection[str] = ()  # The parameters in which the two differ.
    wave: Request | None = None  # An upgrade that nobody has asked for by its version.


def judge(
    wanted: Wanted,
    view: View,
    now: datetime,
    *,
    policies: Sequence[Json] | None = None,
    grants: Trust | None = None,
    pending: Sequence[Charge] = (),
    besides: HoldingsBesides | None = None,
) -> Delay | None:
    """None if it may go ahead now. Raises BlockedError if waiting would not help.

    `grants` bind only what comes through Git. Under a limit, the namespace is counted from the view
    and what is `pending` there, unless a caller that judges many keeps count with `besides`.
    """
    policies = policies_for(wanted.namespace, view) if policies is None else policies
    if wanted.choice:
        _check_choice(wanted, wanted.choice, policies, grants)
        if has_limits(policies) and _is_another_plan(wanted, wanted.choice):
            besides = besides or Tally([*charges_in(wanted.namespace, view), *pending]).besides
            _check_limits(wanted, wanted.choice, policies, besides(wanted.obj))
    return _delay(wanted, policies, view, now) if wanted.operation else None


def _is_another_plan(wanted: Wanted, choice: Choice) -> bool:
    return wanted.current is None or wanted.current.plan != choice.plan


def _check_choice(
    wanted: Wanted, choice: Choice, policies: Sequence[Json], grants: Trust | None
) -> None:
    selector, is_new = selector_of(wanted.obj), _is_another_plan(wanted, choice)
    path = ("spec", selector.plan_field)
    if is_new and grants and not selector.namespace:  # A tenant's own broker needs no grant.
        grants.require(PLANS, choice.plan, path)
    breaches = [b for policy in policies if is_new for b in plan_breaches(policy, choice, path)]
    for policy in policies if is_new or wanted.changed else ():
        breaches += parameter_breaches(policy, choice, wanted.current, wanted.changed)
    if breaches:
        raise Refusal(BREACH, breaches)


def _check_limits(
    wanted: Wanted, choice: Choice, policies: Sequence[Json], others: Sequence[Holding]
) -> None:
    path = ("spec", selector_of(wanted.obj).plan_field)
    if breaches := list(limit_breaches(policies, choice, wanted.current, others, path)):
        raise Refusal(OVER_LIMIT, breaches)


def _delay(wanted: Wanted, policies: Sequence[Json], view: View, now: datetime) -> Delay | None:
    """The first thing that it waits for, with every policy that an override must lift."""
    upgrade, home = wanted.wave, wanted.namespace
    waves = [wave_delay(each, home, upgrade, view, now) for each in policies] if upgrade else []
    delays = [each for each in (*waves, window_delay(policies, wanted.operation, now)) if each]
    if not delays:
        return None
    first, lifted = delays[0], sorted({name for each in delays for name in each.policies})
    is_plan_change = wanted.operation == UPGRADE and wanted.choice
    awaited = first.awaited + (" (its new plan brings a new version)" if is_plan_change else "")
    return Delay(first.reason, awaited, first.health.until, lifted)
