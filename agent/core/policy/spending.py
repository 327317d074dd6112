"""What a namespace has at brokers, and what that costs a month."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum

from agent.core.catalog.offerings import Offering, offering_behind, resolve
from agent.core.catalog.prices import Amounts, monthly_cost
from agent.core.cluster import indexes
from agent.core.cluster.conditions import needs_migration
from agent.core.cluster.journals import read_journal
from agent.core.cluster.store import View
from agent.core.ledger.records import home_of
from agent.model import kinds
from agent.model.health import BlockedError
from agent.model.marks import bin_mark
from agent.model.objects import Json, key_of, spec_of, status_of


class Standing(StrEnum):
    LIVE = "live"
    BIN = "bin"
    RETAINED = "retained"


@dataclass(frozen=True, slots=True)
class Charge:
    """One instance that a broker holds, or may hold."""

    obj: Json  # A ServiceInstance or a RetainedInstance.
    namespace: str
    standing: Standing
    offering: Offering | None  # None if the catalog no longer tells.
    monthly: Amounts | None  # None if it is not known. During a plan change, the higher price.


def charges_in(namespace: str, view: View) -> list[Charge]:
    return charges_of(view.find(indexes.instances_in(namespace)), view)


def charges_of(objects: Iterable[Json], view: View) -> list[Charge]:
    """Of ServiceInstances and RetainedInstances. Two that stand for one ID count once."""
    by_id: dict[str, Charge] = {}
    for obj in sorted(objects, key=key_of):  # An instance replaces its record.
        if charge := charge_of(obj, view):
            by_id[identity_of(obj)] = charge
    return list(by_id.values())


def identity_of(obj: Json) -> str:
    return spec_of(obj).get("externalID") or str(key_of(obj))


def charge_of(obj: Json, view: View) -> Charge | None:
    """None for an instance that no broker has been asked for, and a record of bindings alone."""
    namespace, offerings = home_of(obj), offerings_held(obj, view)
    if obj["kind"] == kinds.RETAINED.name:
        standing, offerings = Standing.RETAINED, offerings or [None]
    else:
        standing = Standing.BIN if bin_mark(obj) else Standing.LIVE
    if not namespace or not offerings:
        return None
    prices = [monthly_cost(each.plan if each else None) for each in offerings]
    return Charge(obj, namespace, standing, offerings[0], _highest(prices))


def offerings_held(obj: Json, view: View) -> list[Offering | None]:
    if needs_migration(obj):  # Service Catalog's status has no IDs to go by.
        with suppress(BlockedError):
            return [resolve(obj, None, view)] if status_of(obj).get("externalProperties") else []
        return [None]
    try:
        journal = read_journal(obj)
    except BlockedError:
        return [None]
    requests = [each for each in journal.requests if not each.binding_id]
    requests += [
        replace(each, plan_id=id_) for each in requests[:1] for id_ in journal.doubted_plans
    ]
    return [offering_behind(each, view) for each in requests]


def _highest(prices: list[Amounts | None]) -> Amounts | None:
    known = [each for each in prices if each is not None]
    if len(known) < len(prices):
        return None
    return {name: max(each.get(name, Decimal()) for each in known) for p in known for name in p}


def sum_of(charges: Iterable[Charge]) -> Amounts:
    """The known prices, for each currency by itself. Whoever shows it must name the others."""
    sums: Amounts = {}
    for charge in charges:
        for currency, amount in (charge.monthly or {}).items():
            sums[currency] = sums.get(currency, Decimal()) + amount
    return dict(sorted(sums.items()))


def budget_of(policy: Json) -> Amounts:
    stated = (spec_of(policy).get("limits") or {}).get("monthlyCost") or {}
    return lowest({currency.upper(): Decimal(str(amount))} for currency, amount in stated.items())


def lowest(budgets: Iterable[Amounts]) -> Amounts:
    """What binds where several budgets do."""
    entries = sorted((entry for budget in budgets for entry in budget.items()), reverse=True)
    return dict(sorted(dict(entries).items()))
