"""Logs go to standard error: as JSON for a collector, or as short lines for a person."""

import logging
import re
import sys
from collections.abc import Callable, MutableMapping
from typing import Any, Final, TypeAlias

import structlog

from agent.model import kinds
from agent.report.plain import plain

_Entry: TypeAlias = MutableMapping[str, Any]
_TIME: Final = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def log_as_json(level: str = "info") -> None:
    _configure(
        level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.processors.EventRenamer("message"),
        structlog.processors.JSONRenderer(),
    )


def log_as_text(level: str = "info") -> None:
    _configure(level, structlog.processors.format_exc_info, _line)


def log_progress() -> None:
    """For a sync: news of each object, said once. Its summary tells of sources and broker calls."""
    last_said: dict[str, str] = {}

    def only_news(_: Any, __: str, entry: _Entry) -> _Entry:
        subject, gist = entry.get("object", ""), _TIME.sub("", entry["event"])
        is_verdict = "reason" in entry and subject.startswith(f"{kinds.SOURCE.name} ")
        if "call" in entry or is_verdict or last_said.get(subject) == gist:
            raise structlog.DropEvent
        last_said[subject] = gist
        return entry

    _configure("info", only_news, structlog.processors.format_exc_info, _line)


def _line(_: Any, __: str, entry: _Entry) -> str:
    message, subject = entry.pop("event"), entry.pop("object", "")
    trace = entry.pop("exception", "")
    details = [f"{k}={v}" for k, v in entry.items() if k not in ("level", "reason")]
    text = plain(" ".join([f"{subject}: {message}" if subject else message, *details]))
    return f"{text}\n{trace}" if trace else text


class _StandardError:
    """Looks the stream up for each line, since a progress display replaces it while it runs."""

    def __getattr__(self, _: str) -> Callable[[str], None]:
        return lambda text: print(text, file=sys.stderr, flush=True)


def _configure(level: str, *processors: Any) -> None:
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            *processors,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
        cache_logger_on_first_use=True,
    )
