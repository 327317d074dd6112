"""The prune mark: a source's note in an object's status of what its deletion is to do."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Final, TypeAlias

from agent.model import names
from agent.model.journal import Author
from agent.model.objects import Json, Key, annotations_of, is_deleting, status_of, uid_of
from agent.model.times import format_time, parse_time

FIELD: Final = "pruneMark"


@dataclass(frozen=True, slots=True)
class Deprovision:
    delete_after: datetime
    author: Author | None = None  # Of the commit that removed the declaration.
    is_proved: bool = True  # The first release marked whatever it did not find declared.
    confirmed: datetime | None = None  # When a fetch showed it still gone. One call uses this up.
    grace_began: datetime | None = None
    # Since when something, such as its bindings, has kept the period from beginning.
    put_off: datetime | None = None
    # By which a rename is recognised even if a force push takes the history away.
    file: str = ""
    reached_by: tuple[Key, ...] = ()  # Its bindings and their Secrets.
    approver: str = ""  # The user who let it pass a hold.

    @property
    def is_put_off(self) -> bool:
        return bool(self.put_off and not self.grace_began)

    @property
    def period(self) -> timedelta:
        """Zero for an older mark, which has only its deadline."""
        return self.delete_after - (self.grace_began or self.put_off or self.delete_after)

    @property
    def removed_at(self) -> datetime:
        """Without a grace period, it was due as soon as it was removed."""
        return self.grace_began or self.delete_after

    def is_due(self, now: datetime) -> bool:
        return now >= self.delete_after and not self.is_put_off


@dataclass(frozen=True, slots=True)
class Retain:
    reason: str
    author: Author | None = None
    approver: str = ""


@dataclass(frozen=True, slots=True)
class Unbind:
    """Only a ledger reads it."""

    author: Author | None = None
    approver: str = ""


PruneMark: TypeAlias = Deprovision | Retain | Unbind


def mark_of(obj: Json) -> PruneMark | None:
    """A mark that is malformed, or was copied from another object, is none."""
    stored = status_of(obj).get(FIELD)
    try:
        if not stored or stored["uid"] != uid_of(obj):
            return None
        author = Author(stored.get("email", ""), stored["commit"]) if "commit" in stored else None
        approver = str(stored.get("approver", ""))
        if stored.get("retain"):
            return Retain(str(stored["retain"]), author, approver)
        if stored.get("unbind"):
            return Unbind(author, approver)
        return Deprovision(
            parse_time(stored["deleteAfter"]),
            author,
            stored.get("proved") is True,
            parse_time(stored["confirmed"]) if "confirmed" in stored else None,
            parse_time(stored["graceBegan"]) if "graceBegan" in stored else None,
            parse_time(stored["putOff"]) if "putOff" in stored else None,
            str(stored.get("file", "")),
            tuple(Key(*map(str, each)) for each in stored.get("reachedBy", ())),
            approver,
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def deprovision_mark(obj: Json) -> Deprovision | None:
    mark = mark_of(obj)
    return mark if isinstance(mark, Deprovision) else None


def bin_mark(obj: Json) -> Deprovision | None:
    """The mark of an instance in the recycle bin: removed from Git, and not yet being deleted."""
    return None if is_deleting(obj) else deprovision_mark(obj)


def early_request(obj: Json, mark: Deprovision) -> dict[str, str]:
    """The annotation that ends a grace period. It fits no namesake, and no later removal."""
    removed = format_time(mark.put_off or mark.grace_began or mark.delete_after, "milliseconds")
    return {names.DEPROVISION: f"{uid_of(obj)}/{removed}"}


def is_requested_early(obj: Json, mark: Deprovision) -> bool:
    return early_request(obj, mark).items() <= annotations_of(obj).items()


def with_mark(obj: Json, mark: PruneMark | None) -> Json:
    status = {name: value for name, value in status_of(obj).items() if name != FIELD}
    if mark:
        status[FIELD] = {"uid": uid_of(obj), **_stored(mark), **_people(mark)}
    return {**obj, "status": status}


def _people(mark: PruneMark) -> Json:
    author = {"email": mark.author.email, "commit": mark.author.commit} if mark.author else {}
    return author | ({"approver": mark.approver} if mark.approver else {})


def _stored(mark: PruneMark) -> Json:
    if isinstance(mark, Retain):
        return {"retain": mark.reason}
    if isinstance(mark, Unbind):
        return {"unbind": True}
    stored: Json = {"deleteAfter": format_time(mark.delete_after, "milliseconds")}
    if mark.is_proved:
        stored["proved"] = True
    if mark.file:
        stored["file"] = mark.file
    if mark.reached_by:
        stored["reachedBy"] = [list(key) for key in mark.reached_by]
    times = {"confirmed": mark.confirmed, "graceBegan": mark.grace_began, "putOff": mark.put_off}
    return stored | {name: format_time(at, "microseconds") for name, at in times.items() if at}
