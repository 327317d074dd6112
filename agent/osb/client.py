"""Makes one call to a broker. Whatever happens, the result is a Reply, for the core to judge."""

import asyncio
import base64
import json
import ssl
import uuid
from typing import NoReturn
from urllib.parse import quote, urlencode

import aiohttp
import httpx
import structlog

from agent.model.calls import REPLY_LIMIT, Call, Endpoint, Reply, Silence
from agent.model.objects import Json, Key
from agent.model.times import format_duration
from agent.outbound import NeverConnectedError, guarded_client

_log = structlog.get_logger()
_DEEPEST = 100


class Brokers:
    def __init__(self) -> None:
        self._clients: dict[tuple[Key, str, str, bool], httpx.AsyncClient] = {}

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def call(self, call: Call) -> Reply:
        request_id = str(uuid.uuid4())
        reply = await self._exchange(call, request_id)
        status = reply.status.name if isinstance(reply.status, Silence) else reply.status
        log = _log.debug if call.name == "poll" else _log.info
        log("broker call", call=call.name, path=call.path, status=status, request_id=request_id)
        return reply

    async def _exchange(self, call: Call, request_id: str) -> Reply:
        timeout = call.endpoint.options.timeout
        response: httpx.Response | None = None
        try:
            client = self._client(call.endpoint)
            request = _request(client, call, request_id)
        except NeverConnectedError as error:
            return Reply(Silence.NOT_SENT, defect=str(error))
        except (ValueError, httpx.InvalidURL):
            return Reply(Silence.NOT_SENT, defect="spec.url or spec.caBundle is malformed")
        try:
            async with asyncio.timeout(timeout.total_seconds()):
                response = await client.send(request, stream=True)
                body, defect = await _read(response, call.reply_limit)
        except NeverConnectedError as error:
            return Reply(Silence.NOT_SENT, defect=str(error))
        except (TimeoutError, httpx.HTTPError, aiohttp.ClientError, OSError) as error:
            late = isinstance(error, TimeoutError)
            defect = (
                f"timed out after {format_duration(timeout)}" if late else "the connection broke"
            )
            # An error keeps its meaning without a body. A success that is cut off is replayed.
            if response is None or response.is_success:
                return Reply(Silence.UNANSWERED, defect=defect)
            body = None
        finally:
            if response is not None:
                await response.aclose()
        return Reply(response.status_code, body, defect, response.headers.get("Retry-After", ""))

    def _client(self, endpoint: Endpoint) -> httpx.AsyncClient:
        key = (endpoint.broker, endpoint.url, endpoint.ca_bundle, endpoint.verifies_tls)
        if key not in self._clients:
            self._clients[key] = guarded_client(endpoint.url, _tls(endpoint))
        return self._clients[key]


def _tls(endpoint: Endpoint) -> ssl.SSLContext:
    if not endpoint.url.startswith("https") or not endpoint.verifies_tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    # A bundle replaces the system's roots.
    bundle = base64.b64decode(endpoint.ca_bundle).decode("ascii", errors="ignore")
    try:
        return ssl.create_default_context(cadata=bundle or None)
    except ssl.SSLError as error:
        raise NeverConnectedError("spec.caBundle holds no certificate") from error


def _request(client: httpx.AsyncClient, call: Call, request_id: str) -> httpx.Request:
    endpoint = call.endpoint
    headers = {
        b"X-Broker-API-Version": "{}.{}".format(*endpoint.options.api_version).encode(),
        b"X-Broker-API-Request-Identity": request_id.encode(),
        b"X-Broker-API-Originating-Identity": call.originating_identity.encode(),
        b"Authorization": endpoint.authorization,
        b"Content-Type": b"" if call.body is None else b"application/json",
    }
    query = f"?{urlencode(call.query, quote_via=quote)}" if call.query else ""
    return client.build_request(
        call.method,
        endpoint.url + call.path + query,
        headers={name: value for name, value in headers.items() if value},
        content=None if call.body is None else json.dumps(call.body).encode(),
        # Shorter than the whole, so that a host that never accepts counts as not reached.
        timeout=httpx.Timeout(None, connect=min(endpoint.options.timeout.total_seconds() / 2, 10)),
    )


async def _read(response: httpx.Response, limit: int) -> tuple[Json | None, str]:
    raw = bytearray()
    async for chunk in response.aiter_raw():
        raw += chunk
        if len(raw) > limit:
            return None, f"the body is larger than {limit >> 20} MiB"
    # A large catalog takes seconds, for which the Lease and other brokers cannot wait.
    return await asyncio.to_thread(_parse, raw) if len(raw) > REPLY_LIMIT else _parse(raw)


def _parse(raw: bytearray) -> tuple[Json | None, str]:
    try:
        body = json.loads(raw, parse_constant=_not_json, parse_float=_finite)
        _check_storable(body, _DEEPEST)
    except (ValueError, RecursionError):
        return None, "the body is not JSON"
    return (body, "") if isinstance(body, dict) else (None, "the body is not a JSON object")


def _not_json(text: str) -> NoReturn:
    raise ValueError(text)


def _finite(text: str) -> float:
    return number if abs(number := float(text)) != float("inf") else _not_json(text)


def _check_storable(value: object, depth: int) -> None:
    if isinstance(value, str):
        value.encode()  # Half a surrogate pair raises.
    elif isinstance(value, dict | list):
        if depth == 0:
            raise RecursionError
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_storable(each, depth - 1)
