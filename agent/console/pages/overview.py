"""The first page: what needs a person, and then the sources."""

from aiohttp import web

from agent.console.visit import Route, Visit
from agent.report.overview import overview_json


async def _overview(visit: Visit) -> web.Response:
    view = visit.view
    overview = overview_json(view.store, view.sight.namespace, view.cluster.agent_namespace)
    return visit.render("overview.html", sources=overview["sources"])


ROUTES = (Route("GET", "/", _overview),)
