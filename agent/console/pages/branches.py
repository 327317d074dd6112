"""The diff of a branch against the cluster. Only on a laptop, since it uses the user's Git."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Final

from aiohttp import web

from agent.console.access import RefusedError
from agent.console.visit import Route, Visit
from agent.core.cluster import indexes
from agent.kube.api import Api
from agent.loops.source.comparison import Comparison
from agent.model import kinds
from agent.model.errors import BrokersyncError, ForbiddenError, PermanentError
from agent.model.objects import Json, Key, key_of, spec_of
from agent.report.diff.html_page import asset, html_report
from agent.report.diff.review import Review, review_of

# A fetch that hangs keeps a thread, and the other pages need some too.
_AT_ONCE: Final = asyncio.Semaphore(2)


async def _page(visit: Visit) -> web.Response:
    if not visit.is_local:
        raise RefusedError(
            HTTPStatus.NOT_FOUND,
            "Branches are compared on your own machine",
            "Run `brokersync ui` there, or `brokersync diff` in your clone.",
        )
    view = visit.view
    asked: Mapping[str, str] = visit.form or visit.request.query
    seen = sorted(map(key_of, view.store.find(indexes.of_kind(kinds.SOURCE))))
    sources = {key.path: key for key in (*seen, *view.sight.hidden_sources)}
    chosen = asked.get("source") or next(iter(sources), "")
    review, failure = None, None
    # The page that says "loading" only polls to learn when to reload, and would not wait for this.
    if "ref" in asked and "X-Shown-Version" not in visit.request.headers:
        try:
            review = await _review(visit, sources.get(chosen), asked["ref"].strip())
        except BrokersyncError as error:
            failure = error
    is_tenants = chosen.partition("/")[0] not in (view.cluster.agent_namespace, "")
    return visit.render(
        "branches.html",
        status=HTTPStatus.UNPROCESSABLE_ENTITY if failure else HTTPStatus.OK,
        live=not (review or failure or visit.form),
        sources=sources,
        chosen=chosen,
        ref=asked.get("ref", ""),
        review=review,
        report=review and await asyncio.to_thread(html_report, review, level=2),
        failure=failure,
        is_forbidden=isinstance(failure, ForbiddenError),
        is_taken_for_a_tenants=is_tenants and not view.sight.namespace,
    )


async def _review(visit: Visit, source: Key | None, ref: str) -> Review:
    view = visit.view
    if source is None:
        raise PermanentError("There is no such source. Choose one from the list.")
    if source in view.sight.hidden_sources:
        spec = _typed_place(visit.form)
    else:
        spec = await _for_this_user(view.store.get(source) or {}, view.cluster.api)
    asked = Comparison(source.path, spec | ({"ref": ref} if ref else {}), home=view.sight.namespace)
    async with _AT_ONCE:
        return review_of(await asked.change_set(view.cluster))


def _typed_place(form: Mapping[str, str]) -> Json:
    """Never from a link, which anyone could have made, and which browsers remember."""
    if not (repository := form.get("repository", "").strip()):
        raise PermanentError("You may not read this source, so name its repository.")
    return {"repository": repository, "path": form.get("path", "").strip()}


async def _for_this_user(source: Json, api: Api) -> Json:
    """A branch may be signed only when it is merged, and the user may have a login of their own."""
    spec = {name: value for name, value in spec_of(source).items() if name != "verify"}
    if login := spec.pop("secretRef", None):
        with suppress(ForbiddenError):
            if await api.get(Key(kinds.SECRET.name, key_of(source).namespace, login["name"])):
                spec["secretRef"] = login
    return spec


async def _asset(name: str, content_type: str, _: Visit) -> web.Response:
    return web.Response(text=asset(name), content_type=content_type)


ROUTES = (
    Route("GET", "/diff", _page),
    Route("POST", "/diff", _page),
    Route("GET", "/diff/report.css", partial(_asset, "report.css", "text/css")),
    Route("GET", "/diff/report.js", partial(_asset, "report.js", "text/javascript")),
)
