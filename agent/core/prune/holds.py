"""Holds as a GitSource stores them. An approval covers one exact set of removals."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Final

from agent.core.cluster.ownership import owner_of
from agent.core.cluster.store import View
from agent.core.consumers.usage import consumers_of
from agent.core.prune.given import PruneInput
from agent.core.text.digests import digest
from agent.core.text.wording import some
from agent.model import kinds, names
from agent.model.changes import Action, Hold, HoldReason
from agent.model.journal import Author
from agent.model.objects import Json, Key, annotations_of, key_of, status_of, uid_of
from agent.model.requesters import requester

# Status lists this many objects by name. A fingerprint stands for each, so that any hold fits.
_MOST_LISTED: Final = 200
_FINGERPRINT: Final = 10
_WATCHED: Final = {kind.name for kind in kinds.DECLARABLE_KINDS}


def baseline_of(source: Json) -> Json:
    return status_of(source).get("baseline") or {}


def leaving_at_baseline(source: Json, objects: Iterable[Json]) -> set[Key]:
    """Of these very objects, those that the last commit read in full no longer declared."""
    known = split(baseline_of(source).get("leaving", ""))
    return {key_of(obj) for obj in objects if _fingerprint(key_of(obj), uid_of(obj)) in known}


def issued(given: PruneInput, hold: Hold) -> Hold:
    """Its ID does not depend on the commit, so a diff shows the one that the sync is to give."""
    id_ = digest([hold.reason, hold.since, hold.leaving, hold.arriving], 8)
    name = given.source.key.path.removeprefix(f"{given.agent_namespace}/")
    target = id_ if given.revision.commit else f"--name {name}"
    command = f"run `brokersync approve {target}`"
    remedy = f"If it is meant, {command}; if not, declare them in Git again."
    if hold.arriving:
        first, *others = (key for key, _ in hold.leaving if key.kind == kinds.INSTANCE.name)
        old = "OLD-NAMESPACE/OLD-NAME" if others else first.path
        keeping = f"annotate the new one with `{names.MOVED_FROM}: {old}`, under the same class"
        other = "an empty one"
        changes = filter(None, map(given.changes.get, hold.arriving))
        if any(c.action is not Action.CREATE or c.key.kind != first.kind for c in changes):
            keeping = "restore the old name, since the new one is that of another instance"
            other = "that other one"
        remedy = f"To keep the data, {keeping}. To replace it with {other}, {command}."
    if hold.reason is HoldReason.IN_USE:
        remedy = f"The hold ends when nothing uses them. To go ahead now, {command}."
    elif hold.consumers:
        remedy = f"The credentials are in use by {some([*map(str, hold.consumers)])}. {remedy}"
    removals = ((key, given.revision.removals.get(key)) for key, _ in hold.leaving)
    authors = tuple((key, each.author) for key, each in removals if each and each.author)
    hold = replace(hold, id=id_, remedy=remedy, authors=authors)
    if id_ in approvals(given.stored):
        return replace(hold, approved=True, approver=requester(given.stored, names.APPROVE, id_))
    return hold


def approvals(source: Json) -> list[str]:
    return annotations_of(source).get(names.APPROVE, "").replace(",", " ").split()


def stored_holds(source: Json, among: Collection[Json] | None = None) -> list[Hold]:
    """The holds on any of these objects. Without objects, each has only what status lists."""
    holds = (_read_hold(each, among) for each in status_of(source).get("holds") or ())
    return [hold for hold in holds if hold.leaving]


def unapproved_holds(source: Json, watched: Collection[Json]) -> Iterator[Hold]:
    """With all that status lists, which may be in no cache, and the rest from among `watched`."""
    for stored in status_of(source).get("holds") or ():
        hold = _read_hold(stored, None)
        if hold.leaving and not hold.approved:
            rest = _read_hold(stored, watched)
            leaving, authors = dict(hold.leaving + rest.leaving), dict(hold.authors + rest.authors)
            yield replace(
                hold,
                leaving=(*sorted(leaving.items()),),
                authors=(*sorted(authors.items()),),
                unnamed=max(stored["count"] - len(leaving), 0),
            )


def hold_on(obj: Json, view: View) -> Hold | None:
    """The open hold, if any, with which its source keeps an object."""
    source = view.get(owner) if (owner := owner_of(obj)) else None
    return next((hold for hold in stored_holds(source or {}, [obj]) if not hold.approved), None)


def with_consumers(hold: Hold, view: View) -> Hold:
    """A stored hold, with what uses its objects now."""
    leaving = filter(None, (view.get(key) for key, _ in hold.leaving))
    return replace(hold, consumers=consumers_of(leaving, view))


def _read_hold(stored: Json, among: Collection[Json] | None) -> Hold:
    approved, members = stored["approved"], split(stored["members"])
    leaving = [(parse_key(name), uid) for name, uid in stored["leaving"].items()]
    if among is not None:
        if len(leaving) == len(members):  # All are listed, which saves a digest of each other.
            listed = {key.name for key, _ in leaving}
            among = [obj for obj in among if obj["metadata"]["name"] in listed]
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
        approver=stored.get("approver", ""),
        authors=_read_authors(stored.get("removedBy", ()), [key for key, _ in sorted(leaving)]),
    )


def _read_authors(stored: Iterable[Json], keys: list[Key]) -> tuple[tuple[Key, Author], ...]:
    authors = {
        member: Author(each["email"], each["commit"])
        for each in stored
        for member in split(each["members"])
    }
    return tuple((key, author) for key in keys if (author := authors.get(_fingerprint(key, ""))))


def _stored_authors(hold: Hold) -> list[Json]:
    members = defaultdict[Author, str](str)
    for key, author in hold.authors:
        members[author] += _fingerprint(key, "")
    return [asdict(author) | {"members": joined} for author, joined in members.items()]


def stored_form(hold: Hold) -> Json:
    instances_first = sorted(hold.leaving, key=lambda each: each[0].kind != kinds.INSTANCE.name)
    # No reader has a supporting resource at hand to match its fingerprint.
    supporting = [each for each in hold.leaving if each[0].kind not in _WATCHED]
    listed = instances_first[:_MOST_LISTED] + supporting[:_MOST_LISTED]
    return {
        "id": hold.id,
        "reason": hold.reason.value,
        "cause": hold.cause,
        "since": hold.since,
        "count": len(hold.leaving),
        "leaving": {str(key): uid for key, uid in listed},
        "members": "".join(_membership(key, uid, hold.approved) for key, uid in hold.leaving),
        "arriving": [str(key) for key in hold.arriving[:_MOST_LISTED]],
        "approved": hold.approved,
        "remedy": hold.remedy,
        "approver": hold.approver,
        "removedBy": _stored_authors(hold),
    }


def fingerprints(objects: Iterable[Json]) -> str:
    return "".join(sorted(_fingerprint(key_of(obj), uid_of(obj)) for obj in objects))


def _membership(key: Key, uid: str, approved: bool) -> str:
    """A hold goes by name, so that it outlasts a restore. An approval is for these very objects."""
    return _fingerprint(key, uid if approved else "")


def _fingerprint(key: Key, uid: str) -> str:
    return digest(f"{key} {uid}", _FINGERPRINT)


def split(joined: str) -> set[str]:
    return {joined[at : at + _FINGERPRINT] for at in range(0, len(joined), _FINGERPRINT)}


def parse_key(text: str) -> Key:
    kind, _, path = text.partition(" ")
    namespace, _, name = path.rpartition("/")
    return Key(kind, namespace, name)
