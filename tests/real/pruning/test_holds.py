"""What is pruned, what is held, and the commands that answer a hold or a retained instance."""

import os
import pty
import subprocess
import sys

from agent.model import names
from agent.sandbox import programs
from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.waiting import PATIENCE, eventually

RETAIN = {names.DELETION_POLICY: "retain"}


def running(world, *declarations):
    world.agent.start(*QUICK)
    world.wait_until_synced(world.repo.commit(*declarations))
    world.broker.calls.clear()


def hold_on(world, commit):
    """Waits until all else in the commit has been done."""

    def settled():
        status = world.source()["status"]
        return status["revision"] == commit and world.source_condition()["reason"] == "Held"

    eventually(settled, describe=world.source)
    [hold] = world.source()["status"]["holds"]
    return hold


def at_a_terminal(world, answer, *args):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [sys.executable, "-m", "agent", *args]
    try:
        return subprocess.run(
            command, stdin=terminal, env=world.agent.env, capture_output=True, timeout=PATIENCE
        )
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_an_empty_source_is_held_until_the_command_in_its_message_is_confirmed(world):
    running(world, instance("orders"), binding("orders"))
    hold = hold_on(world, world.repo.remove("orders", "orders-binding", "main-broker"))
    message = world.source_condition()["message"]
    assert f"{world.namespace}/orders" in message
    assert f"`brokersync approve {hold['id']}`" in message

    unasked = world.agent.cli("approve", hold["id"], expect=2)
    assert f"ServiceInstance {world.namespace}/orders is deprovisioned" in unasked.stdout
    assert f"Cluster sandbox ({world.cluster.plane.url})" in unasked.stdout
    assert "--yes" in unasked.stderr
    assert at_a_terminal(world, "n", "approve", hold["id"]).returncode == 1
    assert world.broker.operations() == []

    assert at_a_terminal(world, "y", "approve", hold["id"]).returncode == 0
    world.wait_until_gone("ClusterServiceBroker", "main")
    assert world.broker.operations() == ["unbind", "deprovision"]


def test_six_deletions_are_held_whole_and_approved_once_while_five_go_through(world):
    six = [f"db{number}" for number in range(6)]
    elsewhere = instance("new", "medium", namespace=world.cluster.new_namespace())
    running(world, instance("stays"), *map(instance, six))

    hold = hold_on(world, world.repo.commit(instance("stays", "medium"), elsewhere, remove=six))
    eventually(lambda: sorted(world.broker.operations()) == ["provision", "update"])
    assert [each["id"] for each in world.agent.diff(expect=1).json["holds"]] == [hold["id"]]
    world.agent.cli("approve", "--name", "default", "--yes", expect=0)
    world.wait_until_synced(world.repo.head)
    assert len(world.broker.instances) == 2

    world.wait_until_synced(world.repo.commit(*map(instance, six)))
    again = hold_on(world, world.repo.remove(*six))
    assert again["id"] in world.agent.cli("approve", hold["id"], "--yes", expect=2).stderr
    assert len(world.broker.instances) == 8

    world.wait_until_synced(world.repo.commit(*map(instance, six)))
    world.wait_until_synced(world.repo.remove(*six[:5]))
    assert len(world.broker.instances) == 3


def test_a_moved_file_changes_nothing_and_a_new_name_is_held(world):
    running(world, instance("orders"))
    world.wait_until_synced(world.repo.move("orders", "shop/database.yaml"))
    hold = hold_on(world, world.repo.commit({"shop/database.yaml": instance("sales")}))

    assert hold["reason"] == "probable-rename" and names.MOVED_FROM in hold["remedy"]
    assert world.cluster.names("ServiceInstance") == ["orders"] and world.broker.operations() == []


def test_a_force_push_creates_and_updates_but_its_deletions_are_held(world):
    running(world, instance("orders"), instance("cache"))
    elsewhere = instance("new", "medium", namespace=world.cluster.new_namespace())
    commit = world.repo.commit(
        instance("cache", "medium"), elsewhere, remove=["orders"], amend=True
    )

    assert "force push" in hold_on(world, commit)["cause"]
    eventually(lambda: sorted(world.broker.operations()) == ["provision", "update"])


def test_a_failed_fetch_or_a_damaged_clone_prunes_nothing(world):
    running(world, instance("orders"))
    away = world.repo.path.rename(world.repo.path.with_name("away"))
    eventually(lambda: world.source_condition()["reason"] == "SourceUnreadable")
    world.agent.kill()
    damaged = [file for file in world.agent.cache.glob("**/objects/*/*") if file.is_file()]
    assert damaged
    for file in damaged:
        file.unlink()
        file.touch()
    world.agent.sync("--no-leader-elect", expect=2)

    away.rename(world.repo.path)
    world.agent.sync("--no-leader-elect")
    assert world.cluster.is_ready("ServiceInstance", "orders") and world.broker.operations() == []


def test_an_object_with_copied_labels_is_never_pruned(world):
    running(world, instance("orders"), binding("orders"))
    for original, copy in (
        (world.instance("orders"), instance("copy")),
        (world.binding("orders"), binding("copy")),
    ):
        copy["metadata"] |= {name: original["metadata"][name] for name in ("labels", "annotations")}
        world.cluster.create(copy)
    world.wait_until_ready("ServiceBinding", "copy")
    world.wait_until_synced(world.repo.remove("orders", "orders-binding"))

    assert (
        world.cluster.names("ServiceInstance") == world.cluster.names("ServiceBinding") == ["copy"]
    )
    assert len(world.broker.instances) == len(world.broker.bindings) == 1


def test_an_instance_deleted_with_kubectl_is_reattached(world):
    running(world, instance("orders"), binding("orders"))
    before = world.instance("orders")
    world.cluster.delete("ServiceInstance", "orders")
    eventually(lambda: world.instance("orders")["metadata"]["uid"] != before["metadata"]["uid"])
    after = world.wait_until_ready("ServiceInstance", "orders")
    world.wait_until_synced(world.repo.commit(binding("report", "orders")))

    assert after["spec"]["externalID"] == before["spec"]["externalID"]
    assert world.broker.operations() == ["bind"]


def test_gone_counts_as_done_whatever_the_body(world):
    bodies = {"json": "{}", "empty": "", "html": "<html>Gone</html>"}
    running(world, instance("stays"), *map(instance, bodies), *map(binding, bodies))
    for body in bodies.values():
        world.broker.answer("unbind", 410, body)
        world.broker.answer("deprovision", 410, body)
    world.wait_until_synced(world.repo.remove(*bodies, *(f"{name}-binding" for name in bodies)))

    assert sorted(world.broker.operations()) == ["deprovision"] * 3 + ["unbind"] * 3
    assert world.cluster.names("ServiceInstance") == ["stays"]
    assert world.cluster.names("ServiceBinding") == world.cluster.names("RetainedInstance") == []


def test_a_retained_instance_is_listed_and_can_be_deprovisioned(world):
    running(world, instance("orders", annotations=RETAIN))
    [id_] = world.broker.instances
    world.wait_until_synced(world.repo.remove("orders"))
    [record] = world.cluster.names("RetainedInstance")
    assert record in world.agent.cli("status", "-o", "json", expect=0).stdout

    assert id_ in world.agent.cli("deprovision", record, expect=2).stdout
    assert world.broker.operations() == []
    world.agent.cli("deprovision", f"{world.namespace}/orders", "--yes", expect=0)
    world.wait_until_gone("RetainedInstance", record)
    assert world.broker.instances == {}


def test_abandon_lets_go_of_what_a_dead_broker_holds(world):
    running(world, instance("orders"))
    [id_], target = world.broker.instances, f"{world.namespace}/orders"
    assert "still declares it" in world.agent.cli("abandon", target, expect=2).stdout

    world.broker.answer("*", 503, times=None)
    world.repo.remove("orders")
    eventually(lambda: world.broker.calls.of("deprovision"))
    assert "still declares" not in world.agent.cli("abandon", target, "--yes", expect=0).stdout
    world.wait_until_gone("ServiceInstance", "orders")

    assert id_ in world.agent.cli("abandon", target, "--yes", expect=0).stdout
    assert world.cluster.names("RetainedInstance") == [] and [*world.broker.instances] == [id_]


def test_a_policy_that_kustomize_adds_counts_though_it_arrives_with_the_removal(world):
    def kustomization(*resources, more=""):
        return {"kustomization.yaml": f"resources: [{', '.join(resources)}]\n{more}"}

    folder = programs.install("kustomize")
    world.agent.env["PATH"] = f"{folder}{os.pathsep}{world.agent.env['PATH']}"
    both = ("main-broker.yaml", "orders.yaml")
    world.repo.commit(instance("orders"), kustomization(*both))
    world.agent.sync()
    policy = f"commonAnnotations: {{{names.DELETION_POLICY}: retain}}\n"
    world.repo.commit(kustomization(*both, more=policy))
    world.repo.commit(kustomization("main-broker.yaml"), remove=["orders"])
    world.agent.sync()

    assert world.cluster.names("RetainedInstance") and world.broker.operations() == ["provision"]
