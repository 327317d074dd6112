"""Probes, metrics and the webhook, on one port."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Final

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from agent.core.source.webhooks import LARGEST_BODY, TOO_LARGE
from agent.model.forges import Ignored, PullEvent, Refused, WebhookResult
from agent.web.serving import serving

_BODIES_AT_ONCE: Final = 4  # A body is held in memory before its signature can be checked.
_BODY_SECONDS: Final = 10  # No forge waits longer for its answer.

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Routes:
    why_unhealthy: Callable[[], str]  # Empty while all is well.
    why_unready: Callable[[], str]
    metrics: CollectorRegistry
    webhook: Callable[[Mapping[str, str], bytes], Awaitable[WebhookResult]] | None


@asynccontextmanager
async def listening(host: str, port: int, routes: Routes) -> AsyncIterator[None]:
    async with serving(_application(routes), host, port) as bound:
        _log.info("listening", host=host, port=bound)
        yield


def _application(routes: Routes) -> web.Application:
    reading = asyncio.Semaphore(_BODIES_AT_ONCE)

    async def healthz(_: web.Request) -> web.Response:
        return _probe(routes.why_unhealthy())

    async def readyz(_: web.Request) -> web.Response:
        return _probe(routes.why_unready())

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(routes.metrics), headers=headers)

    async def webhook(request: web.Request) -> web.Response:
        if routes.webhook is None:
            return _text(HTTPStatus.NOT_FOUND, "Webhooks are off: set --webhook-secret.")
        if (request.content_length or 0) > LARGEST_BODY:
            return _answer(TOO_LARGE)
        try:
            async with asyncio.timeout(_BODY_SECONDS), reading:
                return _answer(await routes.webhook(request.headers, await request.read()))
        except web.HTTPRequestEntityTooLarge:
            return _answer(TOO_LARGE)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return _text(HTTPStatus.BAD_REQUEST, "The body cannot be read.")
        except TimeoutError:
            return _text(HTTPStatus.REQUEST_TIMEOUT, "The request took too long.")

    application = web.Application(client_max_size=LARGEST_BODY + 1)
    probes = [web.get("/healthz", healthz), web.get("/readyz", readyz)]
    application.add_routes([*probes, web.get("/metrics", metrics), web.post("/webhook", webhook)])
    return application


def _probe(trouble: str) -> web.Response:
    return _text(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, trouble or "ok")


def _answer(delivery: WebhookResult) -> web.Response:
    match delivery:
        case Refused(status, reason):
            return _text(status, reason)
        case Ignored(reason):
            return _text(HTTPStatus.OK, reason)
        case PullEvent():
            return _text(HTTPStatus.ACCEPTED, "The sources that have previews on will look at it.")
        case _:
            return _text(HTTPStatus.ACCEPTED, "The sources that follow this ref will be synced.")


def _text(status: int, line: str) -> web.Response:
    return web.Response(status=status, text=f"{line}\n")
