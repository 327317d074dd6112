"""Upgrade waves."""

import pytest

from agent.model import names
from tests.simulation.guarding import given, push
from tests.simulation.habits import Habit
from tests.simulation.service_policies.common import let_through, plans_held, reason, rule
from tests.support.manifests import binding, instance

AUTO = {names.UPGRADE: "auto"}


@pytest.fixture(autouse=True)
def stages(sim):
    sim.broker.release("1.0.0")
    sim.broker.services[0]["bindings_retrievable"] = False
    sim.cluster.edit(sim.cluster.get("Namespace", "other"), labels={"stage": "staging"})
    rule(sim, upgrades={"after": {"matchLabels": {"stage": "staging"}}, "wait": "1h"})


def release(sim):
    sim.broker.release("2.0.0")
    sim.cluster.edit(sim.cluster.get("ClusterServiceBroker", "main"), spec={"relistRequests": 1})
    sim.run_for(10)


def versions(sim):
    return {each.context["namespace"]: each.version for each in sim.broker.instances.values()}


def test_production_follows_once_staging_has_stayed_ready(sim):
    staging = instance("trial", namespace="other", annotations=AUTO)
    given(sim, instance("orders", "medium", annotations=AUTO), staging)
    sim.broker.answer("update", 500, times=8)
    release(sim)
    assert "other/trial to take version 2.0.0" in sim.health(sim.instance("orders")).message
    sim.run_until(lambda: versions(sim)["other"] == "2.0.0")
    sim.run_for(3590)
    assert versions(sim)["shop"] == "1.0.0" and reason(sim, "orders") == "AwaitingUpgradeWave"
    sim.run_for(20)
    assert versions(sim)["shop"] == "2.0.0"


def test_with_nothing_in_staging_it_waits_but_other_edits_go_on(sim):
    given(sim, instance("orders", annotations=AUTO))
    release(sim)
    push(sim, instance("orders", annotations=AUTO, parameters={"size": 2}))
    sim.run_for(8000)
    assert sim.broker.operations() == ["update"] and versions(sim) == {"shop": "1.0.0"}
    let_through(sim, sim.instance("orders"))
    assert versions(sim) == {"shop": "2.0.0"}


def test_a_change_of_plan_brings_no_version_ahead_of_its_wave(sim):
    given(sim, instance("orders", annotations=AUTO))
    release(sim)
    push(sim, instance("orders", "medium", annotations=AUTO))
    assert sim.broker.operations() == [] and reason(sim, "orders") == "AwaitingUpgradeWave"
    assert "its new plan brings a new version" in sim.health(sim.instance("orders")).message
    let_through(sim, sim.instance("orders"))
    [update] = sim.broker.received("update")
    assert plans_held(sim) == ["medium"]
    assert update.call.body["maintenance_info"] == {"version": "2.0.0"}


def test_a_change_of_plan_within_one_version_waits_for_no_wave(sim):
    given(sim, instance("orders", annotations=AUTO))
    push(sim, instance("orders", "medium", annotations=AUTO))
    assert plans_held(sim) == ["medium"]


def test_one_override_lifts_the_waves_of_every_policy(sim):
    rule(sim, "second", upgrades={"after": {"matchLabels": {"stage": "canary"}}})
    given(sim, instance("orders", annotations=AUTO))
    release(sim)
    let_through(sim, sim.instance("orders"))
    assert versions(sim) == {"shop": "2.0.0"}


def test_a_version_that_is_named_waits_for_no_wave(sim):
    given(sim, instance("orders", annotations={names.UPGRADE: "2.0.0"}))
    release(sim)
    assert versions(sim) == {"shop": "2.0.0"}


def test_a_bind_that_merely_fails_brings_no_upgrade_forward(sim):
    given(sim, instance("orders", annotations=AUTO), binding("orders"))
    release(sim)
    sim.broker.answer("bind", 500, times=3)
    lose_credentials(sim)
    sim.run_for(600)
    assert sim.secret("orders") and versions(sim) == {"shop": "1.0.0"}


def lose_credentials(sim):
    sim.cluster.delete(sim.cluster.get("Secret", "orders"))


def revoke_credentials(sim):
    """`brokersync rotate --now`."""
    leaked = sim.binding("orders")
    asked = {names.ROTATE_REQUEST: "1", names.REVOKE: leaked["spec"]["externalID"]}
    sim.cluster.edit(leaked, annotations=asked)


@pytest.mark.parametrize("accident", [lose_credentials, revoke_credentials])
def test_an_upgrade_that_the_broker_demands_for_a_repair_waits_for_no_wave(sim, accident):
    sim.broker.habits = Habit.INSISTS_ON_UPGRADES
    given(sim, instance("orders", annotations=AUTO), binding("orders"))
    before = sim.secret("orders")
    release(sim)
    accident(sim)
    sim.run_for(600)
    assert versions(sim) == {"shop": "2.0.0"} and sim.secret("orders") not in (None, before)
