"""The first page: what needs a person, and then the sources and the costs."""

from collections import Counter
from typing import Final

from aiohttp import web

from agent.console.forges import Forge
from agent.console.pages.actions import buttons_for
from agent.console.survey import FINDING, IN_THE_BIN, STALLED, Narrowed
from agent.console.visit import Route, Visit
from agent.core.catalog.stand_ins import add_brokers
from agent.core.cluster.store import Store
from agent.core.policy.bills import bills, by_namespace
from agent.core.policy.spending import sum_of
from agent.core.source.status import HELD
from agent.model import kinds
from agent.model.objects import Json, key_of, status_of
from agent.model.sight import Sight
from agent.report.bills import Statement, bill_rows
from agent.report.excerpts import overview_in_sight
from agent.report.explanation import explanations
from agent.report.overview import key_in

_MOST_SHOWN: Final = 10  # Of each list.
_SHOWN_BY_THEIR_CAUSE: Final = (HELD, "ObjectStalled")


async def _overview(visit: Visit) -> web.Response:
    view = visit.view
    store, sight = await view.with_excerpt()
    troubled = view.survey.troubled(store)
    objects = {
        trouble: sorted((obj for obj, its in troubled if trouble in its), key=_urgency)
        for trouble in (STALLED, IN_THE_BIN, FINDING)
    }
    shown = Narrowed(store, (obj for each in objects.values() for obj in each[:_MOST_SHOWN]))
    overview = overview_in_sight(shown, sight, None, view.cluster.agent_namespace)
    entries = {key_in(each): each for each in (*overview["instances"], *overview["bindings"])}
    binned = {key_in(each): each for each in overview["recycleBin"]}
    keys = {trouble: [*map(key_of, each[:_MOST_SHOWN])] for trouble, each in objects.items()}
    stalled = [*_stalled_suppliers(overview), *(entries[key] for key in keys[STALLED])]
    stalled_keys, source_keys = [*map(key_in, stalled)], [*map(key_in, overview["sources"])]
    return visit.render(
        "overview.html",
        overview=overview,
        sight=sight,
        holds=[(source, hold) for source in overview["sources"] for hold in source["holds"]],
        stalled=stalled,
        explained={key_in(e): e for e in explanations(overview, stalled_keys, store, sight)},
        binned=[binned[key] for key in keys[IN_THE_BIN]],
        findings=[entries[key] for key in keys[FINDING]],
        left_out={trouble: len(each[_MOST_SHOWN:]) for trouble, each in objects.items()},
        states=Counter(row.state for row in view.survey.rows(store)),
        forges={key_in(each).path: Forge.of(each, store) for each in overview["sources"]},
        no_forge=Forge(),
        authors={key: status_of(store.get(key) or {}).get("author") for key in source_keys},
        buttons=await buttons_for(visit, [*stalled_keys, *source_keys]),
        costs=_costs(visit, store, sight),
    )


def _urgency(obj: Json) -> tuple[str, bool, str, str]:
    """What leaves the bin first, and causes before their effects."""
    due = (status_of(obj).get("pruneMark") or {}).get("deleteAfter", "")
    return due, obj["kind"] == kinds.BINDING.name, *key_of(obj)[1:]


def _stalled_suppliers(overview: dict[str, list[Json]]) -> list[Json]:
    return [
        each
        for each in (*overview["sources"], *overview["brokers"])
        if each["state"] in ("stalled", "failed") and each["reason"] not in _SHOWN_BY_THEIR_CAUSE
    ]


def _costs(visit: Visit, store: Store, sight: Sight) -> Json:
    if kinds.CLUSTER_BROKER in sight.hidden_kinds:
        add_brokers(store := store.copy())
    made = bills(visit.view.survey.charges(store), by_namespace, store)
    made.sort(key=lambda b: (not b.is_over_budget, -max(sum_of(b.charges).values(), default=0)))
    statement = Statement("namespace", made, sight, sight.namespace)
    shown = made if visit.request.query.get("costs") == "all" else made[:_MOST_SHOWN]
    whole = statement.whole
    return {
        "lines": [
            (bill, statement.is_exact(bill), [*bill_rows(statement, bill)])
            for bill in (*shown, *([whole] if made[1:] else []))
        ],
        "left_out": len(made) - len(shown),
        "unpriced": len(whole.unpriced),
        "metered": len(whole.metered),
    }


ROUTES = (Route("GET", "/", _overview),)
