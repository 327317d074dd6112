"""After `recover`, each instance has its data, each binding works, and no other is left."""

import pytest

from agent.model import names
from agent.model.calls import NoResponse
from agent.model.objects import Key
from agent.model.recovery import Fate
from tests.simulation.convergence import listed_as_retained
from tests.simulation.guarding import approve
from tests.simulation.habits import FIXED, Habit
from tests.simulation.ledgers.stories import (
    BRANCH,
    assert_all_is_well,
    backup_of,
    calls_during,
    id_of,
    keep_a_ledger,
    reason,
    restore,
    rotate,
    use_ledger,
    with_mail,
)
from tests.support.manifests import binding, instance


def test_a_new_cluster_waits_and_then_adopts_without_one_change_at_the_broker(shop):
    [first], [credentials] = shop.broker.instances, shop.broker.bindings
    shop.lose_the_cluster()
    assert calls_during(shop, lambda: shop.run_for(600)) == []
    assert reason(shop) == "LedgerOwnedElsewhere"
    assert "`brokersync recover`" in shop.health(shop.stored_source).message
    assert shop.cluster.list("ServiceInstance") == []

    assert shop.recover() == {first: Fate.ADOPTED, credentials: Fate.ADOPTED}
    assert calls_during(shop, shop.settle) == []
    assert_all_is_well(shop, "orders")
    assert shop.recover() is None


def test_credentials_that_cannot_be_fetched_are_replaced(sim):
    sim.broker.services[0]["bindings_retrievable"] = False
    keep_a_ledger(sim).lose_the_cluster()
    assert calls_during(sim, sim.recover, sim.settle) == ["bind", "unbind"]
    assert_all_is_well(sim, "orders")


def test_what_git_did_during_the_outage_is_carried_out_but_destroys_nothing(shop):
    shop.repo.commit(instance("mail"), binding("extra", "orders"), instance("old"))
    shop.settle()
    ids = {name: id_of(shop, name) for name in ("orders", "mail", "old")}
    shop.lose_the_cluster()
    moved = instance("post", annotations={names.MOVED_FROM: "mail"})
    edited = instance("orders", "medium", parameters={"size": 2})
    new = instance("new", "slow", namespace="other")
    shop.repo.commit(edited, moved, new, remove=["mail", "extra-binding", "old"])
    fates = shop.recover()
    assert [fates[ids[name]] for name in ids] == [Fate.ADOPTED, Fate.ADOPTED, Fate.RETAINED]
    assert fates[Key("ServiceInstance", "other", "new")] is Fate.NEW
    assert sorted(calls_during(shop, shop.settle)) == ["provision", "unbind", "update"]
    assert id_of(shop, "post") == ids["mail"]
    assert shop.broker.instances[ids["orders"]].parameters == {"size": 2}
    assert_all_is_well(shop, "orders")


def test_a_rename_during_the_outage_does_not_start_empty(shop):
    shop.lose_the_cluster()
    shop.repo.commit(instance("sales", parameters={"size": 1}), remove=["orders", "orders-binding"])
    shop.run_for(60)
    assert calls_during(shop, shop.recover, shop.settle) == []
    assert "This looks like a rename" in shop.health(shop.stored_source).message


def test_a_binding_that_is_removed_just_after_the_recovery_is_revoked(shop):
    shop.lose_the_cluster()
    shop.crash()
    shop.recover()
    shop.repo.remove("orders-binding")
    assert calls_during(shop, shop.restart, shop.settle) == ["unbind"]
    assert_all_is_well(shop)


@pytest.mark.parametrize("refuses_replays", [False, True])
@pytest.mark.parametrize("verb", ["provision", "bind"])
def test_a_creation_without_an_outcome_is_repeated_under_its_id(shop, verb, refuses_replays):
    shop.broker.refuses_replays = refuses_replays
    calls = len(shop.broker.received(verb))
    shop.repo.commit(instance("stock", parameters={"size": 5}), binding("stock"))
    shop.run_until(lambda: len(shop.broker.received(verb)) > calls)
    first = id_of(shop, "stock")
    shop.lose_the_cluster()
    assert shop.recover()[first] is Fate.REPEATED
    shop.settle()
    assert id_of(shop, "stock") == first
    assert_all_is_well(shop, "orders", "stock")


def test_an_edit_of_a_creation_without_an_outcome_leaves_fixed_parameters_alone(shop):
    shop.broker.habits = Habit.REFUSES_FIXED_PARAMETERS
    shop.broker.answer("provision", NoResponse.UNANSWERED, times=None)
    shop.repo.commit(instance("stock", parameters={"size": 5, FIXED: "north"}))
    shop.run_for(1000)  # By then the ledger has the request, and not only its ID.
    shop.lose_the_cluster()
    shop.broker.clear_faults()
    shop.repo.commit(instance("stock", parameters={"size": 6, FIXED: "north"}))
    shop.recover()
    shop.settle()
    assert shop.health(shop.instance("stock")).message == "Provisioned on the plan `small`"
    assert shop.broker.instances[id_of(shop, "stock")].parameters == {"size": 6, FIXED: "north"}


def test_an_empty_instance_that_was_made_without_the_ledger_gives_way_and_is_kept(shop):
    first, spec = id_of(shop, "orders"), shop.stored_source["spec"]
    shop.lose_the_cluster()
    shop.cluster.replace({**shop.stored_source, "spec": {"repository": spec["repository"]}})
    shop.settle()
    empty = id_of(shop, "orders")
    shop.cluster.edit(shop.stored_source, spec=spec)
    assert shop.recover()[empty] is Fate.DISPLACED
    assert "deprovision" not in calls_during(shop, shop.settle)
    assert id_of(shop, "orders") == first
    assert shop.broker.bindings[shop.secret("orders")["username"]].instance_id == first
    assert empty in listed_as_retained(shop.cluster)


def test_an_old_move_is_not_called_empty_before_the_recovery(shop):
    shop.repo.commit(instance("sales", annotations={names.MOVED_FROM: "orders"}))
    shop.repo.commit(binding("orders", "sales"), remove=["orders"])
    shop.settle()
    shop.lose_the_cluster()
    shop.run_for(60)
    assert reason(shop) == "LedgerOwnedElsewhere"
    assert "empty instance" not in str(shop.stored_source["status"])


@pytest.mark.parametrize("is_lost", [False, True])
def test_empty_instances_give_way_also_after_the_ledger_was_turned_off(shop, is_lost):
    backup, mail = backup_of(shop), with_mail(shop)
    if is_lost:
        shop.lose_the_cluster()
    else:
        restore(shop, backup)
    for branch in ("misspelled" if is_lost else BRANCH, None, BRANCH):
        use_ledger(shop, branch)
    empty = id_of(shop, "mail")
    assert shop.recover()[empty] is Fate.DISPLACED
    shop.settle()
    assert id_of(shop, "mail") == mail


@pytest.mark.parametrize("annotations", [None, {names.ADOPT: "true"}])
def test_a_binding_that_was_rotated_since_its_pin_keeps_its_credentials(shop, annotations):
    pinned = shop.secret("orders")["username"]
    shop.repo.commit(binding("orders", externalID=pinned, annotations=annotations))
    shop.settle()
    rotate(shop, "1")
    shop.settle()
    shop.lose_the_cluster()
    assert calls_during(shop, shop.recover, shop.settle) == []
    assert_all_is_well(shop, "orders")


def test_a_replacement_that_was_approved_long_ago_holds_no_recovery(shop):
    shop.repo.commit(instance("mail", annotations={names.DELETION_POLICY: "retain"}))
    shop.settle()
    shop.repo.commit(instance("post"), remove=["mail"])
    shop.settle()
    approve(shop)
    first = id_of(shop, "post")
    shop.lose_the_cluster()
    assert calls_during(shop, shop.recover, shop.settle) == []
    assert id_of(shop, "post") == first
    assert_all_is_well(shop, "orders")
