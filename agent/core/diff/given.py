"""All that a change set is made from, with the live objects matched against the declarations."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from agent.core.cluster.store import Store
from agent.core.diff.supporting.comparison import outline
from agent.core.diff.supporting.inventory import SupportingInventory, is_never_pruned
from agent.core.ledger.positions import has_just_recovered
from agent.core.policy.trust import Trust, trust_in
from agent.core.prune.holds import stored_holds
from agent.model.declarations import Declaration, Declarations
from agent.model.objects import Json, Key
from agent.model.settings import Installation, Settings
from agent.model.sources import Revision, Source


@dataclass(frozen=True, slots=True)
class Inventory:
    changed: list[Declaration] = field(default_factory=list)
    undeclared: list[Json] = field(default_factory=list)
    owned: list[Json] = field(default_factory=list)
    # Records of this source's undeclared instances, by their old names.
    retained: dict[Key, Json] = field(default_factory=dict)
    maybe_renamed: frozenset[Key] = frozenset()  # Those of them whose removal has to be traced.
    may_clash: bool = True  # Two declarations may name the same Secret or ID.

    def with_maybe_renamed(self, stored: Json) -> "Inventory":
        """After a recovery, any record's declaration may have left since the last sync."""
        held = {key for hold in stored_holds(stored) for key, _ in hold.leaving}
        keys = self.retained.keys() if has_just_recovered(stored) else self.retained.keys() & held
        return replace(self, maybe_renamed=frozenset(keys))

    def with_supporting(self, supporting: SupportingInventory | None) -> "Inventory":
        """So that they pass the same guards as all else that leaves, and join the same holds."""
        live = supporting.undeclared().values() if supporting else ()
        undeclared = [outline(obj) for _, obj in live if not is_never_pruned(obj)]
        return replace(self, undeclared=self.undeclared + undeclared)


@dataclass(frozen=True)
class DiffInput:
    source: Source
    stored: Json  # The GitSource, whose status and annotations carry holds and approvals.
    revision: Revision
    view: Store
    now: datetime
    inventory: Inventory = field(default_factory=Inventory)
    supporting: SupportingInventory | None = None  # If the source names other kinds.
    settings: Settings = field(default_factory=Settings)
    installation: Installation = field(default_factory=Installation)
    for_diff: bool = False  # A diff also names the operations of objects that match Git.

    @property
    def declarations(self) -> Declarations:
        return self.revision.declarations

    @cached_property
    def trust(self) -> Trust:
        return trust_in(self.source.key, self.view, self.settings)

    def unchanged(self) -> Iterator[tuple[Declaration, Json]]:
        """The declarations that match their objects."""
        changed = {each.key for each in self.inventory.changed}
        for key, declaration in self.declarations.valid.items():
            if key not in changed and (live := self.view.get(key)):
                yield declaration, live
