"""The list of instances. Its search, filters, order and page are all in the URL."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Final

from aiohttp import web

from agent.console.survey import FINDING, IN_THE_BIN, STALLED, Narrowed, Row
from agent.console.visit import Route, Visit
from agent.core.cluster.relations import instance_of
from agent.model.objects import Key
from agent.report.excerpts import overview_in_sight
from agent.report.overview import key_in

_PER_PAGE: Final = 50
_HELD: Final = "held"
_STATES: Final = {
    "attention": "Needs a person",
    "ready": "Ready",
    "working": "Working",
    STALLED: "Stalled or failed",
    _HELD: "Held",
    IN_THE_BIN: "In the recycle bin",
    FINDING: "Not verified",
}
_BY_URGENCY: Final = ("failed", "stalled", "working", "ready")


async def _instances(visit: Visit) -> web.Response:
    store, sight = await visit.view.with_excerpt()
    names = ("q", "state", "namespace", "class", "sort")
    asked = {name: visit.request.query.get(name, "") for name in names}
    asked["namespace"] = sight.namespace or asked["namespace"]

    troubles = defaultdict[Key, set[str]](set)  # With those of their bindings.
    for obj, its in visit.view.survey.troubled(store):
        troubles[instance_of(obj)].update(its)
    for source in overview_in_sight(Narrowed(store, ()), sight)["sources"]:
        for each in (each for hold in source["holds"] for each in hold["leaving"]):
            troubles[key_in(each)].add(_HELD)

    every = visit.view.survey.rows(store)
    rows = _sorted(_matching(every, asked, troubles), asked["sort"], troubles)
    last_page = max((len(rows) - 1) // _PER_PAGE + 1, 1)
    number = visit.request.query.get("page", "")
    page = min(max(int(number[:9]), 1), last_page) if number.isdecimal() else 1
    return visit.render(
        "instances.html",
        sight=sight,
        asked=asked,
        rows=rows[(page - 1) * _PER_PAGE : page * _PER_PAGE],
        troubles=troubles,
        total=len(every),
        matching=len(rows),
        page=page,
        last_page=last_page,
        states=_STATES,
        namespaces=sorted({asked["namespace"], *(row.key.namespace for row in every)} - {""}),
        classes=sorted({asked["class"], *(row.class_ for row in every)} - {""}),
    )


def _matching(rows: list[Row], asked: dict[str, str], troubles: dict[Key, set[str]]) -> list[Row]:
    for word in set(asked["q"].lower().split()):
        rows = [row for row in rows if word in row.words]
    if namespace := asked["namespace"]:
        rows = [row for row in rows if row.key.namespace == namespace]
    if class_ := asked["class"]:
        rows = [row for row in rows if row.class_ == class_]
    if (state := asked["state"]) == "attention":
        return [row for row in rows if row.key in troubles]
    return [r for r in rows if state in ("", r.state) or state in troubles.get(r.key, ())]


def _sorted(rows: list[Row], order: str, troubles: dict[Key, set[str]]) -> list[Row]:
    """`order` is a column, after a minus for the reverse. By default, the urgent come first."""
    columns: dict[str, Callable[[Row], Any]] = {
        "name": lambda row: row.key.name,
        "namespace": lambda row: row.key.namespace,
        "class": lambda row: row.class_,
        "plan": lambda row: row.plan,
        "state": lambda row: (row.key not in troubles, _BY_URGENCY.index(row.state)),
    }
    column = columns.get(order.removeprefix("-"), columns["state"])
    return sorted(sorted(rows), key=column, reverse=order.startswith("-"))


ROUTES = (Route("GET", "/instances", _instances),)
