"""A proxy on loopback that makes the real API server throttle, and its watches expire."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import yaml

from agent.sandbox.processes import LOOPBACK

_TOO_OLD = {"kind": "Status", "code": 410, "message": "too old resource version"}
_EXPIRY = json.dumps({"type": "ERROR", "object": _TOO_OLD}).encode() + b"\n"


class ApiProxy(ThreadingHTTPServer):
    """Whoever uses `kubeconfig` is the administrator."""

    request_queue_size = 256

    def __init__(self, cluster, kubeconfig):
        super().__init__((LOOPBACK, 0), _Handler)
        self.upstream = cluster.plane.client()
        self.throttles = lambda method, path: False
        self.watches, self.loses_events, self.oldest_version = set(), False, 0
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://{LOOPBACK}:{self.server_port}"}
        config["users"][0]["user"] = {}
        kubeconfig.write_text(yaml.safe_dump(config))
        self.kubeconfig = kubeconfig
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
        self.upstream.close()

    @contextmanager
    def expiring_watches(self):
        """What happens within the block reaches no watch. After it, every watch has expired."""
        self.loses_events = True
        yield
        listing = self.upstream.get("/api/v1/namespaces", params={"limit": 1}).json()
        self.oldest_version = int(listing["metadata"]["resourceVersion"])
        for connection in list(self.watches):
            with suppress(OSError):
                connection.sendall(_EXPIRY)
                connection.shutdown(socket.SHUT_WR)
        self.loses_events = False


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.throttles(self.command, self.path):
            self._begin(429, {"Retry-After": "0"})
            return
        query = httpx.URL(self.path).params
        if "watch" in query and int(query["resourceVersion"]) < proxy.oldest_version:
            self._begin(200, {})
            self.wfile.write(_EXPIRY)
            return
        headers = {name: self.headers.get(name, "") for name in ("Accept", "Content-Type")}
        with (
            suppress(OSError, httpx.HTTPError),
            proxy.upstream.stream(self.command, self.path, content=body, headers=headers) as reply,
        ):
            self._begin(reply.status_code, {"Content-Type": "application/json"})
            if "watch" in query:
                self._relay_events(reply)
            else:
                self.wfile.write(reply.read())

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST = forward

    def log_message(self, *_):
        pass

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _relay_events(self, reply):
        self.server.watches.add(self.connection)
        try:
            for line in reply.iter_lines():
                if not self.server.loses_events:
                    self.wfile.write(line.encode() + b"\n")
        finally:
            self.server.watches.discard(self.connection)
