"""A change set as a reviewer reads it. Every format of a report is made from this one view."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Final

from agent.core.catalog.prices import Cost, total
from agent.core.text.wording import counted, some
from agent.model import kinds
from agent.model.changes import Action, Change, ChangeSet
from agent.model.journal import Verb
from agent.model.objects import Key, is_deleting, spec_of
from agent.report.costs import change_in_cost, cost_text
from agent.report.diff.fields import FieldChange, field_changes
from agent.report.diff.sentences import consequence, headline
from agent.report.origin import origin_line


class Section(StrEnum):
    DESTRUCTIVE = "destructive"
    CHANGES = "changes"
    DRIFT = "drift"
    IN_FLIGHT = "in-flight"
    RECYCLE_BIN = "recycle-bin"


TITLES: Final = {
    Section.DESTRUCTIVE: "Destructive",
    Section.CHANGES: "Changes",
    Section.DRIFT: "Drift: hand edits that are undone",
    Section.IN_FLIGHT: "Still in flight",
    Section.RECYCLE_BIN: "Already in the recycle bin",
}
_SIGNS: Final = {Action.CREATE: "+", Action.DELETE: "-", Action.RESUME: "…", Action.UPDATE: "~"}
_NO_PRICE: Final = "The cost, where no price is known"


@dataclass(frozen=True, slots=True)
class Entry:
    change: Change
    section: Section
    fields: tuple[FieldChange, ...]
    bindings: tuple[Key, ...]  # Of an instance.
    secrets: tuple[Key, ...]
    cost: Cost | None
    is_certain: bool

    @property
    def sign(self) -> str:
        return "-" if self.section is Section.DESTRUCTIVE else _SIGNS.get(self.change.action, ">")

    @property
    def is_destructive(self) -> bool:
        return self.section in (Section.DESTRUCTIVE, Section.RECYCLE_BIN)

    @property
    def place(self) -> str:
        return f"{self.change.file}:{self.change.line}" if self.change.file else ""

    @property
    def pause(self) -> str:
        """Why the next sync may not carry it out."""
        otherwise = "" if self.is_certain or self.change.in_bin else "not certain"
        return "held" if self.change.hold else "blocked" if self.change.blocked else otherwise

    @property
    def aside(self) -> str:
        return f" ({self.pause})" if self.pause else ""

    @property
    def effect(self) -> str:
        """The broker calls, and what they mean."""
        calls = ", then ".join(self.change.operations) or f"{self.change.action}, no broker call"
        return ": ".join(
            filter(None, (calls, consequence(self.change, is_certain=self.is_certain)))
        )

    @property
    def remarks(self) -> Iterator[str]:
        change = self.change
        if change.action is Action.MOVE and change.before:
            metadata = change.before["metadata"]
            yield f"Moved from {metadata['namespace']}/{metadata['name']}."
        for noun, keys in (("Binding", self.bindings), ("Secret", self.secrets)):
            if keys:
                yield f"{noun}{'s' * (len(keys) > 1)}: {some([f'`{key.name}`' for key in keys])}"
        if change.consumers:
            yield f"Used by {some([*map(str, change.consumers)])}."
        if self.cost:
            yield f"Cost: {cost_text(self.cost)}"
        if change.waits_for:
            yield f"Waits for {change.waits_for}."
        yield from change.notes


@dataclass(frozen=True, slots=True)
class Review:
    change_set: ChangeSet
    headline: str
    entries: tuple[Entry, ...]  # Destruction first.
    cost: Cost  # Once everything is applied, held changes too.
    unchecked: dict[str, list[Key]]  # With the objects that it concerns, if not all.

    def section(self, section: Section) -> list[Entry]:
        return [entry for entry in self.entries if entry.section is section]

    @property
    def is_destructive(self) -> bool:
        """Apart from what is in the recycle bin already."""
        return bool(self.section(Section.DESTRUCTIVE))

    @property
    def totals(self) -> str:
        entries = [entry for entry in self.entries if not entry.change.in_bin]
        counts = Counter(verb for entry in entries for verb in entry.change.operations)
        calls = ", ".join(f"{counts[verb]:,} {verb}" for verb in Verb if counts[verb])
        prices = total(price for entry in entries for price in entry.cost or ())
        cost = f" Cost: {cost_text(prices)}." if prices else ""
        title = "Possible broker calls" if self.change_set.is_partial else "Broker calls"
        return f"{counted(len(entries), 'change')}. {title}: {calls or 'none'}.{cost}"

    @property
    def origin(self) -> str:
        """The cluster and the source. Empty unless a command has made the change set."""
        made = self.change_set
        return f"{origin_line(made.sight)}, {made.source}" if made.sight else ""

    @property
    def unchecked_lines(self) -> Iterator[str]:
        for what, keys in self.unchecked.items():
            yield f"{what}: {some([*dict.fromkeys(key.path for key in keys)])}" if keys else what

    @property
    def exit_code(self) -> int:
        differs = bool(self.entries or self.change_set.open_holds)
        return 2 if self.change_set.errors else int(differs)


def review_of(change_set: ChangeSet) -> Review:
    below: dict[Key, list[Key]] = {}
    for upper, lower in sorted(change_set.links):
        below.setdefault(upper, []).append(lower)
    is_certain = not change_set.is_partial
    entries = sorted((_entry_of(each, below, is_certain) for each in change_set.changes), key=_rank)
    unchecked: dict[str, list[Key]] = {what: [] for what in change_set.unchecked}
    for entry in entries:
        for what in (*entry.change.unchecked, *[_NO_PRICE] * (entry.cost is None)):
            unchecked.setdefault(what, []).append(entry.change.key)
    return Review(
        change_set,
        headline(change_set.changes, len(change_set.errors), is_certain=is_certain),
        tuple(entries),
        total(price for entry in entries for price in entry.cost or ()),
        unchecked,
    )


def _entry_of(change: Change, below: dict[Key, list[Key]], is_certain: bool) -> Entry:
    key = change.key
    bindings = below.get(key, []) if key.kind == kinds.INSTANCE.name else []
    holders = [key] if key.kind == kinds.BINDING.name else bindings
    return Entry(
        change,
        _section_of(change),
        field_changes(change.before, change.after) if change.after else (),
        tuple(bindings),
        tuple(secret for holder in holders for secret in below.get(holder, ())),
        change_in_cost(change),
        is_certain,
    )


def _section_of(change: Change) -> Section:
    if change.in_bin:
        return Section.RECYCLE_BIN
    goes = change.action is Action.DELETE or (change.before and is_deleting(change.before))
    if Verb.DEPROVISION in change.operations or (goes and Verb.UNBIND in change.operations):
        return Section.DESTRUCTIVE
    if change.action is Action.RESUME:
        return Section.IN_FLIGHT
    return Section.DRIFT if change.drift else Section.CHANGES


def _rank(entry: Entry) -> tuple[int, bool, str, str, bool, str]:
    """Lost data comes before lost credentials. Otherwise, a binding follows its instance."""
    change, key = entry.change, entry.change.key
    instance = (spec_of(change.after or change.before or {}).get("instanceRef") or {}).get("name")
    return (
        list(Section).index(entry.section),
        Verb.DEPROVISION not in change.operations,
        key.namespace,
        instance or key.name,
        bool(instance),
        key.name,
    )
