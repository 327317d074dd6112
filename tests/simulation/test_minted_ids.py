"""A minted ID stays ours across a restart, and a snapshot of etcd never costs its data."""

import copy
import math

import pytest

from agent.model import names
from agent.model.calls import NoResponse
from agent.model.health import Progress
from agent.model.objects import status_of
from tests.support.manifests import binding, instance


def orders(sim):
    return sim.health(sim.instance("orders"))


def offer_no_fetches(sim):
    sim.broker.services[0] |= {"instances_retrievable": False, "bindings_retrievable": False}


def crash_before_the_first_intent(sim, declaration):
    """The object exists, and only the process that has died knew where its ID came from."""
    sim.settle()
    kind, name = declaration["kind"], declaration["metadata"]["name"]
    sim.cluster.on_change = lambda _, after: after and after["kind"] == kind and sim.crash()
    sim.repo.commit(declaration)
    sim.run_until(lambda: sim.cluster.get(kind, name))
    sim.cluster.on_change = lambda before, after: None
    assert not status_of(sim.cluster.get(kind, name))
    sim.broker.calls.clear()


def record_history(sim):
    """Every state of the cluster from now on in which the instance exists."""
    states = []

    def record(before, after):
        if after and after["kind"] == "ServiceInstance":
            states.append(copy.deepcopy(sim.cluster.objects))

    sim.cluster.on_change = record
    return states


def restore_etcd(sim, objects):
    sim.crash()
    sim.cluster.on_change = lambda before, after: None
    sim.cluster.objects.clear()
    sim.cluster.objects.update(copy.deepcopy(objects))
    sim.broker.calls.clear()
    sim.restart()


@pytest.mark.parametrize("fetches", [True, False])
def test_a_conflict_after_a_restart_and_a_lost_reply_ends_ready(sim, fetches):
    fetches or offer_no_fetches(sim)
    crash_before_the_first_intent(sim, instance("orders"))
    sim.broker.refuses_replays = True
    sim.broker.answer("provision", NoResponse.UNANSWERED, after=True)
    sim.restart()
    sim.settle()
    assert orders(sim).ready and sim.broker.operations() == ["provision"] * 2


@pytest.mark.parametrize(("fetches", "calls"), [(True, []), (False, ["deprovision"])])
def test_a_removal_after_a_restart_leaves_nothing(sim, fetches, calls):
    fetches or offer_no_fetches(sim)
    crash_before_the_first_intent(sim, instance("orders"))
    sim.cluster.edit(sim.instance("orders"), spec={"parameters": {"size": "by hand"}})
    sim.repo.remove("orders")
    sim.restart()
    sim.settle()
    assert sim.instance("orders") is None and sim.cluster.list("RetainedInstance") == []
    assert sim.broker.operations() == calls


def test_a_failed_provision_after_a_restart_is_cleaned_up_on_the_brokers_word(sim):
    crash_before_the_first_intent(sim, instance("orders"))
    sim.broker.answer("provision", 500, after=True)
    sim.restart()
    sim.settle()
    assert sim.broker.operations() == ["provision", "deprovision", "provision"]
    assert sim.broker.received("fetch")[0].call.query == {}


@pytest.mark.parametrize(
    ("fetches", "calls"), [(True, ["bind", "unbind", "bind"]), (False, ["bind", "bind", "unbind"])]
)
def test_a_failed_bind_after_a_restart_is_cleaned_up(sim, fetches, calls):
    fetches or offer_no_fetches(sim)
    sim.repo.commit(instance("orders"))
    crash_before_the_first_intent(sim, binding("orders"))
    sim.broker.answer("bind", 500, after=True)
    sim.restart()
    sim.settle()
    assert sim.broker.operations() == calls
    assert [*sim.broker.bindings] == [sim.secret("orders")["username"]]


@pytest.mark.parametrize("name", ["orders", "copy"])
def test_an_object_made_from_a_backup_does_not_inherit_the_mint(sim, name):
    crash_before_the_first_intent(sim, instance("orders"))
    sim.cluster.lose(backup := sim.instance("orders"))
    if name == "orders":
        sim.run_for(5)
    else:
        sim.repo.remove("orders")
    sim.cluster.create({**backup, "metadata": backup["metadata"] | {"name": name}})
    sim.broker.answer("provision", 500, after=True)
    sim.restart()
    sim.settle()
    assert names.MINTED in sim.instance(name)["metadata"]["annotations"]
    assert sim.broker.operations() == ["provision"] * 2


def life_with_a_false_start(sim, plan):
    """Each state before the success: no intent, sent, polling, clean-up due, and in flight."""
    sim.settle()
    states = record_history(sim)
    sim.broker.answer("provision", 500, after=True)
    sim.broker.answer("deprovision", 500)
    sim.repo.commit(instance("orders", plan))
    sim.settle()
    assert orders(sim).ready and len(states) > 7
    return states[:-1]


@pytest.mark.parametrize(
    "fetch", [None, (404, None), (404, {"message": "no route"}), "not offered"]
)
@pytest.mark.parametrize("plan", ["small", "slow"])
def test_no_snapshot_of_etcd_leads_to_a_clean_up(sim, plan, fetch):
    if fetch == "not offered":
        offer_no_fetches(sim)
    states = life_with_a_false_start(sim, plan)
    [used] = sim.broker.instances.values()
    for state in states:
        sim.broker.clear_faults()
        sim.broker.answer("provision", 500, times=2)
        used.last_state = "failed"  # Of a later update.
        if isinstance(fetch, tuple):
            sim.broker.answer("fetch", *fetch, times=None)
        restore_etcd(sim, state)
        sim.settle()
        assert "deprovision" not in sim.broker.operations() and orders(sim).ready
        assert sim.broker.instances[used.id] is used


@pytest.mark.parametrize("plan", ["small", "slow"])
def test_a_removal_after_any_snapshot_of_etcd_deprovisions(sim, plan):
    states = life_with_a_false_start(sim, plan)
    [used] = sim.broker.instances.values()
    sim.crash()
    sim.repo.remove("orders")
    for state in states:
        sim.broker.instances[used.id] = copy.copy(used)
        restore_etcd(sim, state)
        sim.settle()
        assert (sim.broker.instances, sim.instance("orders")) == ({}, None)
        assert sim.cluster.list("RetainedInstance") == []


@pytest.mark.parametrize("fetches", [True, False])
def test_a_provision_that_fails_across_a_crash_starts_afresh_or_says_how_to(sim, fetches):
    fetches or offer_no_fetches(sim)
    sim.broker.duration, sim.broker.refuses_replays = math.inf, True
    sim.repo.commit(instance("orders", "slow"))
    sim.run_for(10)
    [id_] = sim.broker.instances
    sim.restart()
    sim.broker.duration = 3
    sim.broker.fail("provision")
    sim.run_for(1000)
    if fetches:
        assert orders(sim).ready
        assert sim.broker.operations() == ["provision", "deprovision", "provision"]
    else:
        assert orders(sim).progress is Progress.STALLED
        assert id_ in orders(sim).message and names.ADOPT in orders(sim).message
        sim.repo.commit(
            instance("orders", "slow", externalID=id_, annotations={names.ADOPT: "true"})
        )
        sim.settle()
        assert orders(sim).ready and not sim.broker.received("deprovision")


@pytest.mark.parametrize("fetches", [True, False])
def test_credentials_from_after_a_snapshot_work_until_others_are_in_the_secret(sim, fetches):
    fetches or offer_no_fetches(sim)
    sim.repo.commit(instance("orders"))
    sim.settle()
    states = []
    sim.broker.on_call = lambda call: states.append(copy.deepcopy(sim.cluster.objects))
    sim.repo.commit(binding("orders"))
    sim.settle()
    [in_use] = sim.broker.bindings
    sim.broker.answer("bind", 500, times=3)
    restore_etcd(sim, states[0])
    sim.run_until(lambda: sim.secret("orders"))
    sim.run_for(60)
    assert in_use in sim.broker.bindings and sim.health(sim.binding("orders")).ready
    sim.settle()
    assert [*sim.broker.bindings] == [sim.secret("orders")["username"]]


def test_an_id_from_a_snapshot_is_retained_if_it_is_deleted_while_there_is_no_catalog(sim):
    states = record_history(sim)
    sim.cluster.create(instance("orders", namespace="shop"))
    sim.settle()
    [id_] = sim.broker.instances
    sim.broker.answer("catalog", 401, times=None)
    restore_etcd(sim, next(s for s in states if id_ in str(s)))
    sim.run_for(5)
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(5)
    assert sim.instance("orders") is None
    assert [each["spec"]["externalID"] for each in sim.cluster.list("RetainedInstance")] == [id_]
