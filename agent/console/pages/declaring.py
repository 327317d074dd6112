"""The form that gives the YAML for a new instance. What is typed travels only in a POST's body."""

from http import HTTPStatus

from aiohttp import web

from agent.console.access import RefusedError
from agent.console.pages.marketplace import Listed, namespaces_for, terms_in
from agent.console.visit import Route, Visit
from agent.core.authoring.drafts import Draft, looks_secret
from agent.core.authoring.new_objects import takes_bindings
from agent.core.catalog.files import on_offer
from agent.core.catalog.offerings import Offering
from agent.loops.reading import Reader
from agent.model.declarations import Declarations, in_memory
from agent.model.objects import key_of
from agent.report.marketplace import hint_for, yaml_of


async def _page(visit: Visit) -> web.Response:
    linked = visit.view.sight.namespace or visit.request.query.get("namespace", "")
    listed = Listed(_offering(visit, linked))
    fixed = visit.view.sight.namespace or listed.home
    terms = terms_in(fixed or visit.form.get("namespace", linked), visit)
    return visit.render(
        "declaring.html",
        live=False,  # Its script asks again, with what has been typed.
        listed=listed,
        terms=terms,
        namespaces=[fixed] if fixed else namespaces_for(visit),
        draft=Draft(listed.offering, terms, visit.form or None, _read),
        takes_bindings=takes_bindings(listed.offering),
        hint_for=hint_for,
        looks_secret=looks_secret,
        yaml_of=yaml_of,
    )


def _offering(visit: Visit, namespace: str) -> Offering:
    route = visit.request.match_info
    wanted = (namespace if route["scope"] == "own" else "", route["plan"])
    for each in on_offer(visit.view.store):
        if key_of(each.plan)[1:] == wanted:
            return each
    raise RefusedError(
        HTTPStatus.NOT_FOUND,
        "This plan is not on offer",
        "Its broker may have withdrawn it. The marketplace lists those that you can use.",
    )


def _read(text: str) -> Declarations:
    return Reader().read({"new.yaml": in_memory(text.encode())})


ROUTES = tuple(
    Route(method, "/marketplace/{scope:own|shared}/{plan}", _page) for method in ("GET", "POST")
)
