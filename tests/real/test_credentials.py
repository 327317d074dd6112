"""Credentials are replaced without a gap, repaired, and shown nowhere but in their Secret."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from agent.model import kinds, names
from tests.support.agent import QUICK
from tests.support.crashes import sync_dying_at_each_step
from tests.support.manifests import binding, instance
from tests.support.served import LISTEN, Served
from tests.support.stored_data import broker_with_valkey, can_log_in
from tests.support.waiting import eventually

FROM_SECRET = [{"secretKeyRef": {"name": "settings", "key": "json"}}]


@pytest.fixture
def broker():
    with broker_with_valkey() as broker:
        yield broker


def running(world, *declarations, flags=()):
    agent = world.agent.start(*QUICK, *flags)
    world.wait_until_synced(world.repo.commit(*declarations))
    return agent


def uri(world, name="orders"):
    return world.cluster.secret(name)["uri"]


def wait_until_replaced(world, old):
    eventually(lambda: uri(world) != old and not can_log_in(old))
    return uri(world)


@contextmanager
def client_that_keeps_logging_in(world):
    """Yields the outcomes of its logins, each made with what the Secret held just before."""
    logins, stop = [], threading.Event()

    def keep_logging_in():
        while not stop.wait(0.02):
            logins.append(can_log_in(uri(world)))

    with ThreadPoolExecutor(1) as thread:
        client = thread.submit(keep_logging_in)
        try:
            yield logins
        finally:
            stop.set()
        client.result()


def test_every_way_of_rotating_leaves_no_gap_and_revokes_the_old_credentials(world):
    def declare(annotations=None):
        world.repo.commit(binding("orders", annotations=annotations, parameters={"readOnly": True}))

    def with_a_short_life():
        soon = datetime.now(UTC) + timedelta(seconds=2)
        world.broker.amend("bind", {"metadata": {"renew_before": f"{soon:%Y-%m-%dT%H:%M:%S.0Z}"}})
        declare({names.ROTATE: "2"})

    world.broker.plan("small")["binding_rotatable"] = True
    running(world, instance("orders"), binding("orders"), flags=("--rotation-overlap", "2s"))
    secret_uid = world.cluster.get("Secret", "orders")["metadata"]["uid"]
    current = uri(world)
    with client_that_keeps_logging_in(world) as logins:
        for ask in (
            declare,
            lambda: world.agent.cli("rotate", "orders", "-n", world.namespace, expect=0),
            lambda: declare({names.ROTATE: "1"}),
        ):
            ask()
            current = wait_until_replaced(world, current)
        with_a_short_life()
        eventually(lambda: len(world.broker.calls.of("unbind")) == 5)
        declare({names.ROTATE_EVERY: "1s"})
        eventually(lambda: len(world.broker.calls.of("bind")) >= 8)
        declare()
        world.wait_until_synced(world.repo.head)
        eventually(lambda: len(world.broker.bindings) == 1)

    assert len(logins) > 20 and all(logins)
    assert world.cluster.get("Secret", "orders")["metadata"]["uid"] == secret_uid
    binds = world.broker.calls.of("bind")
    predecessors = [call.body.get("predecessor_binding_id") for call in binds]
    assert predecessors == [None, None, *(call.binding_id for call in binds[1:-1])]
    for unbind, successor in zip(world.broker.calls.of("unbind"), binds[1:], strict=True):
        assert unbind.time - successor.time >= 1.99


def test_the_old_credentials_stay_while_the_new_bind_fails(world):
    running(world, instance("orders"), binding("orders"))
    old = uri(world)
    world.broker.answer("bind", 500, after=True, times=3)
    world.broker.answer("bind", 400, {"description": "No more users"})
    world.repo.commit(binding("orders", parameters={"readOnly": True}))
    eventually(lambda: "No more users" in json.dumps(world.binding("orders")["status"]))
    assert uri(world) == old and can_log_in(old) and len(world.broker.bindings) == 1

    world.repo.commit(binding("orders", parameters={"readOnly": False}))
    assert can_log_in(wait_until_replaced(world, old))


def test_a_rotation_that_is_killed_at_each_step_leaves_one_binding(world):
    agent = running(world, instance("orders"), binding("orders"))
    old, reply = uri(world), world.broker.gate("bind", after=True)
    world.repo.commit(binding("orders", annotations={names.ROTATE: "1"}))
    reply.wait()
    agent.kill()
    reply.drop()
    world.agent.sync(*QUICK, "--no-leader-elect")
    assert len(world.broker.bindings) == 1

    world.repo.commit(binding("orders", annotations={names.ROTATE: "2"}))
    steps = ("servicebindings", "servicebindings/status", "secrets")
    assert sync_dying_at_each_step(world, *steps) >= 6
    [only] = world.broker.bindings.values()
    assert only.credentials["uri"] == uri(world) != old and can_log_in(uri(world))


@pytest.mark.parametrize("retrievable", [True, False])
def test_a_deleted_or_altered_secret_is_repaired(world, retrievable):
    world.broker.service()["bindings_retrievable"] = retrievable
    running(world, instance("orders"), binding("orders"))
    altered = {"stringData": {"password": "guess", "extra": "entry"}}
    for damage in (
        lambda: world.cluster.delete("Secret", "orders"),
        lambda: world.cluster.patch("Secret", "orders", altered),
    ):
        damage()
        eventually(lambda: "extra" not in world.cluster.secret("orders"))
        world.wait_until_ready("ServiceBinding", "orders")
        eventually(lambda: len(world.broker.bindings) == 1)
        assert world.cluster.secret("orders")["password"] in uri(world) and can_log_in(uri(world))
    assert len(world.broker.calls.of("bind")) == (1 if retrievable else 3)


def test_a_changed_parameters_secret_updates_the_instance_and_replaces_the_binding(world):
    world.cluster.put_secret("settings", {"json": '{"token": "first"}'})
    declarations = (each("orders", parametersFrom=FROM_SECRET) for each in (instance, binding))
    running(world, *declarations)
    old = uri(world)
    world.cluster.put_secret("settings", {"json": '{"token": "second"}'})
    wait_until_replaced(world, old)
    eventually(lambda: len(world.broker.calls.of("update")) == len(world.broker.bindings) == 1)

    held = [*world.broker.instances.values(), *world.broker.bindings.values()]
    eventually(lambda: [each.parameters for each in held] == [{"token": "second"}] * 2)
    assert sorted(world.broker.operations()) == ["bind", "bind", "provision", "unbind", "update"]


def test_a_new_secret_follows_servicebinding_io_and_a_plain_one_stays_plain(world):
    agent = running(world, instance("orders"), binding("orders"))
    secret, entries = world.cluster.get("Secret", "orders"), world.cluster.secret("orders")
    assert world.binding("orders")["status"]["binding"] == {"name": "orders"}
    assert secret["type"] == "servicebinding.io/db"
    assert entries.keys() == {"type", "provider", "host", "port", "username", "password", "uri"}
    assert (entries["type"], entries["provider"]) == ("db", "main")

    agent.kill()
    world.cluster.delete("Secret", "orders")
    metadata = {"name": "orders", "ownerReferences": secret["metadata"]["ownerReferences"]}
    world.cluster.create(secret | {"metadata": metadata, "type": "Opaque"})
    world.repo.commit(binding("orders", annotations={names.ROTATE: "1"}))
    world.agent.sync(*QUICK, "--no-leader-elect")
    assert world.cluster.get("Secret", "orders")["type"] == "Opaque"
    assert "type" not in world.cluster.secret("orders") and uri(world) != entries["uri"]


def test_secrets_that_a_broker_echoes_are_shown_nowhere(world):
    cluster, broker = world.cluster, world.broker
    parameter, in_url = "parameter/marker+<1>", "url-marker@2"
    cluster.put_secret("settings", {"json": json.dumps({"admin": {"phrase": parameter}})})
    declarations = (each("orders", parametersFrom=FROM_SECRET) for each in (instance, binding))
    agent = running(world, *declarations, flags=LISTEN)
    login = "{username}:{password}".format(**broker.credentials)
    markers = [parameter, cluster.secret("orders")["password"], broker.credentials["password"]]
    forms = [*markers, *map(quote, markers), base64.b64encode(login.encode()).decode()]
    for operation in ("update", "bind", "unbind"):
        broker.answer(operation, 400, {"description": f"Echo {' '.join(forms)}"}, times=None)

    def shown():
        listed = (*kinds.CUSTOM_KINDS, kinds.EVENT)
        return json.dumps([cluster.list(kind.name) for kind in listed], ensure_ascii=False)

    def wait_for_echo(kind):
        def echoes(objects):
            return [obj for obj in objects if "Echo" in json.dumps(obj) and kind in json.dumps(obj)]

        eventually(lambda: echoes([cluster.get(kind, "orders")]) and echoes(cluster.list("Event")))
        return shown()

    world.repo.commit(binding("orders", parametersFrom=FROM_SECRET, parameters={"readOnly": True}))
    seen = wait_for_echo("ServiceBinding")
    world.repo.commit(instance("orders", parametersFrom=FROM_SECRET, parameters={"size": 2}))
    seen += wait_for_echo("ServiceInstance")
    world.repo.remove("orders-binding")
    eventually(lambda: "Could not unbind" in json.dumps(world.binding("orders")))
    world.agent.diff()
    world.agent.cli("status", expect=0)
    metrics = Served(agent).get("/metrics").text
    assert "brokersync_" in metrics
    seen += metrics + shown()

    agent.kill()
    no_repository = broker.url.replace("://", f"://git:{quote(in_url)}@") + "/services.git"
    world.agent.sync("--repo", no_repository, "--no-leader-elect", expect=2)
    seen += shown() + world.agent.logs
    assert "Echo" in world.agent.logs
    assert [form for form in (*forms, in_url, quote(in_url)) if form in seen] == []
