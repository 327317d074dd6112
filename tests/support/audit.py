"""What a client asked of the API server, read from the audit log."""

import json
from dataclasses import dataclass
from uuid import uuid4

from tests.support.waiting import eventually

WRITES = {"create", "update", "patch", "delete", "deletecollection"}


@dataclass(frozen=True)
class Request:
    verb: str
    resource: str  # A plural with its subresource, such as "serviceinstances/status".
    namespace: str
    name: str
    status: int
    uri: str


class Audit:
    """The requests since this object was made, from one user agent (a prefix) or one user."""

    def __init__(self, log, http, *, user_agent, user):
        self._log, self._http = log, http
        self._user_agent, self._user = user_agent, user
        self._start = log.stat().st_size
        self._start += len(self._read_to_now())

    def requests(self, *verbs, ignoring=()):
        """`ignoring` names resources, such as "leases". A watch counts once, when it starts."""
        events = map(json.loads, self._read_to_now().splitlines())
        requests = [_request(e) for e in events if self._is_ours(e) and not _ends_a_watch(e)]
        return [r for r in requests if r.resource not in ignoring and r.verb in (verbs or [r.verb])]

    def writes(self, *, ignoring=()):
        """Every attempt to write, refused or not."""
        return self.requests(*WRITES, ignoring=ignoring)

    def reads(self, *, ignoring=()):
        return self.requests("get", "list", "watch", ignoring=ignoring)

    def lists(self, *, ignoring=()):
        return self.requests("list", ignoring=ignoring)

    def _is_ours(self, event):
        if self._user:
            return event["user"].get("username") == self._user
        return event.get("userAgent", "").startswith(self._user_agent)

    def _read_to_now(self):
        """A request is logged after it is answered, so this waits for one of its own to show."""
        marker = uuid4().hex
        self._http.get("/version", params={"marker": marker})

        def whole_lines_with_marker():
            with self._log.open("rb") as log:
                log.seek(self._start)
                text = log.read()
            lines = text[: text.rfind(b"\n") + 1]
            return marker.encode() in lines and lines

        return eventually(whole_lines_with_marker)


def _ends_a_watch(event):
    return event["verb"] == "watch" and event["stage"] != "ResponseStarted"


def _request(event):
    target = event.get("objectRef", {})
    return Request(
        verb=event["verb"],
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        status=event.get("responseStatus", {}).get("code", 0),
        uri=event["requestURI"],
    )
