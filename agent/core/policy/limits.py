"""A namespace's largest count and its budget. Only what adds to them is refused."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from agent.core.catalog.prices import Amounts
from agent.core.policy.choices import Choice
from agent.core.policy.spending import budget_of
from agent.core.policy.verdicts import title_of
from agent.core.schema.violations import Violation
from agent.core.text.wording import counted
from agent.model.declarations import FieldPath
from agent.model.holdings import Holding
from agent.model.objects import Json, spec_of


def has_limits(policies: Sequence[Json]) -> bool:
    return any(spec_of(policy).get("limits") for policy in policies)


def limit_breaches(
    policies: Sequence[Json],
    wanted: Choice,
    current: Choice | None,
    others: Sequence[Holding],
    plan_path: FieldPath,
) -> Iterator[Violation]:
    """`others` is what else the namespace has."""
    budgeted = {currency for policy in policies for currency in budget_of(policy)}
    count = sum(each.count for each in others)
    for policy in policies:
        most = (spec_of(policy).get("limits") or {}).get("instances")
        if current is None and most is not None and count >= most:
            allows = f"{title_of(policy)} allows this namespace {counted(most, 'instance')}"
            yield Violation((), f"{allows}, and it has {count}", _advice(others))
        for excess, advice in _excesses(budget_of(policy), budgeted, wanted, current, others):
            yield Violation(plan_path, f"{title_of(policy)} {excess}", advice)


def _excesses(
    budget: Amounts,
    budgeted: set[str],
    wanted: Choice,
    current: Choice | None,
    others: Sequence[Holding],
) -> Iterator[tuple[str, str]]:
    price, before = wanted.monthly, (current and current.monthly) or {}
    rising = [c for c, amount in (price or {}).items() if amount > before.get(c, 0)]
    if not budget or (price is not None and not rising):
        return
    if price is None or _is_unknown(price, budgeted):
        lack = f"the plan `{wanted.plan}` has no monthly price in {' or '.join(sorted(budgeted))}"
        yield f"sets a budget, and {lack}", "choose a plan that has one"
        return
    unknown = [each for each in others if _is_unknown(each.monthly, budgeted)]
    for currency in sorted(budget.keys() & rising):
        allows = f"allows this namespace {_money(budget[currency], currency)} a month"
        spent = (each.count * (each.monthly or {}).get(currency, Decimal()) for each in others)
        total = sum(spent, price[currency])
        if total > budget[currency]:
            makes = f"`{wanted.plan}` for {_money(price[currency], currency)} would make it"
            yield f"{allows}, and {makes} {_money(total, currency)}", _advice(others)
        elif unknown:
            advice = "move that one to a plan with a price, or remove it"
            yield f"{allows}, and the price of {unknown[0].example} is not known", advice


def _is_unknown(price: Amounts | None, budgeted: set[str]) -> bool:
    """A price in another currency says nothing of what it takes from the budget."""
    return price is None or (any(price.values()) and budgeted.isdisjoint(price))


def _money(amount: Decimal, currency: str) -> str:
    return f"{amount:,.2f} {currency}"


def _advice(others: Sequence[Holding]) -> str:
    idle = sum(each.count for each in others if not each.is_live)
    counts = f"that includes {idle} retained or in the recycle bin, so " if idle else ""
    return f"{counts}make room, or ask the administrator for more"
