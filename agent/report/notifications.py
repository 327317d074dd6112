"""News as one message, in text that no chat service takes for a mention or for markup."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Final, NamedTuple

from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.core.ledger.prior_instances import former_name
from agent.core.ledger.records import records_by_origin
from agent.core.prune.holds import parse_key
from agent.core.text.wording import some
from agent.model import kinds
from agent.model.notices import Message, News, Notice, Tone, Topic
from agent.model.objects import Key
from agent.model.times import format_time
from agent.report.plain import plain


class _Words(NamedTuple):
    begun: str  # After a subject.
    ended: str
    many: str  # After a number.
    tone: Tone = Tone.FAILURE


_WORDS: Final = {
    Topic.SOURCE: _Words("is broken", "No longer broken", "broken"),
    Topic.HOLD: _Words("waits for approval", "No longer waiting", "to approve", Tone.WARNING),
    Topic.LAST_DAY: _Words("is destroyed within a day", "", "destroyed within a day", Tone.WARNING),
    Topic.BIN: _Words(
        "is in the recycle bin", "Out of the recycle bin", "in the recycle bin", Tone.WARNING
    ),
    Topic.FINDING: _Words("fails verification", "Verified again", "failing verification"),
    Topic.STALLED: _Words("is stalled", "No longer stalled", "stalled"),
}
_MOST_SHOWN: Final = 3  # For each topic.
_LONGEST_DETAIL: Final = 400
_LONGEST_TITLE: Final = 200
# Services differ in their escapes, so each sign that one of them acts on gives way to a look-alike.
_LOOK_ALIKES: Final = {
    "`": "'",
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    "*": "\N{ASTERISK OPERATOR}",
    "~": "\N{TILDE OPERATOR}",
    "|": "\N{BROKEN BAR}",
    "]": "\N{FULLWIDTH RIGHT SQUARE BRACKET}",
    "&": "\N{FULLWIDTH AMPERSAND}",
    "_": "\N{FULLWIDTH LOW LINE}",
    "@": "\N{FULLWIDTH COMMERCIAL AT}",
}
_ACTIVE: Final = re.compile(
    r"[`<>*~|] | \](?=[(\[:]) | &(?=\#?\w+;) | (?<![a-z0-9])_"
    r"| (?<![a-z0-9])@ | @(?=everyone|here|room|\d) | @(?![\w-]+\.\w)",  # An email address stays.
    re.VERBOSE | re.IGNORECASE,
)


def message_for(
    all_news: list[News], source: Key, cluster: str, view: View, may_repeat: datetime | None = None
) -> Message:
    headlines = [line for news in all_news for line in _headlines(news)]
    begun = [news for news in all_news if news.begun]
    if len(headlines) == 1 and begun and len(begun[0].begun) == 1:
        headlines = [f"{begun[0].begun[0].subject} {_WORDS[begun[0].topic].begun}"]
    paragraphs = [lines for news in begun for lines in _begun(news)]
    paragraphs += [[_ended(news, view)] for news in all_news if news.ended or news.more_ended]
    if may_repeat:
        paragraphs.append([f"This may repeat an unconfirmed message of {format_time(may_repeat)}."])
    paragraphs.append([f"Source {source.path} in cluster {cluster}"])
    tones = {_WORDS[news.topic].tone for news in begun}
    return Message(
        _inert(f"{source.path}: {', '.join(headlines)}")[:_LONGEST_TITLE],
        "\n\n".join("\n".join(map(_inert, lines)) for lines in paragraphs),
        next((tone for tone in Tone if tone in tones), Tone.SUCCESS),
    )


def _headlines(news: News) -> Iterator[str]:
    words = _WORDS[news.topic]
    if news.begun:
        yield f"{len(news.begun):,} {words.many}"
    if ended := len(news.ended) + news.more_ended:
        yield f"{ended:,} {words.ended.lower()}"


def _begun(news: News) -> Iterator[list[str]]:
    words = _WORDS[news.topic]
    causes_first = sorted(news.begun, key=lambda each: ("Binding " in each.subject, each.subject))
    for notice in causes_first[:_MOST_SHOWN]:
        detail = notice.detail[:_LONGEST_DETAIL] + ("…" if notice.detail[_LONGEST_DETAIL:] else "")
        subject = notice.subject[0].upper() + notice.subject[1:]
        yield [f"{subject} {words.begun}: {detail}", *_who(notice), notice.remedy]
    if more := causes_first[_MOST_SHOWN:]:
        names = some([each.subject for each in more], _MOST_SHOWN)
        yield [f"Also {words.many}: {names}. `brokersync status` lists them all."]


def _who(notice: Notice) -> list[str]:
    commits = [f"{each.commit[:7]} by {each.email or 'someone'}" for each in notice.authors]
    return [f"Commit {some(commits, _MOST_SHOWN)}"] if commits else []


def _ended(news: News, view: View) -> str:
    def named(subject: str) -> str:
        if news.topic in (Topic.SOURCE, Topic.HOLD):
            return subject
        if view.get(key := parse_key(subject)) is None:
            return f"{subject} ({'kept' if _lives_on(key, view) else 'deleted'})"
        return f"{subject} (kept)" if news.topic is Topic.BIN else subject

    shown = [named(subject) for subject in news.ended[:_MOST_SHOWN]]
    more = len(news.ended) - len(shown) + news.more_ended
    rest = (f" and {more:,} more" if more else "") if shown else f"{more:,} of those told before"
    return f"{_WORDS[news.topic].ended}: {', '.join(shown)}{rest}."


def _lives_on(key: Key, view: View) -> bool:
    """An instance whose object is gone may have been retained, or have moved."""
    instances = view.find(indexes.of_kind(kinds.INSTANCE))
    return key in records_by_origin(view) or key in map(former_name, instances)


def _inert(text: str) -> str:
    return _ACTIVE.sub(lambda match: _LOOK_ALIKES[match[0]], plain(text))
