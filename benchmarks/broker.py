"""A broker that costs next to nothing, so that the time measured is the agent's."""

import asyncio
import threading
import time
from collections import defaultdict
from contextlib import contextmanager

from aiohttp import web

from agent.sandbox.processes import LOOPBACK

SLOW_SECONDS = 60
RETRY_AFTER = 20

_PARAMETERS = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "type": "object",
    "properties": {"storageGB": {"type": "integer", "minimum": 1}, "region": {"type": "string"}},
}
_SCHEMAS = {
    "service_instance": {verb: {"parameters": _PARAMETERS} for verb in ("create", "update")}
}
_PLANS = [
    {"id": f"{name}-plan", "name": name, "description": name, "schemas": _SCHEMAS}
    for name in ("small", "slow")
]
_SERVICE = {"id": "db", "name": "db", "description": "db", "bindable": True, "plans": _PLANS}


class Broker:
    """Answers at once, except that a provision on the plan `slow` takes a minute."""

    def __init__(self):
        self.url = ""
        self.calls = defaultdict(list)  # When each arrived, by operation.
        self.poll_gaps = []  # Seconds from each `Retry-After` to the next poll.
        self.most_in_flight = 0
        self._in_flight = {}  # When each began.
        self._told_to_wait = {}

    @property
    def operations(self):
        return sum(map(len, self.calls.values()))

    def application(self):
        instance = "/v2/service_instances/{id}"
        application = web.Application()
        application.router.add_get("/v2/catalog", self._catalog)
        application.router.add_put(instance, self._provision)
        application.router.add_patch(instance, self._update)
        application.router.add_get(instance + "/last_operation", self._poll)
        application.router.add_put(instance + "/service_bindings/{binding}", self._bind)
        application.router.add_route("*", "/{rest:.*}", self._unexpected)
        return application

    async def _catalog(self, _):
        return web.json_response({"services": [_SERVICE]})

    async def _provision(self, request):
        now = self._note("provision")
        if (await request.json())["plan_id"] != "slow-plan":
            return web.json_response({}, status=201)
        self._in_flight[request.match_info["id"]] = now
        self.most_in_flight = max(self.most_in_flight, len(self._in_flight))
        return web.json_response({}, status=202)

    async def _poll(self, request):
        now, id_ = self._note("poll"), request.match_info["id"]
        if id_ in self._told_to_wait:
            self.poll_gaps.append(now - self._told_to_wait.pop(id_))
        if now - self._in_flight[id_] >= SLOW_SECONDS:
            del self._in_flight[id_]
            return web.json_response({"state": "succeeded"})
        self._told_to_wait[id_] = now
        headers = {"Retry-After": str(RETRY_AFTER)}
        return web.json_response({"state": "in progress"}, headers=headers)

    async def _update(self, _):
        self._note("update")
        return web.json_response({})

    async def _bind(self, request):
        self._note("bind")
        login = {"username": "app", "password": request.match_info["binding"]}
        credentials = {"host": "db.example.com", "port": 5432, **login}
        return web.json_response({"credentials": credentials}, status=201)

    async def _unexpected(self, _):
        self._note("unexpected")
        return web.json_response({}, status=400)

    def _note(self, operation):
        self.calls[operation].append(now := time.monotonic())
        return now


@contextmanager
def running_broker():
    broker, loop = Broker(), asyncio.new_event_loop()
    runner = web.AppRunner(broker.application(), access_log=None, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, LOOPBACK, 0).start())
    broker.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield broker
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
