"""Whom a request is from, and that no other site has made it. What they may do is up to RBAC."""

import hmac
import ipaddress
import re
import secrets
from collections.abc import Callable
from http import HTTPStatus
from typing import Final, TypeAlias

from aiohttp import web
from yarl import URL

from agent.model.errors import BrokersyncError, PermanentError

_BEARER: Final = re.compile(r"bearer +([!-~]+)", re.IGNORECASE)


class RefusedError(BrokersyncError):
    """A request that gets no page, but these words."""

    def __init__(self, status: HTTPStatus, title: str, advice: str) -> None:
        super().__init__(advice)
        self.status, self.title = status, title


class LocalAccess:
    """On a laptop: a link that works once is exchanged for a cookie.

    A browser sends a cookie to every port of its host, and so to any other program that listens
    on loopback. This one is therefore bound to a random path, under which all the pages are.
    """

    def __init__(self, host: str, announce: Callable[[str], None]) -> None:
        if not _is_loopback(host):
            raise PermanentError(
                "The console acts with your kubeconfig, so --listen must be a loopback address, "
                "such as 127.0.0.1:8080. To serve other people, see --external-url."
            )
        self.url = URL.build(scheme="http", host=host)
        self._announce = announce
        self._cookie = secrets.token_hex(8)
        self.root = f"/{self._cookie}"
        self._session = secrets.token_urlsafe()
        self._link_token = secrets.token_urlsafe()

    def listens_on(self, port: int) -> None:
        self.url = self.url.with_port(port)
        self._issue_link()

    async def log_in(self, request: web.Request) -> web.Response:
        if not _same(request.query.get("token", ""), self._link_token):
            raise RefusedError(
                HTTPStatus.UNAUTHORIZED,
                "This link no longer works",
                "Each link works once. Open the newest one that `brokersync ui` has printed.",
            )
        self._issue_link()
        response = web.Response(status=HTTPStatus.SEE_OTHER, headers={"Location": f"{self.root}/"})
        response.set_cookie(
            self._cookie, self._session, path=self.root, httponly=True, samesite="Lax"
        )
        return response

    def credential_of(self, request: web.Request) -> str:
        if not _same(request.cookies.get(self._cookie, ""), self._session):
            raise RefusedError(
                HTTPStatus.UNAUTHORIZED,
                "You are not signed in",
                "Open the newest link that `brokersync ui` has printed in your terminal.",
            )
        return self._session

    def _issue_link(self) -> None:
        self._link_token = secrets.token_urlsafe()
        self._announce(str(self.url.with_path("/login").with_query(token=self._link_token)))


class ProxyAccess:
    """In a cluster: an authenticating proxy passes each user's own token on."""

    root = ""

    def __init__(self, external_url: str) -> None:
        try:
            self.url = URL(external_url)
        except ValueError:
            self.url = URL()
        is_web = self.url.scheme in ("http", "https") and self.url.host
        if not is_web or str(self.url).rstrip("/") != str(self.url.origin()):
            raise PermanentError(
                "--external-url must be what users type to reach the proxy, with no path: "
                "https://brokersync.example.com"
            )

    def credential_of(self, request: web.Request) -> str:
        if not (bearer := _BEARER.fullmatch(request.headers.get("Authorization", ""))):
            raise RefusedError(
                HTTPStatus.UNAUTHORIZED,
                "You are not signed in",
                "The request has no bearer token. Sign in through the proxy. If you have, ask the "
                "administrator to make it pass your token on, in the header Authorization.",
            )
        return bearer[1]


Access: TypeAlias = LocalAccess | ProxyAccess


def check_site(request: web.Request, url: URL) -> None:
    """The Host stops DNS rebinding, and the Origin stops another site's forms and scripts."""
    if request.headers.get("Host", "").lower() != url.host_port_subcomponent:
        raise RefusedError(
            HTTPStatus.MISDIRECTED_REQUEST,
            "This is not the console's address",
            "Open it under the address that it has printed, or that --external-url names. "
            "A proxy must pass the header Host on.",
        )
    ours = f"{url.scheme}://{url.host_port_subcomponent}"
    if request.headers.get("Origin", ours if is_reading(request) else "") != ours:
        raise _forged()


def is_reading(request: web.Request) -> bool:
    return request.method in ("GET", "HEAD")


def csrf_token(credential: str) -> str:
    """It needs no state, so any replica can check it."""
    return hmac.new(credential.encode(), b"brokersync console", "sha256").hexdigest()


def check_csrf_token(given: str, credential: str) -> None:
    if not _same(given, csrf_token(credential)):
        raise _forged()


def _forged() -> RefusedError:
    return RefusedError(
        HTTPStatus.FORBIDDEN,
        "Nothing was done",
        "The request did not come from a current page of this console. Reload it, and try again.",
    )


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
