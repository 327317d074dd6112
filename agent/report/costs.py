"""Prices, as the Open Service Broker profile has a plan publish them in `metadata.costs`."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, Final, NamedTuple, TypeAlias

from agent.model.journal import Verb
from agent.model.objects import Json, key_of, spec_of
from agent.model.plans import Change

_MOST: Final = 10**15
_PERIODS: Final = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}


class Price(NamedTuple):
    currency: str
    unit: str
    amount: Decimal


Cost: TypeAlias = tuple[Price, ...]


def cost_of(plan: Json | None) -> Cost | None:
    """None if that is not known: the plan is not free, and publishes no price."""
    if plan is None:
        return None
    published = tuple(_prices((spec_of(plan).get("externalMetadata") or {}).get("costs")))
    return total(published) if published or spec_of(plan).get("free") else None


def _prices(costs: Any) -> Iterator[Price]:
    for entry in costs if isinstance(costs, list) else ():
        amounts = entry.get("amount") if isinstance(entry, dict) else None
        for currency, amount in amounts.items() if isinstance(amounts, dict) else ():
            if type(amount) in (int, float) and abs(amount) < _MOST:
                unit = str(entry.get("unit") or "unit")[:80]
                unit = _PERIODS.get(unit.lower(), unit)
                yield Price(currency[:20].upper(), unit, Decimal(str(amount)))


def change_in_cost(change: Change) -> Cost | None:
    """Only calls count: an adopted or a retained instance costs what it did."""
    before, after = change.plan_before, change.plan_after
    moves = bool(before and after and key_of(before) != key_of(after))
    resized = moves and Verb.UPDATE in change.operations
    old = cost_of(before) if resized or Verb.DEPROVISION in change.operations else ()
    new = cost_of(after) if resized or Verb.PROVISION in change.operations else ()
    if old is None or new is None:
        return None
    return total((*new, *(price._replace(amount=-price.amount) for price in old)))


def total(prices: Iterable[Price]) -> Cost:
    sums: dict[tuple[str, str], Decimal] = {}
    for currency, unit, amount in prices:
        sums[currency, unit] = sums.get((currency, unit), Decimal()) + amount
    return tuple(Price(*basis, amount) for basis, amount in sorted(sums.items()) if amount)


def cost_text(cost: Cost, *, signed: bool = True) -> str:
    def figure(amount: Decimal) -> str:
        places = ".2" if amount == round(amount, 2) else ""
        return f"{amount:{'+' * signed},{places}f}"

    return ", ".join(f"{figure(p.amount)} {p.currency} per {p.unit}" for p in cost)


def cost_json(cost: Cost) -> list[Json]:
    return [price._asdict() | {"amount": float(price.amount)} for price in cost]
