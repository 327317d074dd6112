"""The broker that tests break: the example broker's protocol code, in memory, behind faults.

Operations are named catalog, provision, update, deprovision, bind, unbind, poll and fetch; "*" is
any. A fault strikes `times` times (None: until `clear_faults`), and with `after=True` the broker
really acts first. Faults on one operation take turns in the order in which they were added.
"""

import base64
import itertools
import json
import secrets
import ssl
import time

from flask import request
from openbrokerapi import errors
from openbrokerapi.auth import BasicBrokerAuthenticator, BrokerCredentials
from openbrokerapi.service_broker import OperationState
from werkzeug import Response

from agent.sandbox.broker import Broker
from agent.sandbox.broker_server import broker_app
from agent.sandbox.calls import MUTATIONS
from agent.sandbox.certificates import issue_certificates
from tests.support.faults import Fault, FaultServer, Gate


def plan(name, service="db", **fields):
    return {"id": f"{service}-{name}", "name": name, "description": f"The {name} plan", **fields}


def service(name, plans, **fields):
    return {
        "id": f"{name}-service",
        "name": name,
        "description": f"The {name} service",
        "bindable": True,
        "plan_updateable": True,
        "instances_retrievable": True,
        "bindings_retrievable": True,
        "plans": [plan(each, name) for each in plans],
        **fields,
    }


class MemoryBackend:
    """The broker's own records are all there is."""

    def provision(self, resource):
        pass

    update = deprovision = unbind = provision

    def bind(self, binding):
        password = secrets.token_hex(12)
        return {"host": "db.test", "port": 5432, "username": binding.id, "password": password}


class FaultyBroker(Broker):
    """Offers the service `db`. Plans `small` and `medium` are synchronous, `slow` never is.

    Edit the catalog through `services`, `service()` and `plan()`. `instances` and `bindings` hold
    all that was accepted and not yet deleted, by ID, with `ready` false until it is complete.
    """

    def __init__(self, *, bearer=False, tls_folder=None, name="db"):
        services = [service(name, ["small", "medium", "slow"])]
        super().__init__(services, {f"{name}-slow": MUTATIONS}, MemoryBackend())
        self.catalog()  # Plans stay known if a test withdraws them before the first call.
        secret = secrets.token_hex(12)
        # The data of the Secret that lets the agent in. Edit it to lock the agent out.
        self.credentials = {"token": secret} if bearer else {"username": "osb", "password": secret}
        self.checks_parameters = False  # Against the plan's schemas.
        self.refuses_replays = False  # 409 for any known ID, and no credentials on fetch.
        self._held, self._failures, self._gates = set(), [], []
        self.ca_bundle = None  # Base64, as in `spec.caBundle`.
        tls = self._private_tls(tls_folder) if tls_folder else None
        self._server = FaultServer(broker_app(self, self._authenticate), tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.calls = self._server.calls

    def close(self):
        for gate in self._gates:
            gate.drop()
        self._server.close()

    def service(self, name=None):
        return next(each for each in self.services if name in (None, each["name"]))

    def plan(self, name, service=None):
        return next(each for each in self.service(service)["plans"] if each["name"] == name)

    def operations(self):
        """The names of the calls that ask for a change, in order, whatever their answer was."""
        return self.calls.operations()

    # Faults in front of the broker.

    def answer(self, operation, status, body=None, *, headers=None, after=False, times=1):
        """`body` is text, bytes or an iterator of them; anything else is sent as JSON."""
        if not isinstance(body, str | bytes) and not hasattr(body, "__next__"):
            body = json.dumps({} if body is None else body)
        self._replace(operation, lambda: _response(body, status, headers), after, times)

    def drop(self, operation, *, after=False, times=1):
        self._replace(operation, lambda: None, after, times)

    def oversized(self, operation, size=2 << 20, *, status=200, after=False, times=1):
        """Valid JSON of more than `size` bytes."""
        self.answer(operation, status, {"padding": "x" * size}, after=after, times=times)

    def endless(self, operation, *, status=200, trickle=False, after=False, times=1):
        """A body that never ends: a flood, or ten bytes a second."""

        def chunks():
            for chunk in itertools.repeat(b" " if trickle else b" " * 65536):
                yield chunk
                time.sleep(0.1 if trickle else 0)

        self._replace(operation, lambda: _response(chunks(), status), after, times)

    def amend(self, operation, fields=None, *, headers=None, times=1):
        """Adds fields and headers to the real answer."""

        def effect(act):
            real = act()
            return _response(json.dumps(real.json | (fields or {})), real.status_code, headers)

        self._server.faults.append(Fault(operation, effect, times))

    def gate(self, operation, *, after=False, times=1):
        gate = Gate(after)
        self._gates.append(gate)
        self._server.faults.append(Fault(operation, gate, times))
        return gate

    def clear_faults(self):
        """Also releases every gate and held operation."""
        with self._server.lock:
            self._server.faults.clear()
        self._failures.clear()
        self.release()
        for gate in self._gates:
            gate.release()

    # The course of asynchronous operations, which otherwise succeed at the second poll.

    def hold(self, *operations):
        """Keeps these operations, or all, in progress until `release`."""
        self._held.update(operations or MUTATIONS)

    def release(self, *operations):
        self._held.difference_update(operations or MUTATIONS)

    def fail(self, operation, description="It did not work.", *, times=1):
        """Makes the next polled operation of this name fail, once it is not held."""
        self._failures.extend([(operation, description)] * times)

    # Where this broker departs from the example broker.

    def advance(self, operation):
        if operation.name in self._held:
            return
        failure = next((each for each in self._failures if each[0] == operation.name), None)
        if failure:
            self._failures.remove(failure)
            operation.state, operation.description = OperationState.FAILED, failure[1]
        else:
            super().advance(operation)

    def check_parameters(self, operation, plan, parameters):
        if self.checks_parameters:
            super().check_parameters(operation, plan, parameters)

    def provision(self, instance_id, **call):
        if self.refuses_replays and instance_id in self.instances:
            raise errors.ErrInstanceAlreadyExists
        return super().provision(instance_id, **call)

    def bind(self, binding_id, **call):
        if self.refuses_replays and binding_id in self.bindings:
            raise errors.ErrBindingAlreadyExists
        return super().bind(binding_id=binding_id, **call)

    def get_binding(self, **call):
        found = super().get_binding(**call)
        if self.refuses_replays:
            found.credentials = None
        return found

    def _replace(self, operation, make_response, after, times):
        def effect(act):
            if after:
                act()
            return make_response()

        self._server.faults.append(Fault(operation, effect, times))

    def _authenticate(self):
        if "token" not in self.credentials:
            return BasicBrokerAuthenticator(BrokerCredentials(**self.credentials))()
        if request.headers.get("Authorization") != f"Bearer {self.credentials['token']}":
            return {"description": "The token is wrong."}, 401
        return None

    def _private_tls(self, folder):
        files = issue_certificates(folder)
        self.ca_bundle = base64.b64encode(files.authority.read_bytes()).decode()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(files.certificate, files.key)
        return context


def _response(body, status, headers=None):
    return Response(body, status, {"Content-Type": "application/json", **(headers or {})})
