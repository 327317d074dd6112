"""A git push becomes a running service and its credentials, and its removal ends them."""

import signal

import pytest

from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually

FOREIGN = "example.com/backup"


def sync_as_foretold(world, *calls):
    """Checks that `diff` changes nothing, and that it names the very calls that `sync` makes."""
    audit, earlier = world.cluster.audit(), len(world.broker.operations())
    diff = world.agent.diff(expect=1)
    assert audit.reads()
    assert audit.writes() == []
    assert world.broker.operations()[earlier:] == []
    foretold = [call for change in diff.json["changes"] for call in change["operations"]]
    assert sorted(foretold) == sorted(calls)

    world.agent.sync(*QUICK)
    assert world.broker.operations()[earlier:] == list(calls)


def test_create_update_and_delete_go_through_git_as_diff_foretells(world):
    world.repo.commit(instance("orders", parameters={"size": 1}), binding("orders"))
    sync_as_foretold(world, "provision", "bind")
    [held] = world.broker.instances.values()
    [bound] = world.broker.bindings.values()
    assert held.parameters == {"size": 1}
    assert world.cluster.secret("orders")["password"] == bound.credentials["password"]
    [owner] = world.cluster.get("Secret", "orders")["metadata"]["ownerReferences"]
    assert owner["uid"] == world.binding("orders")["metadata"]["uid"]
    assert world.cluster.is_ready("ServiceInstance", "orders")
    assert world.cluster.is_ready("ServiceBinding", "orders")

    world.repo.commit(instance("orders", "medium", parameters={"size": 2}))
    sync_as_foretold(world, "update")
    [held] = world.broker.instances.values()
    assert (held.plan, held.parameters) == ("medium", {"size": 2})
    assert world.agent.diff(expect=0).json["changes"] == []

    world.repo.remove("orders", "orders-binding")
    sync_as_foretold(world, "unbind", "deprovision")
    assert world.broker.instances == world.broker.bindings == {}
    for kind in ("ServiceInstance", "ServiceBinding", "Secret"):
        assert world.cluster.find(kind, "orders") is None
    assert bound.credentials["password"] not in world.agent.logs


def test_a_label_edit_and_a_moved_file_call_no_broker(world):
    world.agent.start(*QUICK)
    world.wait_until_synced(world.repo.commit(instance("orders"), binding("orders")))
    uid = world.instance("orders")["metadata"]["uid"]

    labels = {"team": "shop"}
    edit = world.repo.commit(instance("orders", labels=labels), binding("orders", labels=labels))
    world.wait_until_synced(edit)
    assert world.instance("orders")["metadata"]["labels"]["team"] == "shop"
    assert world.binding("orders")["metadata"]["labels"]["team"] == "shop"

    audit = world.cluster.audit()
    world.wait_until_synced(world.repo.move("orders", "shop/database.yml"))
    assert audit.writes(ignoring=["gitsources/status", "events"]) == []
    assert world.instance("orders")["metadata"]["uid"] == uid
    assert world.broker.operations() == ["provision", "bind"]


def test_a_foreign_finalizer_survives_an_edit_and_a_removal(world):
    world.agent.start(*QUICK)
    world.wait_until_synced(world.repo.commit(instance("orders")))
    ours = world.instance("orders")["metadata"]["finalizers"]
    world.cluster.patch("ServiceInstance", "orders", {"metadata": {"finalizers": [*ours, FOREIGN]}})

    world.wait_until_synced(world.repo.commit(instance("orders", "medium")))
    assert world.instance("orders")["metadata"]["finalizers"] == [*ours, FOREIGN]

    world.wait_until_synced(world.repo.remove("orders"))
    assert world.instance("orders")["metadata"]["finalizers"] == [FOREIGN]
    assert world.broker.operations() == ["provision", "update", "deprovision"]


def test_one_commit_adds_and_one_removes_a_broker_an_instance_and_a_binding(empty_world):
    world = empty_world
    world.agent.start(*QUICK, "--allow-empty")
    trio = [world.broker_declaration(), instance("orders"), binding("orders")]
    for order in ([0, 1, 2], [2, 1, 0], [1, 2, 0]):
        world.broker.calls.clear()
        files = {f"shop/{place}.yaml": trio[index] for place, index in enumerate(order)}
        world.wait_until_synced(world.repo.commit(files))
        assert world.cluster.secret("orders")["host"] == "db.test"

        world.wait_until_synced(world.repo.remove("shop"))
        assert world.broker.operations() == ["provision", "bind", "unbind", "deprovision"]
        for kind in ("ClusterServiceBroker", "ClusterServiceClass", "ClusterServicePlan"):
            assert world.cluster.names(kind) == []


def test_asynchronous_operations_are_polled_to_their_end(world):
    world.agent.start(*QUICK)
    world.broker.hold("provision")
    first = world.repo.commit(instance("orders", "slow"), binding("orders"))
    eventually(lambda: len(world.broker.calls.of("poll")) >= 2)
    assert world.instance("orders")["status"]["asyncOpInProgress"]
    assert not world.cluster.is_ready("ServiceInstance", "orders")
    assert world.broker.operations() == ["provision"]

    world.broker.release()
    world.wait_until_synced(first)
    [bound] = world.broker.bindings.values()
    assert world.cluster.secret("orders")["password"] == bound.credentials["password"]

    world.wait_until_synced(world.repo.commit(instance("orders", "slow", parameters={"size": 2})))
    assert [each.parameters for each in world.broker.instances.values()] == [{"size": 2}]

    world.wait_until_synced(world.repo.remove("orders", "orders-binding"))
    assert world.broker.instances == world.broker.bindings == {}
    calls = world.broker.calls.of("provision", "bind", "update", "unbind", "deprovision")
    assert [call.status for call in calls] == [202] * 5


def test_brokers_are_reached_with_a_password_a_token_and_a_private_authority(world, new_broker):
    queue, cache = new_broker(name="queue", bearer=True), new_broker(name="cache", tls=True)
    world.repo.commit(
        world.broker_declaration(queue, "queue"),
        world.broker_declaration(cache, "cache"),
        *(instance(name, service=name) for name in ("db", "queue", "cache")),
    )
    world.agent.sync(*QUICK)

    classes = world.cluster.list("ClusterServiceClass")
    assert {each["spec"]["externalName"] for each in classes} == {"db", "queue", "cache"}
    assert len(world.cluster.list("ClusterServicePlan")) == 9
    assert [len(each.instances) for each in (world.broker, queue, cache)] == [1, 1, 1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_stops_the_agent_cleanly_and_the_next_run_resumes(world, number):
    world.broker.hold("provision")
    world.repo.commit(instance("orders", "slow"))
    running = world.agent.start(*QUICK, leader_elect=True)
    eventually(lambda: world.broker.calls.of("poll"))

    running.signal(number)
    assert running.wait() == 0
    lease = world.cluster.get("Lease", "brokersync", world.agent.namespace)
    assert not lease["spec"].get("holderIdentity")

    world.broker.release()
    world.agent.sync(*QUICK)
    assert world.cluster.is_ready("ServiceInstance", "orders")
    assert world.broker.operations() == ["provision"]
