"""All that needs a person in one source, read from the cluster alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.ownership import author_of, is_owned_by, source_label
from agent.core.cluster.store import View
from agent.core.ledger.positions import fault_of
from agent.core.prune.holds import unapproved_holds
from agent.core.source.status import FAILED, FETCHING, SUSPENDED, UNREADABLE
from agent.core.text.wording import some
from agent.model import kinds
from agent.model.changes import Hold
from agent.model.health import Progress
from agent.model.journal import Author
from agent.model.marks import Deprovision, bin_mark
from agent.model.notices import LONG_AGO, Notice, Topic
from agent.model.objects import Json, Key, condition_of, is_deleting, is_released, key_of, status_of
from agent.model.times import format_time, parse_time
from agent.model.verdicts import VERIFIED

_DAY: Final = timedelta(days=1)
_SYNC: Final = "the sync"


@dataclass(slots=True)
class Situation:
    notices: dict[Topic, list[Notice]] = field(default_factory=lambda: {t: [] for t in Topic})
    # Subjects that are being tried again or deleted, and so have not recovered yet.
    undecided: dict[Topic, set[str]] = field(default_factory=lambda: {t: set() for t in Topic})


def situation_of(source: Json, view: View, now: datetime) -> Situation:
    key, situation = key_of(source), Situation()
    labelled = view.find(indexes.labelled_for(source_label(key)))
    owned = [obj for obj in labelled if is_owned_by(obj, key) and not is_released(obj)]
    holds = list(unapproved_holds(source, owned))
    held = {each for hold in holds for each, _ in hold.leaving}
    situation.notices[Topic.SOURCE] += _faults(source)
    situation.notices[Topic.HOLD] += map(_hold, holds)
    health = health_of(source)
    if health == FETCHING or health.reason in (SUSPENDED.reason, "Pending"):
        situation.undecided[Topic.SOURCE].add(_SYNC)
    for obj in owned:
        for topic, notice in _troubles(obj):
            situation.notices[topic].append(notice)
        if health_of(obj).progress is Progress.WORKING:
            situation.undecided[Topic.STALLED].add(str(key_of(obj)))
        if is_deleting(obj):
            situation.undecided[Topic.BIN].add(str(key_of(obj)))
        if (mark := bin_mark(obj)) and (mark.period or mark.delete_after > now):
            began = mark.put_off or mark.grace_began or LONG_AGO
            situation.notices[Topic.BIN].append(_in_the_bin(key_of(obj), mark, began))
            last_day = mark.delete_after - _DAY
            if began < last_day <= now and not (mark.is_put_off or key_of(obj) in held):
                situation.notices[Topic.LAST_DAY].append(_in_the_bin(key_of(obj), mark, last_day))
    return situation


def _faults(source: Json) -> Iterator[Notice]:
    """The condition names only the gravest of these, so each is read from its own field."""
    health, fault, status = health_of(source), fault_of(source), status_of(source)
    remedy = "Run `brokersync status`."
    if health.reason in (UNREADABLE, FAILED):
        yield Notice(_SYNC, health.message, remedy)
    if fault:
        version = "recover" if fault.needs_recovery else ""
        yield Notice("the ledger", fault.message, remedy, version=version)
    first_errors: dict[str, Json] = {}
    for problem in status.get("problems", ()):
        if problem["severity"] == "error" and not (fault and problem["message"] == fault.message):
            first_errors.setdefault(problem["file"], problem)
    for file, problem in first_errors.items():
        place = f"line {problem['line']}: " if problem["line"] else ""
        said = "; ".join(filter(None, (problem["message"], problem["suggestion"])))
        yield Notice(
            f"the file {file}" if file else "the commit",
            place + said,
            "Push a correction. `brokersync diff` checks it first.",
            (Author(status.get("author", ""), status["revision"]),),
        )


def _hold(hold: Hold) -> Notice:
    keys = sorted((key for key, _ in hold.leaving), key=lambda k: k.kind != kinds.INSTANCE.name)
    detail = f"{hold.cause}. It would delete {some([*map(str, keys)], 3)}"
    authors = tuple(dict.fromkeys(author for _, author in hold.authors))
    return Notice(f"hold {hold.id}", detail, hold.remedy, authors)


def _troubles(obj: Json) -> Iterator[tuple[Topic, Notice]]:
    key, health, verified = key_of(obj), health_of(obj), condition_of(obj, VERIFIED)
    scope = f" -n {key.namespace}" if key.namespace else ""

    def notice(condition: Json, remedy: str, version: str) -> Notice:
        detail = f"{condition.get('message', '')} ({condition.get('reason', '')})"
        began = condition.get("lastTransitionTime")
        authors = tuple(filter(None, [author_of(obj)]))
        since = parse_time(began) if began else LONG_AGO
        return Notice(str(key), detail, remedy, authors, version, since)

    if health.progress in (Progress.STALLED, Progress.FAILED):
        # Not the reason, which may differ with each try. But a failure ends the tries.
        version = "failed" if health.progress is Progress.FAILED else ""
        remedy = f"Correct it in Git, or remove the cause and run `brokersync retry {key.path}`."
        condition = condition_of(obj, "Stalled") or condition_of(obj, "Ready")
        yield Topic.STALLED, notice(condition, remedy, version)
    if verified.get("status") == "False":
        remedy = f"Run `brokersync verify{scope}`."
        yield Topic.FINDING, notice(verified, remedy, verified["reason"])


def _in_the_bin(key: Key, mark: Deprovision, since: datetime) -> Notice:
    commit = mark.author.commit[:7] if mark.author else ""
    when = f"at {format_time(mark.delete_after)}"
    if mark.is_put_off:
        when = "after a grace period that has not begun yet"
    keep = "To keep it, declare it in Git again."
    if commit:
        keep += f" `git revert {commit}` does that, but also removes what that commit added."
    detail = f"it was removed from Git, and its data is destroyed {when}"
    authors = tuple(filter(None, [mark.author]))
    return Notice(str(key), detail, keep, authors, commit, since)
