"""A GitSource's status: what was read, what is wrong, what is held, and how far the brokers are."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Final

from agent.core.cluster.conditions import condition_fields
from agent.core.prune.holds import stored_form
from agent.core.text.wording import counted
from agent.model.changes import Action, Change, ChangeSet
from agent.model.commits import Commit
from agent.model.declarations import Declarations, Problem, Severity
from agent.model.errors import BrokersyncError
from agent.model.health import Health, Progress
from agent.model.objects import Json, Key, status_of
from agent.model.sources import Source
from agent.model.times import format_time

_MOST_PROBLEMS: Final = 50
_LONGEST_EMAIL: Final = 254
_ROLLED_OUT: Final = "rolledOut"
WAITING_SINCE: Final = "waitingSince"
HELD: Final = "Held"
UNREADABLE: Final = "SourceUnreadable"
FAILED: Final = "SyncFailed"
FETCHING: Final = Health(Progress.WORKING, "Syncing", "Fetching")
SUSPENDED: Final = Health(Progress.DONE, "Suspended", "The source is suspended")


class _RolledOut(Health):
    """A source is `Syncing` until its recycle bin is empty, but its commit has done its work."""


def unreadable(message: str) -> Health:
    return Health(Progress.STALLED, UNREADABLE, message)


def broken(error: Exception) -> Health:
    """For a pass that could not be finished."""
    bug = "The agent has met a bug of its own; its log has the details"
    message = str(error) if isinstance(error, BrokersyncError) else bug
    return Health(Progress.STALLED, FAILED, message)


def verdict(change_set: ChangeSet, unsettled: Mapping[Key, Health]) -> Health:
    """`unsettled` holds the source's objects that are not done."""
    commit = change_set.revision[:7]
    working = any(each.progress is Progress.WORKING for each in unsettled.values())
    stuck = {key: each for key, each in unsettled.items() if each.progress is not Progress.WORKING}
    if errors := change_set.errors:
        first = errors[0]
        place = f"{first.file}:{first.line}: " if first.file else ""
        count = counted(len(errors), "error")
        message = f"{count} in {commit}; the first is {place}{first.message}"
        return Health(Progress.STALLED, "InvalidDeclarations", message)
    if stuck:
        key = min(stuck, key=lambda key: ("Binding" in key.kind, key))  # Causes before effects.
        return Health(Progress.STALLED, "ObjectStalled", f"{key}: {stuck[key].reason}")
    if holds := change_set.open_holds:
        return Health(Progress.STALLED, HELD, f"{holds[0].cause}. {holds[0].remedy}")
    if not change_set.complete:
        return unreadable(f"{commit} cannot be read in full, so nothing is pruned")
    if not working and (binned := _only_the_bin(change_set.changes)):
        message = f"Synced {commit}, with {counted(binned, 'instance')} in the recycle bin"
        return _RolledOut(Progress.WORKING, "Syncing", message)
    if working or change_set.changes:
        return Health(Progress.WORKING, "Syncing", f"Syncing {commit}")
    return Health(Progress.DONE, "Synced", f"Synced {commit}", ready=True)


def _only_the_bin(changes: Sequence[Change]) -> int:
    """How many instances wait there, if all else, such as their broker, only waits for them."""
    others = [each for each in changes if each.writes or not (each.in_bin and each.until)]
    is_idle = all(
        each.action is Action.DELETE and not (each.writes or each.operations or each.until)
        for each in others
    )
    return len(changes) - len(others) if is_idle else 0


def is_rolled_out(stored: Json) -> bool:
    return bool(status_of(stored).get(_ROLLED_OUT))


def waiting_since(stored: Json, what: str | Key) -> str:
    """Of a hold's ID, or of an object with an error. Empty if that is not on record."""
    return str(status_of(stored).get(WAITING_SINCE, {}).get(str(what), ""))


def baseline_of(source: Source, revision: str, declarations: Declarations) -> Json:
    helm = source.helm
    encrypted = {name: list(map(str, keys)) for name, keys in declarations.identities.items()}
    return {
        "repository": source.repository,
        "ref": source.ref,
        "path": source.path,
        "defaultNamespace": source.default_namespace,
        "ignore": declarations.ignore_digest,
        "revision": revision,
        **({"encrypted": encrypted} if encrypted else {}),
        **(
            {"helm": {"releaseName": helm.release, "valuesFiles": list(helm.values)}}
            if helm
            else {}
        ),
    }


def source_status(
    stored: Json, health: Health, change_set: ChangeSet | None, baseline: Json | None, now: datetime
) -> Json:
    """A baseline moves only together with the holds that its change has caused."""
    passing = ("nextAttemptTime", _ROLLED_OUT)
    status = {name: value for name, value in status_of(stored).items() if name not in passing}
    if isinstance(health, _RolledOut):
        status[_ROLLED_OUT] = True
    if change_set:
        errors_first = sorted(
            change_set.problems, key=lambda each: each.severity is not Severity.ERROR
        )
        status |= {
            "revision": change_set.revision,
            "problems": [_stored_problem(each) for each in errors_first[:_MOST_PROBLEMS]],
            "holds": [stored_form(hold) for hold in change_set.holds],
            "claims": [str(key) for key in change_set.claims],
        }
        waiting = [hold.id for hold in change_set.open_holds]
        waiting += (str(each.key) for each in change_set.errors[:_MOST_PROBLEMS] if each.key)
        records = {
            "recentDeprovisions": list(change_set.recent_deprovisions),
            "destroyed": list(change_set.destroyed),
            WAITING_SINCE: {w: waiting_since(stored, w) or format_time(now) for w in waiting},
        }
        status = {name: value for name, value in status.items() if name not in records}
        status |= {name: entries for name, entries in records.items() if entries}
        if change_set.complete and baseline:
            status["baseline"] = baseline | {"leaving": change_set.leaving}
    return status | condition_fields(stored, health, now)


def answering(status: Json, sync_request: str) -> Json:
    return status | {"lastHandledSyncRequest": sync_request} if sync_request else status


def with_author(status: Json, head: Commit | None) -> Json:
    if head and head.sha == status.get("revision"):
        return status | {"author": head.author_email[:_LONGEST_EMAIL]}
    return status


def _stored_problem(problem: Problem) -> Json:
    return {
        "severity": problem.severity.value,
        "file": problem.file,
        "line": problem.line,
        "field": problem.field,
        "message": problem.message[:1000],
        "suggestion": problem.suggestion[:1000],
        **(problem.key._asdict() if problem.key else {}),
    }
