"""An HTTP server that puts faults in front of an application.

A fault's effect is a function of `act`, which runs the application. It returns the response to
send, or None to drop the connection.
"""

import contextlib
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from werkzeug import Response
from werkzeug.test import EnvironBuilder

from agent.sandbox.calls import Calls
from tests.support.waiting import PATIENCE


@dataclass
class Fault:
    operation: str  # "*" is any.
    effect: Callable
    times: int | None  # None lasts until the faults are cleared.


class Gate:
    """Blocks calls, before or after the broker acts, until the test lets them go."""

    def __init__(self, after):
        self._after = after
        self._reached, self._opened = threading.Event(), threading.Event()
        self._dropped = False

    def wait(self):
        """Returns once a call is blocked here."""
        assert self._reached.wait(PATIENCE), "No call reached the gate."

    def release(self):
        """Lets the call go on. Before the broker has acted, it acts even if the caller is gone."""
        self._opened.set()

    def drop(self):
        """Closes the connection. Before the broker has acted, it never does."""
        if not self._opened.is_set():
            self._dropped = True
            self._opened.set()

    def __call__(self, act):
        response = act() if self._after else None
        self._reached.set()
        self._opened.wait()
        if self._dropped:
            return None
        return response if self._after else act()


class FaultServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, app, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.app, self.tls = app, tls
        self.calls, self.faults = Calls(), []
        self.lock = threading.Lock()
        self._connections = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def respond(self, request):
        with self.lock:
            call = self.calls.record(request)
            effect = self._take_effect(call.operation)
        request.environ["wsgi.input"].seek(0)  # Recording has read the body.
        response = effect(lambda: Response.from_app(self.app, request.environ, buffered=True))
        if response is not None:
            call.status = response.status_code
        return response

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # Callers are killed, and refuse our certificate.
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            self._connections.add(request)
            with request:
                super().finish_request(request, client_address)
        self._connections.discard(request)

    def _take_effect(self, operation):
        for fault in self.faults:
            if fault.operation in (operation, "*") and fault.times != 0:
                if fault.times is not None:
                    fault.times -= 1
                return fault.effect
        return lambda act: act()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        builder = EnvironBuilder(
            self.path, method=self.command, headers=self.headers.items(), data=body
        )
        response = self.server.respond(builder.get_request())
        if response is None or response.content_length is None:
            self.close_connection = True  # Which is also how a body of unknown length ends.
        if response is None:
            return
        self.send_response_only(response.status_code)
        for name, value in response.headers:
            self.send_header(name, value)
        self.end_headers()
        for chunk in response.iter_encoded():
            self.wfile.write(chunk)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST = answer
