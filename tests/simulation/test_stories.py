import json

from agent.core.cluster.ownership import applied_of
from agent.model import kinds
from agent.model.objects import Key
from tests.simulation.model_api import plain_object
from tests.support.manifests import binding, instance


def test_a_pair_costs_seven_writes_and_two_calls(sim):
    sim.settle()
    sim.writes.clear()
    sim.repo.commit(instance("orders"), binding("orders"))
    sim.settle()

    assert sim.broker.operations() == ["provision", "bind"]
    assert len([key for _, key in sim.writes if key.kind != "GitSource"]) == 7


def test_a_poll_that_finds_nothing_new_opens_no_tree(sim):
    sim.repo.commit(instance("orders"))
    sim.settle()
    opened, tree, polls = [], sim.repo.tree, sim.source.syncs["success"]
    sim.repo.tree = lambda sha, near: opened.append(sha) or tree(sha, near)

    sim.poll()
    sim.settle()
    assert (sim.source.syncs["success"], opened) == (polls + 1, [])

    commit = sim.repo.commit(instance("users"))
    sim.settle()
    assert opened == [commit]


def test_a_namespace_that_appears_during_the_first_plan_needs_no_further_poll(sim):
    sim.repo.commit(instance("orders", namespace="late"))
    sim.settle()
    sim.crash()
    history = sim.repo.history

    def history_while_the_namespace_appears(*args):
        sim.repo.history = history
        sim.runtime.cache.store.put(sim.cluster.create(plain_object(kinds.NAMESPACE, "late")))
        return history(*args)

    sim.repo.history = history_while_the_namespace_appears
    sim.restart()
    sim.settle()
    assert sim.broker.operations() == ["provision"]


def test_a_secret_that_is_altered_before_its_bind_is_recorded_is_repaired(sim):
    sim.repo.commit(instance("orders"), binding("orders"))
    sim.run_until(lambda: sim.broker.instances)

    def crash_at_the_secret(_, after):
        if after and after["kind"] == "Secret":
            sim.crash()

    sim.cluster.on_change = crash_at_the_secret
    sim.run_until(lambda: sim.secret("orders"))
    assert sim.binding("orders")["status"]["currentOperation"] == "Bind"
    delivered = sim.secret("orders")
    sim.put_secret("orders", delivered | {"password": "altered"})
    sim.cluster.on_change = lambda before, after: None
    sim.restart()
    sim.settle()

    assert sim.secret("orders") == delivered


def test_instance_removed_during_a_crash_leaves_no_orphan(sim):
    sim.repo.commit(instance("orders"))
    sim.run_until(lambda: sim.broker.instances)
    sim.crash()
    assert "externalProperties" not in sim.instance("orders")["status"]

    sim.repo.remove("orders")
    sim.restart()
    sim.settle()

    assert sim.broker.instances == {}
    assert sim.instance("orders") is None


def test_an_object_notes_where_it_was_declared_and_a_moved_file_writes_nothing(sim):
    sim.settle()
    first, second = (json.dumps(instance(name, namespace="shop")) for name in ("users", "orders"))
    added = sim.repo.commit({"shop/db.yaml": second})
    head = sim.repo.commit({"shop/db.yaml": f"{first}\n---\n{second}"})
    sim.settle()
    sim.writes.clear()
    sim.repo.commit({"db.yaml": f"{first}\n---\n{second}"}, remove=["shop/db.yaml"])
    sim.settle()

    users, orders = (
        applied_of(sim.runtime.cache.store.get(Key("ServiceInstance", "shop", name)))
        for name in ("users", "orders")
    )
    assert (users.file, users.line, users.commit, users.revision) == ("shop/db.yaml", 1, head, "")
    assert (orders.line, orders.commit, orders.revision) == (3, added, head)
    assert [key for _, key in sim.writes if key.kind != "GitSource"] == []
