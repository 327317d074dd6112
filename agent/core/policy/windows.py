"""When an operation may start."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import product
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from agent.core.policy.verdicts import OUTSIDE_WINDOW, Delay, check_understood, titled
from agent.core.text.cron import Cron, parse_cron, parse_zone
from agent.model.objects import Json, key_of, spec_of
from agent.model.times import format_time, parse_duration

UPGRADE: Final = "upgrade"
_DAY: Final = timedelta(days=1)
_MOST_STEPS: Final = 64  # Windows can forbid an operation for ever.


class Window(NamedTuple):
    cron: Cron
    zone: ZoneInfo
    duration: timedelta


class Span(NamedTuple):
    start: datetime
    end: datetime


class Opening(NamedTuple):
    at: datetime
    policies: tuple[str, ...]  # Those that it waits for.
    is_certain: bool = True  # Otherwise the search has ended there.


def window_delay(policies: Sequence[Json], operation: str, now: datetime) -> Delay | None:
    """Raises Refusal."""
    found = opening(policies, operation, now)
    if found.at <= now:
        return None
    until = ("" if found.is_certain else "at least ") + format_time(found.at)
    awaited = f"a window: {titled(found.policies)} allows no {operation} until {until}"
    return Delay(OUTSIDE_WINDOW, awaited, found.at, found.policies)


def opening(policies: Sequence[Json], operation: str, earliest: datetime) -> Opening:
    """The first moment that every policy allows. Raises Refusal."""
    rules = {key_of(policy).name: _windows_of(policy, operation) for policy in policies}
    at, waited_for = earliest, set[str]()
    for _ in range(_MOST_STEPS):
        moments = {name: _not_before(*windows, at) for name, windows in rules.items()}
        later = {name: moment for name, moment in moments.items() if moment > at}
        if not later:
            return Opening(at, tuple(sorted(waited_for)))
        at, waited_for = max(later.values()), waited_for | later.keys()
    return Opening(at, tuple(sorted(waited_for)), is_certain=False)


def _windows_of(policy: Json, operation: str) -> tuple[list[Window], list[Window]]:
    """Those that allow it, and those that forbid it."""
    allowing, its_own, forbidding = list[Window](), list[Window](), list[Window]()
    words = {operation, "update"} if operation == UPGRADE else {operation}
    for at, stated in enumerate(spec_of(policy).get("windows") or ()):
        if words.isdisjoint(named := stated.get("operations") or words):
            continue
        check_understood(policy, ("windows", at))
        zone, duration = stated.get("timeZone", "UTC"), parse_duration(stated["duration"])
        window = Window(parse_cron(stated["schedule"]), parse_zone(zone), duration)
        if stated["effect"] == "forbid":
            forbidding.append(window)
        else:
            (its_own if operation in named else allowing).append(window)
    return its_own or allowing, forbidding


def _not_before(allowing: list[Window], forbidding: list[Window], at: datetime) -> datetime:
    allowed = min((_span_from(each, at).start for each in allowing), default=at)
    spans = (_span_from(each, at) for each in forbidding)
    return max((at, allowed, *(span.end for span in spans if span.start <= at)))


def _span_from(window: Window, at: datetime) -> Span:
    """The span that is open then and lasts longest, or else the next."""
    today = at.astimezone(window.zone).date()
    days_back = range(window.duration.days + 3)
    begun = (s for n in days_back for s in _spans(window, today - n * _DAY)[::-1] if s.start <= at)
    if (latest := next(begun, None)) and latest.end > at:
        return latest
    return next(span for span in _spans_since(window, today) if span.start > at)


def _spans_since(window: Window, day: date) -> Iterator[Span]:
    while True:
        yield from _spans(window, day)
        day += _DAY


def _spans(window: Window, day: date) -> list[Span]:
    return _merged_spans(window, day) if window.cron.runs_on(day) else []


@lru_cache(maxsize=2048)
def _merged_spans(window: Window, day: date) -> list[Span]:
    spans: list[Span] = []
    for start in sorted(_starts(window, day)):
        joined = spans.pop().start if spans and start <= spans[-1].end else start
        spans.append(Span(joined, start + window.duration))
    return spans


def _starts(window: Window, day: date) -> Iterator[datetime]:
    """A time that the clocks repeat comes twice. One that they skip comes that much later."""
    for hour, minute in product(window.cron.hours, window.cron.minutes):
        local = datetime.combine(day, time(hour, minute), window.zone)
        first, second = (local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        yield from {first, max(first, second)}
