"""Logs go to standard error: as JSON for a collector, or as short lines for a person."""

import logging
import sys
from collections.abc import Callable, MutableMapping
from typing import Any

import structlog

from agent.report.plain import plain


def log_as_json(level: str = "info") -> None:
    _configure(
        level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.processors.EventRenamer("message"),
        structlog.processors.JSONRenderer(),
    )


def log_as_text(level: str = "info", *, with_calls: bool = True) -> None:
    def line(_: Any, __: str, entry: MutableMapping[str, Any]) -> str:
        if "call" in entry and not with_calls:
            raise structlog.DropEvent
        message, subject = entry.pop("event"), entry.pop("object", "")
        trace = entry.pop("exception", "")
        details = [f"{k}={v}" for k, v in entry.items() if k not in ("level", "reason")]
        text = plain(" ".join([f"{subject}: {message}" if subject else message, *details]))
        return f"{text}\n{trace}" if trace else text

    _configure(level, structlog.processors.format_exc_info, line)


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
    )
