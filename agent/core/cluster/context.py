"""Everything besides the object and the time that a decision may depend on."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import ParamSpec

from agent.core.cluster.store import View
from agent.model.holdings import HoldingsBesides
from agent.model.ledger import Recorded
from agent.model.objects import Json, Key
from agent.model.settings import Installation, Settings
from agent.model.steps import Read, Step
from agent.model.verdicts import Verdict

_P = ParamSpec("_P")


class MintEvidence(Enum):
    """What this very process knows of a minted ID. A backup would bring a stored copy back."""

    MADE = auto()  # It generated the ID, and has not seen it succeed.
    ABSENT = auto()  # The broker told it that nothing usable exists under the ID.
    NONE = auto()  # It asked, in vain. It asks again before the next attempt.

    @property
    def proves_unused(self) -> bool:
        return self is not MintEvidence.NONE


@dataclass(frozen=True, slots=True)
class Streak:
    """Repairs of one subject, each soon after the last. Not in status, which may be undone too."""

    goal: str
    count: int
    last: datetime
    writers: tuple[str, ...]  # The other field managers of the repaired object, newest first.
    version: str  # What the last repair was stored as, whatever admission made of it.


class Unread(Exception):
    def __init__(self, key: Key) -> None:
        self.key = key


@dataclass(frozen=True, slots=True)
class Context:
    view: View
    settings: Settings = field(default_factory=Settings)
    installation: Installation = field(default_factory=Installation)
    fetched: Mapping[Key, Json | None] = field(default_factory=dict)
    minted: Container[tuple[Key, str]] = ()  # IDs that this process made, and has not yet recorded.
    new_id: str = ""  # Random, for a decision that needs one.
    jitter: float = 0.0
    # A dry run sees none. It takes them as unchanged, except these, by namespace, name and key.
    sees_secrets: bool = True
    edited_secrets: Container[tuple[str, str, str]] = ()
    evidence: Mapping[Key, Mapping[str, MintEvidence]] = field(default_factory=dict)  # By ID.
    streaks: Mapping[Key, Mapping[str, Streak]] = field(default_factory=dict)  # By subject.
    stripped: Mapping[Key, datetime] = field(default_factory=dict)  # When a finalizer went.
    verdicts: Mapping[Key, Verdict] = field(default_factory=dict)  # On the current versions.
    ledgers: Mapping[Key, Recorded] | None = None  # By source. A dry run waits for none.
    # Intents that may be stored, though the view does not show them. They count against limits.
    intents: Mapping[Key, Json] = field(default_factory=dict)
    besides: HoldingsBesides | None = None  # A dry run keeps count of each namespace.
    undelayed: Container[Key] = ()  # A dry run notes what waits for a policy, and then goes on.

    def read(self, key: Key) -> Json | None:
        """The whole, current object. The decision is made again once it has been fetched."""
        self.view.get(key)  # Makes a later change to it count.
        if not self.sees_secrets:
            return None
        if key not in self.fetched:
            raise Unread(key)
        return self.fetched[key]


def reading_as_needed(decision: Callable[_P, Step]) -> Callable[_P, Step]:
    def deciding(*args: _P.args, **kwargs: _P.kwargs) -> Step:
        try:
            return decision(*args, **kwargs)
        except Unread as unread:
            return Read(unread.key)

    return deciding
