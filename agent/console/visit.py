"""What a page gets: the request of a user who is signed in, and their view of the cluster."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from aiohttp import web

from agent.console.rendering import render
from agent.console.views import ClusterView


@dataclass(frozen=True)
class Visit:
    request: web.Request
    form: Mapping[str, str]  # Of a POST, whose CSRF token has been checked.
    view: ClusterView
    root: str
    csrf_token: str
    is_local: bool  # On a laptop, rather than behind a proxy.
    version: str  # Of what the page shows.

    def url(self, path: str, /, **query: object) -> str:
        """Of a page. Empty values are left out, and a user who sees one namespace stays in it."""
        query = {"namespace": self.view.sight.namespace} | query
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.root}{quote(path)}{'?' * bool(given)}{given}"

    def render(
        self, template: str, *, status: int = HTTPStatus.OK, live: bool = True, **values: Any
    ) -> web.Response:
        """A `live` page is fetched again whenever the cluster has changed."""
        version = self.version if live else ""
        usual = {"visit": self, "url": self.url, "version": version, "now": datetime.now(UTC)}
        return render(template, status, **usual | values)


class Route(NamedTuple):
    method: str
    path: str  # A part called {namespace} is where a user who sees only one is taken to look.
    page: Callable[[Visit], Awaitable[web.StreamResponse]]
