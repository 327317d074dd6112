"""Brokers that hang, refuse, or answer nonsense."""

import json
from pathlib import Path

import pytest

from agent.model import names
from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually

CATALOGS = Path(__file__).parents[3] / "shared/corpus/catalogs"


def wait_until_told(world, kind, name, words):
    eventually(
        lambda: words in world.cluster.condition(kind, name)["message"],
        describe=lambda: world.cluster.condition(kind, name),
    )


def test_a_broker_that_hangs_on_every_call_holds_up_no_other(world, new_broker):
    hung = new_broker(name="queue")
    patient = {names.TIMEOUT: "1h"}
    first = world.repo.commit(world.broker_declaration(hung, "hung", annotations=patient))
    world.agent.start(*QUICK)
    world.wait_until_synced(first)
    hung.gate("*", times=None)
    world.cluster.patch("ClusterServiceBroker", "hung", {"spec": {"relistRequests": 1}})
    world.repo.commit({"queues.yaml": [instance(f"queue-{n}", service="queue") for n in range(40)]})
    eventually(lambda: len(hung.calls.of("provision")) == 16)

    mute = new_broker(name="cache")  # It has never even given a catalog.
    mute.gate("*", times=None)
    world.repo.write(world.broker_declaration(mute, "mute", annotations=patient))
    world.repo.commit(
        instance("cache", service="cache"), instance("orders", "slow"), binding("orders")
    )
    world.wait_until_ready("ServiceBinding", "orders")
    assert [call.status for call in hung.calls.of("provision")] == [None] * 16


def test_a_reply_that_makes_no_sense_is_a_clear_condition_until_it_stops(empty_world):
    world, broker = empty_world, empty_world.broker
    broker.endless("catalog", times=None)
    world.repo.commit(world.broker_declaration(annotations={names.TIMEOUT: "3s"}))
    world.agent.start(*QUICK)
    wait_until_told(world, "ClusterServiceBroker", "main", "larger than 32 MiB")
    broker.clear_faults()
    world.wait_until_synced(world.repo.commit(instance("orders")))

    faults = {
        "the body is not JSON": lambda: broker.answer("update", 200, "<html>", times=None),
        "the body is larger than 1 MiB": lambda: broker.oversized("update", times=None),
        "timed out after 3s": lambda: broker.endless("update", trickle=True, times=None),
    }
    for size, (words, strike) in enumerate(faults.items()):
        strike()
        commit = world.repo.commit(instance("orders", parameters={"size": size}))
        wait_until_told(world, "ServiceInstance", "orders", words)
        broker.clear_faults()
        world.wait_until_synced(commit)
    assert [each.parameters for each in broker.instances.values()] == [{"size": 2}]


def test_retry_moves_what_is_stalled_and_refetches_a_catalog(world):
    broker, name = world.broker, f"{world.namespace}/orders"
    broker.answer("bind", 400, {"description": "Not today"})
    world.repo.commit(instance("orders"), binding("orders"))
    world.agent.start(*QUICK)
    wait_until_told(world, "ServiceBinding", "orders", f"run `brokersync retry {name}`")

    asked = world.agent.cli("retry", name, expect=0)
    assert asked.stdout == f"Asked the agent to retry ServiceBinding {name}.\n"
    world.wait_until_ready("ServiceBinding", "orders")
    assert broker.operations() == ["provision", "bind", "bind"]
    idle = world.agent.cli("retry", "orders", "-n", world.namespace, expect=2)
    assert f"serviceinstance/{name} or servicebinding/{name}" in idle.stderr

    broker.plan("medium")["name"] = "large"
    world.agent.cli("retry", "broker/main", expect=0)
    eventually(
        lambda: (
            world.cluster.get("ClusterServicePlan", "db-medium")["spec"]["externalName"] == "large"
        )
    )


def test_a_catalog_settles_although_the_cluster_rounds_or_refuses_parts_of_it(world, new_broker):
    schema = {"properties": {"size": {"maximum": 2**64 - 1, "minimum": 1.0, "default": None}}}
    world.broker.plan("small")["schemas"] = {"service_instance": {"create": {"parameters": schema}}}
    bloated = new_broker(name="queue")
    bloated.plan("slow")["name"] = "x" * (2 << 20)
    world.repo.commit(world.broker_declaration(bloated, "bloated"))
    world.agent.start()
    world.wait_until_ready("ClusterServiceBroker", "main")
    assert len(world.broker.calls) == 1
    wait_until_told(world, "ClusterServiceBroker", "bloated", "The cluster refuses")
    assert "queue-small" in world.cluster.names("ClusterServicePlan")


@pytest.mark.skipif(not CATALOGS.is_dir(), reason="The public catalogs are not here.")
def test_the_cluster_takes_every_public_catalog_from_two_brokers_at_once(empty_world, new_broker):
    world, plans = empty_world, 0
    for file in CATALOGS.glob("*.json"):
        catalog, broker = json.loads(file.read_text()), new_broker()
        broker.answer("catalog", 200, catalog, times=None)
        plans += sum(len(service["plans"]) for service in catalog["services"])
        world.repo.write(*(world.broker_declaration(broker, f"{file.stem}-{n}") for n in (1, 2)))
    world.repo.commit()
    world.agent.sync()
    assert len(world.cluster.names("ClusterServicePlan")) == 2 * plans
