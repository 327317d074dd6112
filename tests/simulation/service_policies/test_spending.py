"""What counts against a namespace's limits."""

from unittest.mock import Mock

import pytest

from agent.core.policy import spending
from agent.core.policy.spending import charges_in, sum_of
from tests.simulation.guarding import (
    RETAIN,
    approve,
    configure,
    first,
    given,
    held,
    many,
    problems,
    push,
)
from tests.simulation.service_policies.common import (
    by_hand,
    plans_held,
    policy,
    price,
    reason,
    rule,
)
from tests.support.manifests import binding, instance


def test_the_bin_and_what_is_retained_count_and_currencies_stay_apart(sim):
    price(sim, small=10, medium={"eur": 7}, slow=None)
    configure(sim, deletionGrace="1h")
    push(sim, instance("unpriced", "slow"), instance("elsewhere", namespace="other"))
    given(sim, instance("binned"), instance("kept", annotations=RETAIN), instance("eu", "medium"))
    push(sim, remove=["binned", "kept"])

    charges = charges_in("shop", sim.runtime.cache.store)
    assert [(each.standing, each.monthly) for each in charges] == [
        ("retained", {"USD": 10}),
        ("bin", {"USD": 10}),
        ("live", {"EUR": 7}),
        ("live", None),
    ]
    assert sum_of(charges) == {"EUR": 7, "USD": 20}


def test_creations_at_one_moment_do_not_slip_under_a_budget_together(sim):
    price(sim, small=10)
    rule(sim, limits={"monthlyCost": {"usd": 25}})
    by_hand(sim, *many(6))
    assert plans_held(sim) == ["small", "small"]
    assert [reason(sim, name) for name in first(6)].count("LimitExceeded") == 4


def test_a_commit_is_refused_the_same_instances_by_diff_and_by_sync(sim):
    rule(sim, limits={"instances": 2})
    sim.crash()
    sim.repo.commit(*many(3))
    assert [each.file for each in sim.diff().errors] == ["db2.yaml"]
    sim.restart()
    sim.run_for(5)
    assert len(plans_held(sim)) == 2 and sim.instance("db2") is None
    assert "allows this namespace 2 instances, and it has 2" in problems(sim)


def test_a_diff_prices_each_instance_a_few_times_however_many_there_are(sim, monkeypatch):
    price(sim, small=1)
    rule(sim, limits={"instances": 50, "monthlyCost": {"usd": 40}})
    sim.crash()
    sim.repo.commit(*many(60))
    priced = Mock(wraps=spending.monthly_cost)
    monkeypatch.setattr(spending, "monthly_cost", priced)
    assert len(sim.diff().errors) == 20 and 0 < priced.call_count <= 3 * 60


def test_a_dearer_plan_counts_and_a_cheaper_one_is_never_refused(sim):
    price(sim, small=10, medium=30, slow=50)
    given(sim, instance("orders", "medium"), instance("sales", "medium"))
    rule(sim, limits={"instances": 0, "monthlyCost": {"usd": 5}})
    push(sim, instance("orders", "slow"), instance("sales", "small"))
    assert plans_held(sim) == ["medium", "small"] and "would make it 60.00 USD" in problems(sim)


def test_a_plan_change_that_may_have_happened_counts(sim):
    price(sim, small=10, medium=30)
    rule(sim, limits={"monthlyCost": {"usd": 30}})
    given(sim, instance("orders"))
    sim.broker.answer("update", 500, after=True, times=100)
    push(sim, instance("orders", "medium"))
    by_hand(sim, instance("sales"))
    assert plans_held(sim) == ["medium"]


@pytest.mark.parametrize("unknown", [None, {"eur": 1}])
def test_a_price_that_the_budget_cannot_count_is_not_zero(sim, unknown):
    price(sim, medium=unknown)
    rule(sim, limits={"monthlyCost": {"usd": 1000}})
    push(sim, instance("orders", "medium"), instance("free"))
    assert plans_held(sim) == ["small"] and "has no monthly price in USD" in problems(sim)


@pytest.mark.parametrize("unknown", [None, {"eur": 1}])
def test_a_running_instance_without_a_price_leaves_no_known_room(sim, unknown):
    price(sim, small=1, medium=unknown)
    given(sim, instance("orders", "medium"))
    rule(sim, limits={"monthlyCost": {"usd": 1000}})
    push(sim, instance("sales"))
    assert "the price of ServiceInstance shop/orders is not known" in problems(sim)


def test_a_later_removal_makes_room_for_what_was_refused(sim):
    rule(sim, limits={"instances": 2})
    given(sim, instance("orders"), instance("stays"))
    push(sim, instance("sales", "medium"), binding("sales"))
    push(sim, remove=["orders"])
    approve(sim)  # They are of one class, so it may be a rename.
    sim.run_for(30)
    assert sim.broker.operations() == ["deprovision", "provision", "bind"]


def test_a_rename_at_the_limit_is_still_held(sim):
    rule(sim, limits={"instances": 2})
    given(sim, instance("orders"), instance("stays", "medium"))
    push(sim, instance("sales"), remove=["orders"])
    assert held(sim) == {"probable-rename": ["orders"]} and sim.broker.operations() == []


def test_a_budget_waits_for_the_catalog_of_a_new_broker(sim):
    price(sim, small=10)
    sim.cluster.create(policy(plans=["db/small"], limits={"monthlyCost": {"usd": 15}}))
    sim.repo.commit(*many(2))
    assert sim.diff().errors == []
    sim.run_for(10)
    assert plans_held(sim) == ["small"] and "would make it 20.00 USD" in problems(sim)
