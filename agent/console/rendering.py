"""Templates. Every value is escaped, and what could not be seen in it is spelt out."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Final
from urllib.parse import urlsplit

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from agent.core.text.wording import counted, some
from agent.model.times import parse_time
from agent.report.bills import figure
from agent.report.explanation import outlook
from agent.report.overview import key_in, time_left
from agent.report.plain import plain


def web_url(text: object) -> str:
    """The text if it may become a link, and else nothing."""
    try:
        parts = urlsplit(text := str(text))
    except ValueError:
        return ""
    is_web = text.lower().startswith(("http://", "https://")) and parts.hostname
    return text if is_web and plain(text) == text else ""


def _lines(text: str) -> Markup:
    return Markup("\n").join(map(plain, text.split("\n")))


def _prose(text: str) -> Markup:
    """Messages set names and commands in backquotes."""
    parts = plain(text).split("`")
    if len(parts) % 2 == 0:
        return escape(plain(text))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if i % 2 else part for i, part in enumerate(parts))


def _age(since: str, now: datetime) -> str:
    seconds = (now - parse_time(since)).total_seconds()
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    ages = (f"{counted(int(seconds // size), unit)} ago" for unit, size in units if seconds >= size)
    return next(ages, "just now")


def _moment(time: str) -> str:
    return parse_time(time).astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {counted(number, noun).partition(' ')[2]}"


_TEMPLATES: Final = Environment(
    loader=PackageLoader("agent.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: value if isinstance(value, Markup) else plain(str(value)),
)
_TEMPLATES.filters |= {
    "web_url": web_url,
    "lines": _lines,
    "prose": _prose,
    "age": _age,
    "moment": _moment,
    "counted": _counted,
    "number": "{:,}".format,
    "figure": figure,
    "some": some,
    "key": key_in,
    "outlook": outlook,
    "time_left": time_left,
    "zip": zip,
}


def render(template: str, status: int = HTTPStatus.OK, /, **values: Any) -> web.Response:
    text = _TEMPLATES.get_template(template).render(template=template, **values)
    return web.Response(status=status, text=text, content_type="text/html")
