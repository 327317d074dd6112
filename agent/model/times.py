"""Durations and timestamps as text."""

import re
from datetime import UTC, datetime, timedelta
from typing import Final

_SECONDS: Final = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_TERM: Final = r"([0-9]{1,12}(?:\.[0-9]+)?)(ms|us|ns|d|h|m|s)"
_LONGEST: Final = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    """Reads Go's form, such as `1h30m`, with `d` for days added. Raises ValueError."""
    if text != "0" and not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{text!r} is not a duration; write one like 30s, 10m, 1h30m or 7d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is longer than 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    left = round(duration.total_seconds() * 1000)
    text = ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, left = divmod(left, round(_SECONDS[unit] * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_time(text: str) -> datetime:
    """Reads any RFC 3339 timestamp. Raises ValueError."""
    moment = datetime.fromisoformat(text.upper())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def format_time(moment: datetime, precision: str = "seconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
