"""Edits and removals that arrive while a broker is still at work on something earlier."""

import base64
import json

from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually


def condition(world, name):
    return world.cluster.condition("ServiceInstance", name)


def commit_size(world, name, plan, size, **options):
    world.repo.commit(instance(name, plan, parameters={"size": size}), **options)
    eventually(lambda: world.instance(name)["spec"]["parameters"] == {"size": size})


def test_changes_during_a_call_conflict_with_its_outcome_and_still_follow_it(world):
    broker = world.broker
    world.agent.start(*QUICK)
    gate = broker.gate("provision", after=True)
    commit_size(world, "orders", "small", 1)
    gate.wait()
    for size in (2, 3):
        commit_size(world, "orders", "small", size)
    gate.release()
    world.wait_until_ready("ServiceInstance", "orders")
    assert broker.operations() == ["provision", "update"]
    assert [each.parameters for each in broker.instances.values()] == [{"size": 3}]

    gate = broker.gate("bind", after=True)
    world.repo.commit(binding("orders"))
    gate.wait()
    world.repo.remove("orders", "orders-binding")
    eventually(lambda: world.binding("orders")["metadata"]["deletionTimestamp"])
    gate.release()
    world.wait_until_gone("ServiceInstance", "orders")
    assert broker.operations()[2:] == ["bind", "unbind", "deprovision"]
    assert broker.instances == broker.bindings == {}
    assert world.cluster.find("Secret", "orders") is None


def test_during_polling_the_latest_edit_queues_and_a_removal_does_not_wait(world):
    broker = world.broker
    broker.hold("provision")
    world.repo.commit(instance("orders", "slow"), instance("hung", "slow"))
    world.agent.start(*QUICK)
    eventually(lambda: len({call.instance_id for call in broker.calls.of("poll")}) == 2)
    for size in (2, 3):
        commit_size(world, "orders", "slow", size)
    eventually(lambda: "Generation 3 is queued" in condition(world, "orders")["message"])
    world.repo.remove("hung")
    world.wait_until_gone("ServiceInstance", "hung")

    broker.release()
    world.wait_until_ready("ServiceInstance", "orders")
    assert broker.operations() == ["provision", "provision", "deprovision", "update"]
    assert [each.parameters for each in broker.instances.values()] == [{"size": 3}]

    def reasons():
        events = world.cluster.list("Event", world.namespace)
        return sorted(event["reason"] for event in events)

    eventually(lambda: "InstanceUpdatedSuccessfully" in reasons())
    assert reasons() == [
        "DeprovisionedSuccessfully",
        "InstanceUpdatedSuccessfully",
        "ProvisionedSuccessfully",
    ]


def test_with_identity_locking_each_authors_change_goes_under_their_own_name(world):
    broker = world.broker
    broker.hold("provision")
    world.agent.start(*QUICK, "--identity-locking")
    commit_size(world, "orders", "slow", 1, author="one@example.com")
    eventually(lambda: broker.calls.of("poll"))
    commit_size(world, "orders", "slow", 2, author="one@example.com")
    last = world.repo.commit(
        instance("orders", "slow", parameters={"size": 3}),
        instance("marker"),
        author="two@example.com",
    )
    world.wait_until_ready("ServiceInstance", "marker")
    assert world.instance("orders")["spec"]["parameters"] == {"size": 2}

    broker.release()
    world.wait_until_synced(last)

    def username(call):
        encoded = call.headers["X-Broker-API-Originating-Identity"].removeprefix("kubernetes ")
        return json.loads(base64.b64decode(encoded))["username"]

    assert [(username(call), call.body["parameters"]) for call in broker.calls.of("update")] == [
        ("git:one@example.com", {"size": 2}),
        ("git:two@example.com", {"size": 3}),
    ]


def test_a_reply_for_a_deleted_object_is_not_credited_to_its_namesake(world):
    broker, cluster = world.broker, world.cluster
    world.agent.start(*QUICK)
    gate = broker.gate("provision", after=True)
    cluster.create(instance("orders", parameters={"life": 1}))
    gate.wait()
    cluster.delete("ServiceInstance", "orders")
    cluster.patch("ServiceInstance", "orders", {"metadata": {"finalizers": None}})
    cluster.create(instance("orders", parameters={"life": 2}))
    gate.release()

    reborn = world.wait_until_ready("ServiceInstance", "orders")
    assert broker.operations() == ["provision", "provision"]
    assert broker.instances[reborn["spec"]["externalID"]].parameters == {"life": 2}


def test_a_broker_that_is_removed_with_its_instances_outlasts_them(world):
    world.repo.commit(instance("orders", "slow"), binding("orders"))
    world.agent.start(*QUICK, "--allow-empty")
    world.wait_until_ready("ServiceBinding", "orders")
    world.repo.remove("orders", "orders-binding", "main-broker")
    world.wait_until_gone("ClusterServiceBroker", "main")
    assert world.broker.operations() == ["provision", "bind", "unbind", "deprovision"]
    assert world.broker.instances == {}
    assert world.cluster.names("ClusterServicePlan") == []
