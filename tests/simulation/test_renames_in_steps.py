"""A rename whose steps come in pushes of their own is held while the old name is in the bin."""

import pytest

from agent.model import names
from tests.simulation.guarding import BROKEN, RETAIN, approve, configure, given, held, holds, push
from tests.simulation.recycling import HOUR
from tests.support.manifests import binding, instance

SUCCESSOR = binding("sales", secretName="orders")
STEPS = {
    "-binding": lambda sim: push(sim, remove=["orders-binding"]),
    "-instance": lambda sim: push(sim, remove=["orders"]),
    "-both": lambda sim: push(sim, remove=["orders", "orders-binding"]),
    "+instance": lambda sim: push(sim, instance("sales")),
    "+binding": lambda sim: push(sim, SUCCESSOR),
    "+both": lambda sim: push(sim, instance("sales"), SUCCESSOR),
    "+other-secret": lambda sim: push(sim, instance("sales"), binding("sales")),
    "+same-file": lambda sim: push(sim, {"orders.yaml": instance("sales")}),
    "cut-over": lambda sim: push(sim, SUCCESSOR, remove=["orders", "orders-binding"]),
    "switch": lambda sim: push(sim, SUCCESSOR, remove=["orders-binding"]),
    "forced": lambda sim: push(sim, remove=["orders", "orders-binding"], force=True),
    "emptied": lambda sim: push(sim, {"orders.yaml": ""}, remove=["orders-binding"]),
    "rewrite": lambda sim: push(sim, {"README.md": "Anew"}, force=True),
    "break": lambda sim: push(sim, {"other.yaml": BROKEN}),
    "mend": lambda sim: push(sim, remove=["other.yaml"]),
    "limit": lambda sim: configure(sim, maxDeprovisions=0),
    "approve": approve,
    "restart": lambda sim: sim.restart(),
}


def play(sim, story):
    configure(sim, deletionGrace="1h")
    given(sim, instance("orders"), binding("orders"))
    for step in story.split():
        STEPS[step](sim)
        sim.run_for(30)


@pytest.mark.parametrize(
    "story",
    [
        "-binding -instance +both",
        "-binding -instance restart +instance +binding",
        "-both +instance +binding",
        "-both +binding +instance",
        "-both +other-secret +binding",
        "+instance -both +binding",
        "-both +instance break +binding mend",
        "limit -both approve +both",
        "limit -both approve +same-file",
        "limit -both approve +instance +binding",
        "emptied approve +same-file",
        "forced approve restart +both",
        "-both rewrite approve +same-file",
        "-both rewrite approve +instance +binding",
    ],
)
def test_it_is_held_beyond_the_deadline_until_it_is_approved(sim, story):
    play(sim, story)
    sim.run_for(2 * HOUR)
    assert held(sim) == {"probable-rename": ["orders"]}
    assert "deprovision" not in sim.broker.operations()
    assert sim.cluster.get("Secret", "orders") is None

    approve(sim)
    sim.run_for(HOUR)
    assert held(sim) == {} and sim.instance("orders") is None
    assert sim.health(sim.stored_source).ready


def test_the_hold_on_a_binding_does_not_advise_a_move_onto_an_instance_that_exists(sim):
    play(sim, "-both +instance +binding")
    [hold] = holds(sim)
    assert hold.cause == "This looks like a rename of shop/orders to shop/sales"
    assert "restore the old name" in hold.remedy


@pytest.mark.parametrize(
    "story",
    [
        "+instance switch -instance",
        "+instance cut-over",
        "-both +other-secret",
        "limit -both approve +other-secret",
        "-both +same-file approve +binding",
    ],
)
def test_a_replacement_is_not_held_even_if_its_binding_is_made_again(sim, story):
    play(sim, story)
    sim.cluster.delete(sim.binding("sales"))
    sim.run_for(60)
    assert held(sim) == {} and sim.health(sim.binding("sales")).ready


def retain_orders(sim):
    given(sim, instance("orders", annotations=RETAIN), instance("other"))
    push(sim, remove=["orders"])


def test_a_retained_instance_that_returns_and_moves_twice_in_one_poll_does_not_start_empty(sim):
    retain_orders(sim)
    sim.crash()
    sim.repo.commit(instance("orders", annotations=RETAIN))
    for old, new in (("orders", "sales"), ("sales", "trade")):
        sim.repo.commit(instance(new, annotations={names.MOVED_FROM: old}), remove=[old])
    sim.restart()
    sim.run_for(30)
    assert held(sim) == {"probable-rename": ["orders"]} and sim.broker.operations() == []


def test_an_instance_that_was_retained_long_ago_holds_up_no_stale_move(sim):
    retain_orders(sim)
    push(sim, instance("trade", annotations={names.MOVED_FROM: "sales"}))
    assert held(sim) == {} and sim.broker.operations() == ["provision"]
