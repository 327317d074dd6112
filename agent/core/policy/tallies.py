"""A namespace's instances by price, so that to judge one more takes no pass over the others."""

import weakref
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Final, NamedTuple

from agent.core.cluster import indexes
from agent.core.cluster.indexes import Term
from agent.core.cluster.store import Store
from agent.core.ledger.records import home_of
from agent.core.policy.spending import Charge, Standing, charge_of, identity_of
from agent.model import kinds
from agent.model.holdings import Holding
from agent.model.objects import Json, Key, key_of

_CHARGED: Final = {kinds.INSTANCE.name, kinds.RETAINED.name}
_PRICING: Final = {kind.name for kind in (*kinds.BROKERS, *kinds.CLASSES, *kinds.PLANS)}


class _Group(NamedTuple):
    monthly: tuple[tuple[str, Decimal], ...] | None
    is_live: bool


def _group_of(charge: Charge) -> _Group:
    monthly = None if charge.monthly is None else tuple(sorted(charge.monthly.items()))
    return _Group(monthly, charge.standing is Standing.LIVE)


class Tally:
    """Of one namespace. Objects that stand for one ID count once, as in `charges_of`."""

    def __init__(self, charges: Iterable[Charge] = ()) -> None:
        self._ids: dict[Key, str] = {}
        self._claims = defaultdict[str, dict[Key, Charge]](dict)  # By ID.
        self._counted = defaultdict[_Group, dict[str, Charge]](dict)  # Then by ID.
        for charge in charges:
            self.put(key_of(charge.obj), charge)

    def put(self, key: Key, charge: Charge | None) -> None:
        if (old_id := self._ids.pop(key, None)) is not None:
            self._claim(old_id, key, None)
        if charge:
            self._ids[key] = identity_of(charge.obj)
            self._claim(self._ids[key], key, charge)

    def besides(self, instance: Json) -> list[Holding]:
        own = {identity_of(instance), self._ids.get(key_of(instance))}
        return [
            Holding(count, other.monthly, group.is_live, key_of(other.obj))
            for group, by_id in self._counted.items()
            if (count := len(by_id) - sum(id_ in by_id for id_ in own))
            for other in [next(charge for id_, charge in by_id.items() if id_ not in own)]
        ]

    def _claim(self, id_: str, key: Key, charge: Charge | None) -> None:
        claims = self._claims[id_]
        if claims:
            del self._counted[_group_of(claims[max(claims)])][id_]
        if charge:
            claims[key] = charge
        else:
            del claims[key]
        if claims:
            counted = claims[max(claims)]  # An instance replaces its record.
            self._counted[_group_of(counted)][id_] = counted


class RunningTallies:
    """They follow a store. A namespace is counted when it is first asked about."""

    def __init__(self, store: Store) -> None:
        # A cycle would keep each dry run's copy of the cluster until the next full collection.
        self._store: Store = weakref.proxy(store)
        self._tallies: dict[str, Tally] = {}
        store.listeners.append(self._notice)

    def besides(self, instance: Json) -> list[Holding]:
        namespace = key_of(instance).namespace
        if namespace not in self._tallies:
            objects = sorted(self._store.find(indexes.instances_in(namespace)), key=key_of)
            charges = (charge_of(each, self._store) for each in objects)
            self._tallies[namespace] = Tally(filter(None, charges))
        return self._tallies[namespace].besides(instance)

    def _notice(self, key: Key, before: Json | None, after: Json | None, _: set[Term]) -> None:
        if key.kind in _PRICING:
            self._tallies.clear()
        if key.kind not in _CHARGED:
            return
        if before and (tally := self._tallies.get(home_of(before))):
            tally.put(key, None)
        if after and (tally := self._tallies.get(home_of(after))):
            tally.put(key, charge_of(after, self._store))
