"""A hold: what would be destroyed, who uses it, who removed it, and the ways out.

A source has one open hold for each reason. The address names the reason, and not the ID, so that
it still leads to the hold when its set has changed.
"""

import json
from http import HTTPStatus

from aiohttp import web

from agent.console.access import RefusedError
from agent.console.approval import Objection, objection_to, to_be_typed
from agent.console.forges import Forge
from agent.console.survey import Narrowed
from agent.console.visit import Route, Visit
from agent.core.cluster import indexes
from agent.core.cluster.ownership import source_label
from agent.core.prune.holds import approvals
from agent.kube.identity import Right
from agent.loops.asking import approve_hold
from agent.model import kinds
from agent.model.changes import Hold
from agent.model.errors import ForbiddenError
from agent.model.objects import Json, Key, key_of, spec_of, status_of
from agent.report.excerpts import overview_in_sight
from agent.report.holds import fate_of, hold_lines, open_holds
from agent.report.overview import key_in


async def _show(visit: Visit, objection: Objection | None = None) -> web.Response:
    key, reason = _named(visit)
    store, sight = await visit.view.with_excerpt()
    sources = overview_in_sight(Narrowed(store, ()), sight)["sources"]
    source = next((each for each in sources if key_in(each) == key), None)
    share = next((h for h in (source or {}).get("holds", ()) if h["reason"] == reason), None)
    if share is None:
        raise _not_held()
    stored = store.get(key)
    hold = _in_full(stored, reason, visit)
    leaving = [key for key, _ in hold.leaving] if hold else [*map(key_in, share["leaving"])]
    return visit.render(
        "hold.html",
        status=HTTPStatus.CONFLICT if objection else HTTPStatus.OK,
        source=source,
        share=share,
        hold=hold,
        leaving=sorted(leaving, key=lambda each: (each.kind != kinds.INSTANCE.name, each)),
        fate_of=fate_of,
        authors=dict.fromkeys(author for _, author in (hold.authors if hold else ())),
        head_author=status_of(stored or {}).get("author", ""),
        forge=Forge.of(source, store),
        shown=json.dumps([*hold_lines(key, hold)] if hold else []),
        to_be_typed=to_be_typed(hold) if hold else [],
        is_approved=stored is not None and share["id"] in approvals(stored),
        may_approve=hold and await visit.view.may(Right("update", kinds.SOURCE, *key[1:])),
        has_supporting=bool(spec_of(stored or {}).get("alsoKinds")),
        objection=objection,
    )


async def _approve(visit: Visit) -> web.Response:
    (key, reason), view = _named(visit), visit.view
    if view.store.get(key) is None:
        raise ForbiddenError(f"You may not read {key}. Ask the administrator to approve it.")
    source = await view.cluster.api.get(key)  # The watch may be behind.
    if source is None or (hold := _in_full(source, reason, visit)) is None:
        raise _not_held()
    typed = [value for name, value in visit.form.items() if name.startswith("typed-")]
    lines = [*hold_lines(key, hold)]
    if objection := objection_to(hold, lines, visit.form.get("shown", ""), typed):
        return await _show(visit, objection)
    said = await approve_hold(view.cluster.api, source, hold.id)
    return visit.render("outcome.html", live=False, title="Approved", message=said)


def _named(visit: Visit) -> tuple[Key, str]:
    parts = visit.request.match_info
    return Key(kinds.SOURCE.name, parts["home"], parts["source"]), parts["reason"]


def _in_full(source: Json | None, reason: str, visit: Visit) -> Hold | None:
    """None unless the user sees all that its approval would cover."""
    if source is None:
        return None
    store, only = visit.view.store, visit.view.sight.namespace
    managed = store.find(indexes.labelled_for(source_label(key_of(source))))
    hold = next(
        (each for each in open_holds(source, managed, store) if each.reason == reason), None
    )
    if hold is None or hold.unnamed:
        return None
    keys = (*hold.arriving, *(key for key, _ in hold.leaving))
    return None if only and any(key.namespace != only for key in keys) else hold


def _not_held() -> RefusedError:
    return RefusedError(
        HTTPStatus.NOT_FOUND,
        "This hold is not open",
        "It has been approved, or what it held is declared again, or it is not yours to see. "
        "Nothing was done here. The overview has the holds that are open now.",
    )


_PATH = "/holds/{home}/{source}/{reason}"
ROUTES = (Route("GET", _PATH, _show), Route("POST", _PATH, _approve))
