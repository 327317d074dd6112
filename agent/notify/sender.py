"""The process that `delivery.py` starts. It prints why it failed, and never in Apprise's words."""

import json
import os
import resource
import signal
import ssl
import sys
from contextlib import redirect_stdout
from typing import Any, Final
from urllib.parse import urlsplit

from apprise import Apprise, AppriseAsset, NotifyFormat, OverflowMode
from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter

from agent.model.objects import Json
from agent.notify.guard import Guard

_MOST_MEMORY: Final = 256 * 2**20  # Apprise reads a reply whole, however long it is.


def main() -> None:
    order = json.load(sys.stdin)
    signal.alarm(order["seconds"])  # In case the agent is killed first.
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    os.environ["NETRC"] = os.devnull  # Or requests would add the agent's own logins.
    if authorities := ssl.get_default_verify_paths().cafile:
        os.environ.setdefault("REQUESTS_CA_BUNDLE", authorities)
    with redirect_stdout(sys.stderr):
        failure = _send(order)
    print(failure, end="", flush=True)
    os._exit(1 if failure else 0)  # Until this process ends, the agent cannot record the message.


def _send(order: Json) -> str:
    guard = Guard(order["hosts"])
    sys.addaudithook(guard.audit)
    statuses = _watch_http(guard)
    asset = AppriseAsset(app_id="brokersync", app_desc="brokersync", http_redirects=False)
    service = Apprise.instantiate(order["url"], asset)
    if service is None:
        return "Apprise cannot use that URL; try it with `apprise -vv -b test URL`"
    if service.overflow_mode == OverflowMode.UPSTREAM:  # A service would refuse it for good.
        service.overflow_mode = OverflowMode.TRUNCATE
    if Apprise(service).notify(order["body"], order["title"], order["tone"], NotifyFormat.TEXT):
        return ""
    answer = f"it answers HTTP {statuses[-1]}" if statuses else "it is unreachable or silent"
    return guard.refusal or answer


def _watch_http(guard: Guard) -> list[int]:
    """Checks each request, since a proxy hides its host from the socket. Collects the statuses."""
    send, statuses = HTTPAdapter.send, []

    def guarded(adapter: HTTPAdapter, request: PreparedRequest, **options: Any) -> Response:
        guard.check_host(urlsplit(request.url or "").hostname or "")
        response = send(adapter, request, **options)
        statuses.append(response.status_code)
        return response

    HTTPAdapter.send = guarded  # type: ignore[method-assign, assignment]
    return statuses


if __name__ == "__main__":
    main()
