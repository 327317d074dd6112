"""The verbs of the Kubernetes API, on plain JSON, with failures as our own errors."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final, Protocol
from urllib.parse import quote, urlencode

import aiohttp
import orjson

from agent.kube.connection import Connection
from agent.model import kinds
from agent.model.errors import ForbiddenError, PermanentError, StaleError, TransientError
from agent.model.kinds import Kind
from agent.model.objects import Json, Key, key_of, uid_of, version_of
from agent.model.sharing import with_shared_parts

_JSON: Final = "application/json"
_METADATA: Final = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_INSTALL: Final = "Install the CRDs: brokersync crds | kubectl apply --server-side -f -"
_DENIED: Final = re.compile(
    r"^.*? ValidatingAdmissionPolicy '([^']*)' with binding '[^']*' denied request: "
)
_TIMEOUT: Final = 30
_PAGE: Final = 500
_THROTTLED_TRIES: Final = 5
# Watches are short, so that a connection that has gone silent is soon replaced.
_WATCH_SECONDS: Final = (20, 30)


class MisconfiguredError(TransientError):
    """The kubeconfig does not fit the server. That may pass, but it is no outage to wait out."""


class UnauthorizedError(MisconfiguredError):
    """The server does not take the credentials."""


class Api(Protocol):
    """What the loops need of a cluster. The simulation has a model of it."""

    async def get(self, key: Key) -> Json | None:
        """Alone of all, it comes with its managedFields."""

    async def list(self, kind: Kind) -> tuple[list[Json], str]:
        """Every object, and the version from which to watch. Secrets come without data."""

    def watch(self, kind: Kind, version: str) -> AsyncIterator[tuple[str, Json]]:
        """Event types and objects. Raises StaleError when the version has expired."""

    async def write(self, obj: Json) -> Json:
        """Creates the object or, if it has a resourceVersion, replaces exactly that version."""

    async def write_status(self, obj: Json) -> Json: ...

    async def delete(self, obj: Json) -> Json | None:
        """Deletes exactly this version. Returns the object if finalizers keep it."""

    async def request(
        self, method: str, path: str, body: Any = None, *, accept: str = "", media_type: str = ""
    ) -> Json:
        """For discovery and for supporting resources, as is `events`."""

    def events(self, kind: Kind, query: Json) -> AsyncIterator[tuple[str, Json]]:
        """A watch whose objects are as the server sends them."""


class KubeApi:
    def __init__(self, connection: Connection, concurrency: int = 32, home: str = "") -> None:
        self._connection, self._home = connection, home
        self._slots = asyncio.Semaphore(concurrency)

    def within(self, namespace: str) -> "KubeApi":
        """One that lists and watches namespaced kinds in this namespace only."""
        return KubeApi(self._connection, home=namespace)

    async def get(self, key: Key) -> Json | None:
        kind = kinds.KINDS[key.kind]
        accept = _METADATA.format("") if kind is kinds.CRD else ""
        try:
            obj = await self.request("GET", path_of(kind, *key[1:]), accept=accept)
        except StaleError:
            return None
        return obj | {"apiVersion": kind.api_version, "kind": kind.name}

    async def list(self, kind: Kind) -> tuple[list[Json], str]:
        accept = _METADATA.format("List") if kind is kinds.SECRET else ""
        items: list[Json] = []
        async for page in pages(self, kind, {}, accept, self._home * kind.namespaced):
            items += (with_shared_parts(_watched(item, kind)) for item in page["items"] or ())
        return items, version_of(page)

    async def watch(self, kind: Kind, version: str) -> AsyncIterator[tuple[str, Json]]:
        accept = _METADATA.format("") if kind is kinds.SECRET else ""
        async for event, obj in self.events(kind, {"resourceVersion": version}, accept):
            yield event, _watched(obj, kind)

    async def events(
        self, kind: Kind, query: Json, accept: str = ""
    ) -> AsyncIterator[tuple[str, Json]]:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {"watch": 1, "allowWatchBookmarks": 1, **query, "timeoutSeconds": seconds}
        path = f"{path_of(kind, self._home * kind.namespaced)}?{urlencode(query)}"
        response = await self._open("GET", path, None, accept, seconds + 5)
        with self._translating():
            async with response:
                async for line in _lines(response):
                    event = orjson.loads(line)
                    if event["type"] == "ERROR":  # An expiry arrives inside a 200 stream.
                        raise StaleError(event["object"].get("message", "The watch ended"))
                    yield event["type"], event["object"]

    async def write(self, obj: Json) -> Json:
        kind, (_, namespace, name) = kinds.KINDS[obj["kind"]], key_of(obj)
        if version_of(obj):
            return _tidied(await self.request("PUT", path_of(kind, namespace, name), obj), kind)
        return _tidied(await self.request("POST", path_of(kind, namespace), obj), kind)

    async def write_status(self, obj: Json) -> Json:
        kind = kinds.KINDS[obj["kind"]]
        path = f"{path_of(kind, *key_of(obj)[1:])}/status"
        return _tidied(await self.request("PUT", path, obj), kind)

    async def delete(self, obj: Json) -> Json | None:
        kind = kinds.KINDS[obj["kind"]]
        options = {"preconditions": {"uid": uid_of(obj), "resourceVersion": version_of(obj)}}
        left = await self.request("DELETE", path_of(kind, *key_of(obj)[1:]), options)
        return _tidied(left, kind) if left.get("metadata", {}).get("finalizers") else None

    async def request(
        self, method: str, path: str, body: Any = None, *, accept: str = "", media_type: str = ""
    ) -> Json:
        async with self._slots:
            response = await self._open(method, path, body, accept, _TIMEOUT, media_type)
            with self._translating():
                async with response:
                    return dict(orjson.loads(await response.read()))

    async def _open(
        self, method: str, path: str, body: Any, accept: str, timeout: float, media_type: str = ""
    ) -> aiohttp.ClientResponse:
        headers = {
            "User-Agent": "brokersync/0.1",
            "Accept": accept or _JSON,
            "Content-Type": media_type or _JSON,
        }
        for attempt in range(_THROTTLED_TRIES):
            with self._translating():
                try:
                    response = await self._connection.request(method, path, headers, body, timeout)
                except aiohttp.ClientConnectorCertificateError:
                    # For the next try: the authority may have been replaced.
                    await self._connection.load()
                    raise
                if response.status < 300:
                    return response
                async with response:
                    text = await response.text(errors="replace")
            if response.status == 429:
                wait = response.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(wait), 10) if wait.isdecimal() else 1)
            elif response.status == 401 and attempt == 0:
                with self._translating():
                    await self._connection.load()
            else:
                break
        raise self._error(method, path, response.status, text)

    def _error(self, method: str, path: str, status: int, text: str) -> Exception:
        body: Json = {}
        with suppress(ValueError, TypeError):
            body = dict(orjson.loads(text))
        message = " ".join(str(body.get("message") or f"status {status}").split())
        named = isinstance(body.get("details"), dict) and body["details"].get("name")
        if status == 404 and not named:
            ours = any(kind.group in path for kind in kinds.CUSTOM_KINDS)
            resource = path.partition("?")[0]
            return PermanentError(
                f"The cluster does not serve {resource}. {_INSTALL * ours}".strip()
            )
        if status in (409, 410) or (status == 404 and method != "POST"):
            return StaleError(message)
        if status == 401:
            host = self._connection.host
            message = f"The cluster at {host} refuses these credentials. Log in again."
            return UnauthorizedError(message)
        if status == 400 and "HTTP request to an HTTPS server" in text:
            return MisconfiguredError("Begin the kubeconfig's `server` with https://.")
        too_large = "request is too large" in message or "larger than max" in message  # As a 500.
        if status in (408, 429) or (status >= 500 and not too_large):
            return TransientError(f"The cluster cannot answer now: {message}")
        message = _DENIED.sub(r"ValidatingAdmissionPolicy `\1`: ", message)
        refusal = ForbiddenError if status == 403 else PermanentError
        return refusal(f"The cluster refuses: {message}")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except PermanentError as error:
            # A failed login is no verdict on the request, which may carry a broker's reply.
            raise MisconfiguredError(str(error)) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if message := self._connection.wrong_name(error):
                raise MisconfiguredError(message) from error
            if isinstance(error, aiohttp.ClientSSLError):
                cause = "its TLS certificate is not trusted"
            elif isinstance(error, aiohttp.ClientHttpProxyError):
                cause = f"the proxy answers {error.status}"
            elif isinstance(error, aiohttp.ClientProxyConnectionError):
                cause = "no connection to the proxy"
            elif isinstance(error, TimeoutError):
                cause = "no answer in time"
            else:
                cause = "not a Kubernetes API" if isinstance(error, ValueError) else "no connection"
            answers = isinstance(error, aiohttp.ClientSSLError | ValueError)
            raise (MisconfiguredError if answers else TransientError)(
                f"Cannot reach the cluster at {self._connection.host} ({cause}). "
                "Check that it is running, and --kubeconfig and --context."
            ) from error


async def pages(
    api: Api, kind: Kind, query: Json, accept: str = "", namespace: str = ""
) -> AsyncIterator[Json]:
    query = {"limit": _PAGE, **query}
    while True:
        path = f"{path_of(kind, namespace)}?{urlencode(query)}"
        page = await api.request("GET", path, accept=accept)
        yield page
        if not page["metadata"].get("continue"):
            return
        query["continue"] = page["metadata"]["continue"]


def path_of(kind: Kind, namespace: str = "", name: str = "") -> str:
    root = "/apis" if kind.group else "/api"
    within = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    item = f"/{quote(name, safe='')}" if name else ""
    return f"{root}/{kind.api_version}{within}/{kind.plural}{item}"


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line


def _tidied(obj: Json, kind: Kind) -> Json:
    # A write without managedFields leaves the server's as they are.
    obj["metadata"].pop("managedFields", None)
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj


def _watched(obj: Json, kind: Kind) -> Json:
    return without_secret_data(_tidied(obj, kind))


def without_secret_data(obj: Json) -> Json:
    """Annotations go too: kubectl keeps a copy of the data in one."""
    if obj["kind"] != kinds.SECRET.name:
        return obj
    kept = ("name", "namespace", "uid", "resourceVersion", "ownerReferences", "deletionTimestamp")
    metadata = {name: obj["metadata"][name] for name in kept if name in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
