"""A change set: what a sync does, and what a diff shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from agent.model.declarations import Problem, Severity
from agent.model.health import Health, Progress
from agent.model.journal import Author, Verb
from agent.model.objects import Json, Key
from agent.model.sight import Sight
from agent.model.steps import Delete, Write, WriteStatus
from agent.model.supporting import SupportingWrite
from agent.model.workloads import Consumers


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    ADOPT = "adopt"  # The object exists, and this source starts to manage it.
    MOVE = "move"  # A new object takes over the ID of one that goes.
    REATTACH = "reattach"  # A new object takes back a retained instance.
    RETAIN = "retain"  # The object goes, and the broker keeps the instance.
    HAND_OVER = "hand-over"  # Another source declares it now.
    RESUME = "resume"  # The object matches Git, but the broker does not yet.


@dataclass(frozen=True, slots=True)
class Change:
    key: Key
    action: Action
    operations: tuple[Verb, ...] = ()
    file: str = ""
    line: int = 0
    before: Json | None = None
    after: Json | None = None
    # What can be written now, in order. A new object gets its ID as it is created.
    writes: tuple[Write | WriteStatus | Delete | SupportingWrite, ...] = ()
    waits_for: str = ""
    until: datetime | None = None
    undo_until: datetime | None = None  # A revert calls its deprovision off at least until then.
    in_bin: bool = False  # An earlier sync has put it into the recycle bin, and no hold stops it.
    hold: str = ""  # The ID of the hold that stops it.
    drift: bool = False
    notes: tuple[str, ...] = ()
    plan_before: Json | None = None  # The ServicePlan objects of an instance.
    plan_after: Json | None = None
    blocked: bool = False  # What it waits for takes a person.
    unchecked: tuple[str, ...] = ()  # What only the sync itself can find out.
    consumers: Consumers = ()  # Of a binding, or of an instance's bindings. Only a diff has them.

    @property
    def prunes(self) -> bool:
        """Whether it deletes the object, or lets a deletion that has begun go on."""
        return self.action in (Action.DELETE, Action.RESUME)


class HoldReason(StrEnum):
    EMPTY_SOURCE = "empty-source"
    PROBABLE_RENAME = "probable-rename"
    CHANGED_SOURCE = "changed-source"
    MASS_DELETION = "mass-deletion"
    IN_USE = "in-use"


@dataclass(frozen=True, slots=True)
class Hold:
    id: str  # Changes with the set, so that an approval covers exactly what was shown.
    reason: HoldReason
    cause: str
    since: str  # The last revision that was synced before it began.
    leaving: tuple[tuple[Key, str], ...]  # With their UIDs.
    arriving: tuple[Key, ...] = ()
    approved: bool = False
    remedy: str = ""
    consumers: Consumers = None  # They are not stored.
    approver: str = ""
    authors: tuple[tuple[Key, Author], ...] = ()  # Of the commits that removed them, where known.
    unnamed: int = 0  # Of a stored hold: how many more it covers than `leaving` has.


@dataclass(frozen=True, slots=True)
class ChangeSet:
    source: Key
    revision: str = ""
    changes: tuple[Change, ...] = ()
    problems: tuple[Problem, ...] = ()
    holds: tuple[Hold, ...] = ()
    claims: tuple[Key, ...] = ()  # Declared here, but still another source's.
    complete: bool = True
    leaving: str = ""  # Fingerprints of the objects that this revision no longer declares.
    recent_deprovisions: tuple[Json, ...] = ()  # Those within the window, as status stores them.
    destroyed: tuple[Json, ...] = ()  # The instances that were, as status stores them.
    # For reports: what surrounds the changes, from broker to instance to binding to Secret.
    links: frozenset[tuple[Key, Key]] = frozenset()
    unchecked: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # That it may be about another source or cluster than was meant.
    sight: Sight | None = None  # Of the command that made it.

    @property
    def is_partial(self) -> bool:
        return bool(self.sight and self.sight.namespace)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity is Severity.ERROR]

    @property
    def open_holds(self) -> list[Hold]:
        return [hold for hold in self.holds if not hold.approved]


@dataclass(frozen=True, slots=True)
class SyncOutcome:
    """How one `brokersync sync` has ended."""

    started: bool = True  # False if another agent held the Lease throughout.
    timed_out: bool = False
    sources: Mapping[Key, Health] = field(default_factory=dict)
    change_sets: tuple[ChangeSet, ...] = ()  # What is left to do.
    applied: tuple[Change, ...] = ()
    calls: tuple[str, ...] = ()
    unsettled: Mapping[Key, Health] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        healths = [*self.sources.values(), *self.unsettled.values()]
        stuck = [each for each in healths if each.progress in (Progress.STALLED, Progress.FAILED)]
        if any(each.reason != "Held" for each in stuck):
            return 2
        return int(self.timed_out or any(each.progress is not Progress.DONE for each in healths))
