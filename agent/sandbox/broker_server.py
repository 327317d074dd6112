"""Puts a broker on HTTP: openbrokerapi's routes, served by waitress on loopback."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, g, request
from openbrokerapi import api, errors
from openbrokerapi.auth import BrokerAuthenticator
from waitress import wasyncore
from waitress.server import TcpWSGIServer

from agent.sandbox.broker import Broker
from agent.sandbox.calls import Calls
from agent.sandbox.processes import LOOPBACK
from agent.sandbox.resources import Json

# The library logs a traceback for every refusal, also for those that the protocol expects.
logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())
logger.propagate = False


def broker_app(
    broker: Broker, authenticator: BrokerAuthenticator, calls: Calls | None = None
) -> WSGIApplication:
    """An application that handles one request at a time, and records each in `calls`."""
    routes = api.get_blueprint(broker, None, logger, authenticator=authenticator)
    # Answers that the specification asks for, and that the library lacks on some routes.
    for error, answer in {
        errors.ErrInvalidParameters: lambda error: ({"description": str(error)}, 400),
        errors.ErrBindingDoesNotExist: lambda _: ({}, 410),
        errors.ErrConcurrentInstanceAccess: lambda _: ({"error": "ConcurrencyError"}, 422),
    }.items():
        routes.register_error_handler(error, answer)

    app = Flask(__name__)
    app.register_blueprint(routes)

    def catalog() -> Json:
        return {"services": broker.services}

    app.view_functions[f"{routes.name}.catalog"] = catalog
    if calls is not None:
        _record_into(calls, app)
    turn = threading.Lock()

    def one_at_a_time(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with turn:
            return app(environ, start_response)

    return one_at_a_time


def _record_into(calls: Calls, app: Flask) -> None:
    @app.before_request
    def record_call() -> None:
        g.call = calls.record(request)

    @app.after_request
    def record_status(response: Response) -> Response:
        g.call.status = response.status_code
        return response


@contextmanager
def serve(app: WSGIApplication) -> Iterator[str]:
    """Serves from a thread for the length of the block, and yields the URL."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Waiting in line is no news.
    sockets: dict[int, Any] = {}
    server = TcpWSGIServer(app, map=sockets, host=LOOPBACK, port=0, threads=1)
    stopping = threading.Event()

    def run() -> None:
        while not stopping.is_set():
            wasyncore.loop(timeout=0.1, map=sockets, use_poll=True, count=1)

    thread = threading.Thread(target=run, name="broker", daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{server.getsockname()[1]}"
    finally:
        stopping.set()
        thread.join()
        server.task_dispatcher.shutdown()
        wasyncore.close_all(sockets)
