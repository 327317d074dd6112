"""What a forge is told about a commit. The GitSource's status records what it has been told."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Final

from agent.core.cluster.conditions import health_of
from agent.core.source.status import HELD, SUSPENDED, UNREADABLE, is_rolled_out
from agent.model.errors import RefusedCommitError
from agent.model.forges import CommitState
from agent.model.health import Health, Progress
from agent.model.objects import Json, status_of

_RECORD: Final = "commitStatus"
_REFUSED: Final = "refusedRevision"
_MOST_POSTS: Final = 50  # For one commit, before its success. GitHub takes 1,000.
_MOST_OVERTAKEN: Final = 10
_SHORTEST_COMMIT_ID: Final = 4


@dataclass(frozen=True, slots=True)
class CommitStatus:
    revision: str = ""
    context: str = ""
    state: str = ""
    description: str = ""
    posts: int = 0
    # Earlier commits that were left pending, and so share the outcome of this one.
    overtaken: tuple[str, ...] = ()

    @property
    def is_outcome(self) -> bool:
        return self.state != CommitState.PENDING


def next_report(stored: Json, context: str) -> CommitStatus | None:
    """None if the forge knows all that there is to know."""
    health = health_of(stored)
    revision = status_of(stored).get(_REFUSED if health.reason == UNREADABLE else "revision")
    if not revision or health.reason in (SUSPENDED.reason, "Pending"):
        return None  # These say nothing about the commit.
    last = _last_report(stored)
    if last.context != context:
        last = CommitStatus()
    state, description = _in_forge_terms(health, is_rolled_out(stored))
    new = CommitStatus(revision, context, state, description, 1, last.overtaken)
    if last.revision != revision:
        pending = () if last.is_outcome else (*last.overtaken, last.revision)
        earlier = tuple(each for each in pending if each != revision)
        return replace(new, overtaken=earlier[-_MOST_OVERTAKEN:])
    # A rotation or an outage next month is no news about a commit that has been rolled out.
    if last.state == CommitState.SUCCESS or (last.state, last.description) == (state, description):
        return None
    if last.posts >= _MOST_POSTS and state != CommitState.SUCCESS:
        return None
    return replace(new, posts=last.posts + 1)


def with_refusal(status: Json, failure: Exception | None) -> Json:
    """Names the commit that is to blame for an unreadable source, for as long as one is."""
    rest = {name: value for name, value in status.items() if name != _REFUSED}
    return rest | {_REFUSED: failure.sha} if isinstance(failure, RefusedCommitError) else rest


def ref_name(ref: str, revision: str) -> str:
    """What a forge calls the ref that a source follows. Empty if it follows one commit."""
    if len(ref) >= _SHORTEST_COMMIT_ID and revision.startswith(ref.lower()):
        return ""
    return re.sub(r"^refs/(heads|tags)/", "", ref) or "HEAD"


def with_report(stored: Json, report: CommitStatus) -> Json:
    record = asdict(report) | {"overtaken": [] if report.is_outcome else list(report.overtaken)}
    return {**stored, "status": status_of(stored) | {_RECORD: record}}


def _last_report(stored: Json) -> CommitStatus:
    record = status_of(stored).get(_RECORD) or {}
    return CommitStatus(**record | {"overtaken": tuple(record.get("overtaken", ()))})


def _in_forge_terms(health: Health, rolled_out: bool) -> tuple[CommitState, str]:
    if health.reason == HELD:  # Not `pending`, whose description GitLab never updates.
        return CommitState.FAILURE, f"Held: {health.message}"
    if rolled_out:
        return CommitState.SUCCESS, health.message
    states = {Progress.DONE: CommitState.SUCCESS, Progress.WORKING: CommitState.PENDING}
    return states.get(health.progress, CommitState.FAILURE), health.message
