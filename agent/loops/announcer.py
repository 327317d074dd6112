"""Tells people of outcomes: in the log, and as Events. Polls and intents are not news."""

import structlog

from agent.core.conditions import standing_of
from agent.kube.events import Events
from agent.loops.runtime import Observer
from agent.model.errors import BrokersyncError
from agent.model.objects import Json, Key, key_of, status_of
from agent.model.plans import Change
from agent.model.standings import Progress

_log = structlog.get_logger()
_GOODBYES = ("DeprovisionedSuccessfully", "UnboundSuccessfully", "RetiringCredentials")


class Announcer(Observer):
    def __init__(self, events: Events) -> None:
        self._events = events

    def status_changed(self, before: Json, after: Json) -> None:
        old, new = standing_of(before), standing_of(after)
        setbacks = _setbacks(after)
        failed_again = bool(setbacks) and setbacks != _setbacks(before)
        concluded = "currentOperation" in status_of(before).keys() - status_of(after).keys()
        changed = (old.progress, old.reason) != (new.progress, new.reason)
        if new.progress is Progress.DONE:
            is_news = concluded or old.message != new.message
        elif new.progress is Progress.WORKING:
            is_news = failed_again or (changed and new.reason in _GOODBYES)
        else:
            is_news = failed_again or changed
        if is_news and new.reason != "Pending":
            good = new.progress is Progress.DONE or new.reason in _GOODBYES
            log = _log.info if good else _log.warning
            log(new.message, object=str(key_of(after)), reason=new.reason)
            self._events.record(after, new.reason, new.message, warning=not good)

    def applied(self, change: Change) -> None:
        _log.debug("applied", object=str(change.key), action=change.action.value)

    def failed(self, key: Key, error: Exception) -> None:
        if isinstance(error, BrokersyncError):
            _log.warning(str(error), object=str(key))
        else:
            _log.error("internal error", object=str(key), exc_info=error)


def _setbacks(obj: Json) -> object:
    journal = status_of(obj).get("journal") or {}
    counts = {verb: each.get("count", 1) for verb, each in journal.get("setbacks", {}).items()}
    return counts or journal.get("failures")
