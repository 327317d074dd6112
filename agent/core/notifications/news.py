"""What a receiver has yet to hear. The GitSource's status records what each has been told.

For each topic, a record names a few subjects and only counts the rest, so that it stays small.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Final

from agent.core.notifications.notices import Situation
from agent.model.notices import LONG_AGO, News, Notice, Topic
from agent.model.objects import Json, status_of
from agent.model.times import format_time, parse_time

_FIELD: Final = "notifications"
_ATTEMPT: Final = "attempt"
_MOST_NAMED: Final = 20
_FLAP_WINDOW: Final = timedelta(minutes=30)
_REST_GAP: Final = timedelta(minutes=15)  # Between messages about the counted ones alone.


def news_for(record: Json, situation: Situation, now: datetime) -> tuple[list[News], Json]:
    """Also gives the record that is to be stored once the receiver has heard them."""
    all_news, after = [], {}
    for topic in Topic:
        news, told = _news_of(topic, record.get(topic, {}), situation, now)
        if told:
            after[topic.value] = told
        if topic is Topic.LAST_DAY:  # Its end is also the end of the stay in the bin.
            news = News(topic, news.begun)
        if news != News(topic):
            all_news.append(news)
    return all_news, after


def _news_of(topic: Topic, told: Json, situation: Situation, now: datetime) -> tuple[News, Json]:
    notices = {notice.subject: notice for notice in situation.notices[topic]}
    undecided = situation.undecided[topic] - notices.keys()
    named, begun, ended = {}, [], []
    for subject, before in told.get("named", {}).items():
        after: Json | None = before
        if notice := notices.pop(subject, None):
            after, is_news = _while_present(before, notice, now)
            begun += [notice] if is_news else []
        elif subject not in undecided or "over" in before:
            after, is_news = _while_absent(before, now)
            ended += [subject] if is_news else []
        if after:
            named[subject] = after

    rest = told.get("rest", {})
    count, newest = rest.get("count", 0), _time(rest, "newest")
    others = sorted(notices.values(), key=lambda each: (each.since, each.subject))
    known = min(count, sum(each.since <= newest for each in others))
    room = known + _MOST_NAMED - len(named)
    named |= {each.subject: {"version": each.version} for each in others[known:room]}
    begun += others[known:room]
    unnamed = others[room:]
    gone = max(count - known - len(undecided - named.keys()), 0)
    is_due = now >= _time(rest, "told") + _REST_GAP
    if (unnamed or gone) and (begun or ended or is_due):
        newest = max([newest, *(each.since for each in unnamed)])
        times = {"newest": format_time(newest, "microseconds"), "told": format_time(now)}
        rest = {"count": count - gone + len(unnamed), **times}
        news = News(topic, (*begun, *unnamed), tuple(ended), gone)
    else:
        rest = {} if is_due and not count else rest
        news = News(topic, tuple(begun), tuple(ended))
    return news, _stated(named=named, rest=rest)


def _while_present(told: Json, notice: Notice, now: datetime) -> tuple[Json, bool]:
    """What comes back soon after its recovery is told once more, and is then known to flap."""
    fresh = {"version": notice.version}
    if told["version"] != notice.version or (_has_stayed_away(told, now) and "flaps" not in told):
        return fresh, True
    if "over" in told:
        return fresh | {"flaps": True}, "flaps" not in told
    return told, False


def _while_absent(told: Json, now: datetime) -> tuple[Json | None, bool]:
    """The recovery of what flaps is told only once it has lasted."""
    if "over" not in told:
        return told | {"over": format_time(now)}, "flaps" not in told
    return (None, "flaps" in told) if _has_stayed_away(told, now) else (told, False)


def _has_stayed_away(told: Json, now: datetime) -> bool:
    return "over" in told and now >= _time(told, "over") + _FLAP_WINDOW


def _time(stored: Json, name: str) -> datetime:
    return parse_time(stored[name]) if name in stored else LONG_AGO


def record_of(source: Json, receiver: str) -> Json:
    return dict(_stored(source).get("receivers", {}).get(receiver, {}))


def problems_of(source: Json) -> list[str]:
    return list(_stored(source).get("problems", ()))


def with_record(source: Json, receiver: str, record: Json) -> Json:
    records = _stored(source).get("receivers", {}) | {receiver: record}
    return _with(source, receivers=_stated(**records))


def with_attempt(source: Json, receiver: str, told: Json, now: datetime) -> Json:
    """Notes that a message is about to go out, unless the receiver has heard more than `told`."""
    if record_of(source, receiver) != told:
        return source
    return with_record(source, receiver, told | {_ATTEMPT: format_time(now, "microseconds")})


def unconfirmed_attempt(record: Json) -> datetime | None:
    """When a message went out that may or may not have arrived."""
    return parse_time(record[_ATTEMPT]) if _ATTEMPT in record else None


def with_only(source: Json, receivers: Iterable[str]) -> Json:
    """Forgets every other receiver."""
    return _with(source, receivers=_stated(**{each: record_of(source, each) for each in receivers}))


def with_problems(source: Json, problems: list[str]) -> Json:
    return _with(source, problems=problems)


def _stored(source: Json) -> Json:
    return status_of(source).get(_FIELD) or {}


def _with(source: Json, **fields: object) -> Json:
    stored = _stated(**_stored(source) | fields)
    if stored == _stored(source):
        return source
    others = {name: value for name, value in status_of(source).items() if name != _FIELD}
    return {**source, "status": others | _stated(**{_FIELD: stored})}


def _stated(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
