"""A review as HTML, for the console or as a page that loads nothing.

Only its graph and its filters need scripts.
"""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from agent.core.cluster.relations import secret_key
from agent.model import kinds
from agent.model.changes import Change
from agent.model.journal import Verb
from agent.model.objects import Json, Key
from agent.report.diff.review import TITLES, Review, Section
from agent.report.plain import plain
from agent.report.problems import explanation

_TONES = {"+": "create", "-": "delete", "~": "update", ">": "other", "…": "other"}
_COLUMNS = {kinds.INSTANCE.name: 1, kinds.BINDING.name: 2, kinds.SECRET.name: 3}
_TEMPLATES = Environment(
    loader=PackageLoader("agent.report.diff", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if isinstance(value, Markup) else plain(str(value)),
)


def html_page(review: Review) -> str:
    style, script = asset("page.css") + asset("report.css"), asset("report.js")
    return _TEMPLATES.get_template("page.html").render(
        review=review,
        report=html_report(review, level=1),
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def html_report(review: Review, *, level: int) -> Markup:
    """For a page that has report.css and, if there are entries, report.js.

    `level` is that of the headline.
    """
    changes = review.change_set.changes
    text = _TEMPLATES.get_template("report.html").render(
        review=review,
        level=level,
        sections={section: review.section(section) for section in Section},
        titles=TITLES,
        tones=_TONES,
        explanation=explanation,
        namespaces=sorted({change.key.namespace for change in changes} - {""}),
        actions=sorted({change.action for change in changes}),
        graph=_graph(review),
    )
    return Markup(text)


def asset(name: str) -> str:
    return (files("agent.report.diff") / "page" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _graph(review: Review) -> Json:
    """The changed objects come first, in the report's order. Links refer to nodes by position."""
    marks: dict[Key, Json] = {}
    for entry in review.entries:
        change = entry.change
        label = ", ".join(change.operations) or change.action
        marks[change.key] = {"tone": _TONES[entry.sign], "label": label + entry.aside}
    for entry in review.entries:
        for secret, tone, label in _secret_fates(entry.change):
            # A Secret that one binding gives up, and another takes, is rewritten.
            twice = {"tone": "update", "label": "rewritten"}
            marks[secret] = twice if secret in marks else {"tone": tone, "label": label}
    links = sorted(review.change_set.links)
    keys = list(dict.fromkeys((*marks, *(key for link in links for key in link))))
    places = {key: place for place, key in enumerate(keys)}
    return {
        "nodes": [
            {
                "key": plain(str(key)),
                "name": plain(key.name if _COLUMNS.get(key.kind, 0) > 1 else key.path),
                "column": _COLUMNS.get(key.kind, 0),
                **marks.get(key, {}),
            }
            for key in keys
        ],
        "links": [[places[upper], places[lower]] for upper, lower in links],
    }


def _secret_fates(change: Change) -> Iterator[tuple[Key, str, str]]:
    if change.key.kind != kinds.BINDING.name:
        return
    old, new = (secret_key(obj) if obj else None for obj in (change.before, change.after))
    if old and old != new and Verb.UNBIND in change.operations:
        yield old, "delete", "removed"
    if new and Verb.BIND in change.operations:
        rewritten = old == new and Verb.UNBIND in change.operations
        yield (new, "update", "rewritten") if rewritten else (new, "create", "written")
