"""Deletions that look like accidents wait for an approval of that exact set."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Final

from agent.core.digests import digest
from agent.core.lifecycle.relatives import family_of
from agent.core.source import suspicions
from agent.core.source.arrivals import Arrivals
from agent.core.source.departures import is_condemned
from agent.core.source.scene import Scene
from agent.core.source.survey import Survey
from agent.model import kinds, names
from agent.model.journal import Verb
from agent.model.objects import (
    Json,
    Key,
    annotations_of,
    is_deleting,
    key_of,
    spec_of,
    status_of,
    uid_of,
)
from agent.model.plans import Change, Hold, HoldReason

# Status lists this many objects by name. A fingerprint stands for each, so that any hold fits.
_MOST_LISTED: Final = 200
_FINGERPRINT: Final = 10


def find_holds(
    scene: Scene, survey: Survey, arrivals: Arrivals, removals: Mapping[Key, Change]
) -> list[Hold]:
    """Each removal is in one hold at most. Once held, it stays so until approved or reverted."""
    gone = gone_under_a_rename(scene, survey, arrivals)
    leaving = [*gone, *(change.before for change in removals.values() if change.before)]
    earlier = stored_holds(scene.stored, leaving)
    holds = [hold for hold in earlier if hold.approved]
    cleared = {key for hold in holds for key, _ in hold.leaving}
    cleared.update(key_of(obj) for obj in leaving if is_condemned(obj))
    free = {key_of(obj): obj for obj in leaving if key_of(obj) not in cleared}
    doomed = {key for key, each in removals.items() if Verb.DEPROVISION in each.operations}
    # What cannot be noticed a second time comes before the one hold that a setting can lift.
    suspected = {
        HoldReason.PROBABLE_RENAME: suspicions.probable_rename(scene, free.values(), arrivals),
        HoldReason.CHANGED_SOURCE: suspicions.changed_source(scene, free, _turned_up(scene, free)),
        HoldReason.EMPTY_SOURCE: suspicions.empty_source(scene, free),
        HoldReason.MASS_DELETION: suspicions.mass_deletion(scene, doomed - cleared, survey.owned),
    }
    if scene.source.allow_empty:
        del suspected[HoldReason.EMPTY_SOURCE]
    standing = {hold.reason: hold for hold in earlier if not hold.approved}
    since = _baseline(scene.stored).get("revision", "")
    for reason, suspicion in suspected.items():
        hold = standing.get(reason) or Hold("", reason, suspicion.cause, since, ())
        named = {*suspicion.leaving, *(key for key, _ in hold.leaving)}
        held = [key for key, obj in free.items() if key in named or family_of(obj) in named]
        if held:
            members = tuple((key, uid_of(free.pop(key))) for key in sorted(held))
            cause = suspicion.cause if set(held) & set(suspicion.leaving) else hold.cause
            new = tuple(sorted(suspicion.arriving))
            holds.append(_issued(scene, replace(hold, cause=cause, leaving=members, arriving=new)))
    return holds


def gone_under_a_rename(scene: Scene, survey: Survey, arrivals: Arrivals) -> list[Json]:
    """Instances that were deleted in the cluster around their rename.

    Their data is retained, but the new name must still not start out empty unnoticed.
    """
    taken = {
        spec_of(each.after).get("externalID") for each in arrivals.changes.values() if each.after
    }
    records = [
        suspicions.former_self(key, record, scene)
        for key, record in survey.retained.items()
        if spec_of(record)["externalID"] not in taken
    ]
    recent = {key for hold in stored_holds(scene.stored, records) for key, _ in hold.leaving}
    recent |= scene.snapshot.dropped
    unmoved = (obj for obj in survey.leaving if key_of(obj) not in arrivals.moves)
    gone = [
        *(obj for obj in records if key_of(obj) in recent),
        *(obj for obj in unmoved if is_deleting(obj) and not is_condemned(obj)),
    ]
    return suspicions.perhaps_renamed(scene, gone, arrivals)


def _baseline(source: Json) -> Json:
    return status_of(source).get("baseline") or {}


def _turned_up(scene: Scene, leaving: Mapping[Key, Json]) -> list[Key]:
    """What was not yet leaving when this same commit was last synced."""
    baseline = _baseline(scene.stored)
    if baseline.get("revision") != scene.snapshot.revision or "leaving" not in baseline:
        return []
    known = _split(baseline["leaving"])
    return [key for key, obj in leaving.items() if _fingerprint(key, uid_of(obj)) not in known]


def is_leaving(obj: Json, source: Json) -> bool:
    """Whether the commit that the source last read in full no longer declares the object."""
    return _fingerprint(key_of(obj), uid_of(obj)) in _split(_baseline(source).get("leaving", ""))


def _issued(scene: Scene, hold: Hold) -> Hold:
    """Its ID does not depend on the commit, so a diff shows the one that the sync is to give."""
    id_ = digest([hold.reason, hold.since, hold.leaving, hold.arriving], 8)
    name = scene.source.key.path.removeprefix(f"{scene.context.settings.agent_namespace}/")
    target = id_ if scene.snapshot.revision else f"--name {name}"
    command = f"run `brokersync approve {target}`"
    remedy = f"If it is meant, {command}; if not, declare them in Git again."
    if hold.arriving:
        first, *others = (key for key, _ in hold.leaving if key.kind == kinds.INSTANCE.name)
        old = "OLD-NAMESPACE/OLD-NAME" if others else first.path
        remedy = (
            f"To keep the data, annotate the new one with `{names.MOVED_FROM}: {old}`. "
            f"To replace it with an empty one, {command}."
        )
    return replace(hold, id=id_, approved=id_ in approvals(scene.stored), remedy=remedy)


def approvals(source: Json) -> list[str]:
    return annotations_of(source).get(names.APPROVE, "").replace(",", " ").split()


def stored_holds(source: Json, among: Collection[Json] | None = None) -> list[Hold]:
    """The holds on any of these objects. Without objects, each has only what status lists."""
    holds = (_read_hold(each, among) for each in status_of(source).get("holds") or ())
    return [hold for hold in holds if hold.leaving]


def _read_hold(stored: Json, among: Collection[Json] | None) -> Hold:
    approved, members = stored["approved"], _split(stored["members"])
    leaving = [(parse_key(name), uid) for name, uid in stored["leaving"].items()]
    if among is not None:
        candidates = {(key_of(obj), uid_of(obj)) for obj in among}
        leaving = [each for each in candidates if _membership(*each, approved) in members]
    return Hold(
        stored["id"],
        HoldReason(stored["reason"]),
        stored["cause"],
        stored["since"],
        tuple(sorted(leaving)),
        tuple(map(parse_key, stored["arriving"])),
        approved,
        stored["remedy"],
    )


def stored_form(hold: Hold) -> Json:
    instances_first = sorted(hold.leaving, key=lambda each: each[0].kind != kinds.INSTANCE.name)
    return {
        "id": hold.id,
        "reason": hold.reason.value,
        "cause": hold.cause,
        "since": hold.since,
        "count": len(hold.leaving),
        "leaving": {str(key): uid for key, uid in instances_first[:_MOST_LISTED]},
        "members": "".join(_membership(key, uid, hold.approved) for key, uid in hold.leaving),
        "arriving": [str(key) for key in hold.arriving[:_MOST_LISTED]],
        "approved": hold.approved,
        "remedy": hold.remedy,
    }


def fingerprints(objects: Iterable[Json]) -> str:
    return "".join(sorted(_fingerprint(key_of(obj), uid_of(obj)) for obj in objects))


def _membership(key: Key, uid: str, approved: bool) -> str:
    """A hold goes by name, so that it outlasts a restore. An approval is for these very objects."""
    return _fingerprint(key, uid if approved else "")


def _fingerprint(key: Key, uid: str) -> str:
    return digest(f"{key} {uid}", _FINGERPRINT)


def _split(joined: str) -> set[str]:
    return {joined[at : at + _FINGERPRINT] for at in range(0, len(joined), _FINGERPRINT)}


def parse_key(text: str) -> Key:
    kind, _, path = text.partition(" ")
    namespace, _, name = path.rpartition("/")
    return Key(kind, namespace, name)
