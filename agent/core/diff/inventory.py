"""Matches a source's declarations against the live objects, looking only at what has changed."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import compress
from typing import TypeVar

from agent.core.cluster import indexes
from agent.core.cluster.ownership import is_owned_by, source_label
from agent.core.cluster.store import View
from agent.core.diff.checks import Claim, claims_of
from agent.core.diff.desired import desired, differs
from agent.core.diff.given import Inventory
from agent.core.ledger.records import origin_of
from agent.model import kinds
from agent.model.declarations import Declaration, Declarations
from agent.model.memo import differences
from agent.model.objects import Json, Key, is_deleting, key_of, status_of

_T = TypeVar("_T")


def inventory_of(source: Key, declarations: Declarations, view: View) -> Inventory:
    return InventoryTracker(source).take(declarations, view)


class InventoryTracker:
    """A declaration that has matched an object goes on doing so until either is replaced."""

    def __init__(self, source: Key) -> None:
        self._source = source
        self._declarations = Declarations()
        self._labelled: list[Json] = []
        self._unmatched: list[Key] = []
        self._claims = Counter[Claim]()

    def take(self, declarations: Declarations, view: View) -> Inventory:
        source, valid = self._source, declarations.valid
        labelled = view.find(indexes.labelled_for(source_label(source)))
        edited = differences(self._declarations.valid.values(), valid.values())
        written = differences(self._labelled, labelled)
        in_doubt = {*self._unmatched, *(each.key for each in edited), *map(key_of, written)}
        unmatched = [key for key in in_doubt if self._differs(valid.get(key), view.get(key), view)]
        self._count_claims(edited, declarations)
        self._declarations, self._labelled, self._unmatched = declarations, labelled, unmatched

        def is_declared(key: Key) -> bool:
            return key in valid or key in declarations.frozen

        odd = _in_order(map(view.get, unmatched), labelled)
        others = {id(obj) for obj in odd if not is_owned_by(obj, source)}
        return Inventory(
            changed=_in_order(map(valid.get, unmatched), valid.values()),
            undeclared=[o for o in odd if id(o) not in others and not is_declared(key_of(o))],
            owned=[obj for obj in labelled if id(obj) not in others] if others else labelled,
            retained={k: each for k, each in _records(source, view).items() if not is_declared(k)},
            may_clash=self._claims.total() > len(self._claims),
        )

    def _differs(self, declaration: Declaration | None, live: Json | None, view: View) -> bool:
        if declaration is None or live is None:
            return bool(declaration or live)
        if is_deleting(live) or "pruneMark" in status_of(live):
            return True
        stated = declaration.body["spec"].get("externalID")
        if stated and stated != live["spec"].get("externalID"):
            return True
        return differs(live, desired(declaration, live, self._source, view, None))

    def _count_claims(self, edited: list[Declaration], declarations: Declarations) -> None:
        for each in edited:
            for claim in claims_of(each):
                self._claims[claim] += 1 if declarations.valid.get(each.key) is each else -1
                if not self._claims[claim]:
                    del self._claims[claim]


def _in_order(some: Iterable[_T | None], everything: Collection[_T]) -> list[_T]:
    """By identity, since looking into each of thousands would take longer than all else."""
    ids = {id(each) for each in some if each}
    return list(compress(everything, map(ids.__contains__, map(id, everything)))) if ids else []


def _records(source: Key, view: View) -> dict[Key, Json]:
    return {
        Key(kinds.INSTANCE.name, origin["namespace"], origin["name"]): record
        for record in view.find(indexes.of_kind(kinds.RETAINED))
        if (origin := origin_of(record)).get("source") == source.path
    }
