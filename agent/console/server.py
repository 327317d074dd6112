"""The console's web application: the checks of every request, and the way to its page."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Final

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.console.access import (
    Access,
    LocalAccess,
    RefusedError,
    check_csrf_token,
    check_site,
    csrf_token,
    is_reading,
)
from agent.console.pages import (
    actions,
    branches,
    declaring,
    hold,
    instance,
    instances,
    marketplace,
    overview,
)
from agent.console.rendering import render
from agent.console.views import Connect, Views
from agent.console.visit import Route, Visit
from agent.kube.api import UnauthorizedError
from agent.model.errors import BrokersyncError, ForbiddenError, TransientError
from agent.web.serving import serving

_PAGES: Final = (overview, instances, instance, hold, actions, marketplace, declaring, branches)
_LOADING_SECONDS: Final = 2  # After that, a page says that it is loading.
_LARGEST_FORM: Final = 8 << 20  # An approval repeats a line for each object of its hold.
_HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With none at all, a form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
}
_FAILURES: Final = (  # The first match wins.
    (UnauthorizedError, HTTPStatus.UNAUTHORIZED, "Your login has expired"),
    (ForbiddenError, HTTPStatus.FORBIDDEN, "Your rights do not cover this"),
    (TransientError, HTTPStatus.SERVICE_UNAVAILABLE, "The cluster does not answer"),
    (BrokersyncError, HTTPStatus.UNPROCESSABLE_ENTITY, "That did not work"),
)


@asynccontextmanager
async def console(
    access: Access, connect: Connect, host: str, port: int, most_views: int = 20
) -> AsyncIterator[int]:
    """Serves while the block runs, and yields the port."""
    async with (
        aclosing(Views(connect, most_views)) as views,
        serving(_application(access, views), host, port) as bound,
    ):
        if isinstance(access, LocalAccess):
            access.listens_on(bound)
        expiry = asyncio.create_task(views.expire())
        try:
            yield bound
        finally:
            expiry.cancel()


def _application(access: Access, views: Views) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            check_site(request, access.url)
            if request.match_info.http_exception:
                access.credential_of(request)
                raise RefusedError(HTTPStatus.NOT_FOUND, "There is no such page", "Check the link.")
            return await handler(request)
        except BrokersyncError as error:
            return _failure(error, request, access)

    application = web.Application(middlewares=[guarded], client_max_size=_LARGEST_FORM)
    application.on_response_prepare.append(_add_headers)
    application.router.add_static("/static", Path(__file__).with_name("static"))
    if isinstance(access, LocalAccess):
        application.router.add_get("/login", access.log_in, allow_head=False)
    for route in (route for page in _PAGES for route in page.ROUTES):
        handler = partial(_serve, route, access, views)
        application.router.add_route(route.method, access.root + route.path, handler)
    return application


async def _serve(
    route: Route, access: Access, views: Views, request: web.Request
) -> web.StreamResponse:
    credential = access.credential_of(request)
    form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    if not is_reading(request):
        check_csrf_token(form.get("csrf", ""), credential)
    home = request.match_info.get("namespace") or request.query.get("namespace", "")
    view = await views.of(credential, home, _LOADING_SECONDS if is_reading(request) else None)
    if view is None:
        return render("loading.html", HTTPStatus.ACCEPTED, visit=None, version="loading")
    version = view.version
    if request.headers.get("X-Shown-Version") == version:
        return web.Response(status=HTTPStatus.NO_CONTENT)
    is_local = isinstance(access, LocalAccess)
    visit = Visit(request, form, view, access.root, csrf_token(credential), is_local, version)
    try:
        return await route.page(visit)
    except BrokersyncError as error:
        return _failure(error, request, access, visit)


def _failure(
    error: BrokersyncError, request: web.Request, access: Access, visit: Visit | None = None
) -> web.Response:
    if isinstance(error, RefusedError):
        status, title = error.status, error.title
    else:
        status, title = next(row[1:] for row in _FAILURES if isinstance(error, row[0]))
    may_pass = is_reading(request) and (visit or not isinstance(error, RefusedError))
    words = {"title": title, "message": str(error), "code": status}
    if visit:
        return visit.render("failure.html", status=status, live=bool(may_pass), **words)
    # Only a user who is signed in may learn the root.
    root = access.root if isinstance(error, ForbiddenError) else None
    return render(
        "failure.html", status, visit=None, version="failed" * bool(may_pass), root=root, **words
    )


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    is_static = request.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
