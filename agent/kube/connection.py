"""Finding the cluster, staying logged in to it, and carrying requests there."""

import asyncio
import json
import logging
import os
import ssl
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import aiohttp
import httpx
import orjson
import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import incluster_config
from kubernetes.aio.config.config_exception import ConfigException

from agent.core.text.addresses import without_credentials
from agent.core.text.wording import quoted
from agent.kube.credentials import Credentials
from agent.kube.kubeconfig import HINT, Context, Server, User, configuration_of, read_context
from agent.kube.login import log_in
from agent.model.errors import PermanentError
from agent.model.sight import ClusterName
from agent.outbound import VERIFY_FLAGS, cluster_proxy_for, is_usable_proxy

_POD_NAMESPACE: Final = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
_NAME_MISMATCHES: Final = (62, 64)  # OpenSSL's codes, for a host name and for an address.

# It logs what we raise as one line, and may quote the kubeconfig while it does.
logging.getLogger("kubernetes").setLevel(logging.CRITICAL)


class _Transport(RESTClientObject):
    """The library's session, without the layer that encodes a body slowly."""

    def __init__(self, configuration: Configuration, certificate: str) -> None:
        super().__init__(configuration)
        self.ssl_context.verify_flags = VERIFY_FLAGS
        if certificate:
            with tempfile.NamedTemporaryFile("w") as file:  # ssl takes a key only from a file.
                file.write(certificate)
                file.flush()
                self.ssl_context.load_cert_chain(file.name)

    async def send(
        self, method: str, path: str, headers: list[tuple[str, str]], body: Any, timeout: float
    ) -> aiohttp.ClientResponse:
        if self.pool_manager is None:
            self.pool_manager = self._create_pool_manager()
        return await self.pool_manager.request(
            method,
            self.configuration.host + path,
            headers=headers,
            data=None if body is None else _encoded(body),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
            server_hostname=self.configuration.tls_server_name,
            proxy=self.proxy,
            proxy_headers=self.proxy_headers,
        )


def _encoded(body: Any) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # A number beyond 64 bits, or very deep nesting.
        return json.dumps(body).encode()


class Connection:
    _context: Context

    def __init__(
        self, kubeconfig: str | None, context: str | None, token: str | None = None
    ) -> None:
        """With a `token`, the kubeconfig only says where the cluster is."""
        self._token = token
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG", "")
        self._paths = self._kubeconfig or str(Path("~/.kube/config").expanduser())
        self._context_name = context
        self._configuration = Configuration()
        self._credentials = Credentials()
        self._identity: list[tuple[str, str]] = []  # The headers of every request.
        self._transports: list[_Transport] = []
        self._login: asyncio.Task[None] | None = None
        self.namespace = "default"  # The pod's, or the kubeconfig's.

    @property
    def host(self) -> str:
        return self._configuration.host

    @property
    def name(self) -> ClusterName:
        return ClusterName(self._context.name, without_credentials(self.host))

    def wrong_name(self, error: Exception) -> str:
        """The message, if the certificate is trusted but was issued for another name."""
        cause = getattr(error, "certificate_error", None)
        if getattr(cause, "verify_code", None) not in _NAME_MISMATCHES:
            return ""
        name = self._configuration.tls_server_name
        advice = (
            "Correct `tls-server-name`" if name else "Correct `server`, or set `tls-server-name`,"
        )
        return (
            f"The TLS certificate of the cluster at {self.host} is not for "
            f"{quoted(name or httpx.URL(self.host).host)}. {advice} in the kubeconfig."
        )

    async def load(self) -> None:
        """Reads the credentials, and again whenever the server has stopped taking them."""
        await self._share(self._load)

    async def request(
        self, method: str, path: str, headers: dict[str, str], body: Any, timeout: float
    ) -> aiohttp.ClientResponse:
        if self._credentials.expires <= time.time():
            await self._share(lambda: self._log_in(self._context, self._configuration))
        identified = [*headers.items(), *self._identity]
        return await self._transports[-1].send(method, path, identified, body, timeout)

    async def close(self) -> None:
        if self._login:
            self._login.cancel()
            await asyncio.wait([self._login])
        for transport in self._transports:
            await transport.close()

    async def _share(self, login: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """All requests wait for one login, which goes on even if they give up."""
        if self._login is None or self._login.done():
            self._login = asyncio.create_task(login())
            # Or asyncio would log a failure for which no request is waiting any more.
            self._login.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([task := self._login])
        task.result()

    async def _load(self) -> None:
        with self._explaining():
            paths = (Path(path).expanduser() for path in self._paths.split(os.pathsep))
            if files := [path for path in paths if path.is_file()]:
                context = read_context(files, self._context_name)
                if self._token is not None:
                    context = _with_token_alone(context, self._token)
                configuration = await configuration_of(context)
                # `kubectl config use-context` never moves a running agent.
                self._context_name = context.name
            elif (
                self._token is None
                and not (self._kubeconfig or self._context_name)
                and _is_in_pod()
            ):
                context, configuration = _of_the_pod()
            else:
                raise PermanentError(f"There is no kubeconfig at {self._paths}. {HINT}")
            self.namespace = context.namespace
            if _is_in_pod() and _POD_NAMESPACE.is_file():
                self.namespace = _POD_NAMESPACE.read_text().strip()
            _complete(configuration, context.server)
        await self._log_in(context, configuration)

    async def _log_in(self, context: Context, configuration: Configuration) -> None:
        with self._explaining():
            credentials = await log_in(context, configuration)
            # A connection keeps the certificate with which it was made.
            if (
                configuration is not self._configuration
                or credentials.certificate != self._credentials.certificate
            ):
                self._transports.append(_Transport(configuration, credentials.certificate))
        self._context, self._configuration, self._credentials = context, configuration, credentials
        self._identity = context.user.impersonation
        if credentials.authorization:
            self._identity.append(("Authorization", credentials.authorization))
        while len(self._transports) > 3:  # The newer ones may still carry requests.
            await self._transports.pop(0).close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLError as error:
            raise PermanentError(
                f"Cannot use the kubeconfig {self._paths}: its authority, or the client's "
                "certificate and key, are not PEM or do not belong together. Correct them."
            ) from error
        except (ConfigException, OSError) as error:
            cause = str(error).partition("{")[0].partition("\n")[0]  # The rest quotes the file.
            raise PermanentError(f"Cannot use the kubeconfig {self._paths}: {cause}") from error
        except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise PermanentError(f"{self._paths} is not a valid kubeconfig. {HINT}") from error


def _with_token_alone(context: Context, token: str) -> Context:
    if not context.server.server.startswith("https://"):  # `kubectl proxy` would lend its rights.
        raise ConfigException("its `server` must begin with https://, to be sent users' tokens.")
    return replace(context, user=User.model_validate({"token": token}))


def _is_in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def _of_the_pod() -> tuple[Context, Configuration]:
    configuration = Configuration()
    incluster_config.load_incluster_config(configuration, try_refresh_token=False)  # type: ignore[no-untyped-call]
    token_file = str(Path(incluster_config.SERVICE_TOKEN_FILENAME).absolute())
    user = User.model_validate({"tokenFile": token_file})
    return Context("", "default", Server(server=configuration.host), user), configuration


def _complete(configuration: Configuration, server: Server) -> None:
    # Looking the proxy up for every request would more than double its cost.
    url = httpx.URL(configuration.host)
    configuration.proxy = server.proxy_url or cluster_proxy_for(url.scheme, url.host, url.port)
    if configuration.proxy and not is_usable_proxy(configuration.proxy):
        setting = "`proxy-url`" if server.proxy_url else f"{url.scheme.upper()}_PROXY"
        raise PermanentError(
            f"{setting} must be an http:// or https:// URL. To reach the cluster through SOCKS, "
            "run `kubectl proxy`, and name that as the kubeconfig's `server`."
        )
    if url.scheme == "http":
        configuration.tls_server_name = None  # aiohttp refuses one without TLS.
    if configuration.ssl_ca_cert:  # Kept in memory: the library's file may not last as long as we.
        pem = Path(configuration.ssl_ca_cert).read_text("ascii", errors="ignore")
        if not pem:  # Or the system's authorities would be trusted instead.
            raise ConfigException("its `certificate-authority` is an empty file. Correct it.")
        configuration.ca_cert_data, configuration.ssl_ca_cert = pem, None
    configuration.client_session_kwargs = {"trust_env": False}
    configuration.connection_pool_maxsize = 0
