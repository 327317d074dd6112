"""The weakest deletion policy and the shortest grace period, in Git and outside it."""

import pytest

from agent.core.verify.survival import survival_of
from agent.model import kinds, names
from agent.model.errors import PermanentError
from agent.model.marks import bin_mark, early_request
from agent.model.objects import with_metadata
from tests.simulation.guarding import given, problems, push
from tests.simulation.model_api import ModelApi, plain_object
from tests.simulation.service_policies.common import by_hand, freeze, lift, plans_held, reason, rule
from tests.support.manifests import instance


def records(sim):
    return [each["spec"] for each in sim.cluster.list("RetainedInstance")]


def delete_by_hand(sim):
    by_hand(sim, instance("orders"))
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(5)


@pytest.mark.parametrize("word", ["retain", "protect"])
def test_the_weakest_policy_wins_over_the_instances_own(sim, word):
    given(sim, instance("orders", annotations={names.DELETION_POLICY: "delete"}), instance("b"))
    rule(sim, deletion={"policy": word})
    _, survival = survival_of(sim.instance("orders"), sim.runtime.cache.store, sim.settings, {})
    push(sim, remove=["orders"])
    assert sim.broker.operations() == [] and survival.reason == "KeptByPolicy"
    said = problems(sim) if word == "protect" else records(sim)[0]["reason"]
    assert f"ServicePolicy `rules` sets the deletion policy `{word}`" in said


def test_a_deadline_outlasts_its_policy(sim):
    given(sim, instance("orders"), instance("stays"))
    rule(sim, deletion={"grace": "1h"})
    push(sim, remove=["orders"])
    lift(sim)
    sim.run_for(3500)
    assert sim.broker.operations() == []
    sim.run_for(200)
    assert sim.broker.operations() == ["deprovision"]


def test_the_bin_is_not_emptied_before_the_shortest_period(sim):
    given(sim, instance("orders", annotations={names.DELETION_GRACE: "9h"}), instance("stays"))
    rule(sim, deletion={"grace": "1h"})
    push(sim, remove=["orders"])
    binned = sim.instance("orders")
    sim.cluster.edit(binned, annotations=early_request(binned, bin_mark(binned)))
    sim.run_for(3500)
    assert sim.broker.operations() == []
    sim.run_for(200)
    assert sim.broker.operations() == ["deprovision"]


@pytest.mark.parametrize(
    "spec", [{"deletion": {"grace": "2h"}}, {"windows": freeze("deprovision")}]
)
def test_kubectl_delete_leaves_a_record_with_a_deadline(sim, spec):
    rule(sim, **spec)
    delete_by_hand(sim)
    assert sim.instance("orders") is None
    assert records(sim)[0]["deleteAfter"].startswith("2030-01-01T02:00:0")
    lift(sim)
    sim.restart()
    sim.run_for(7100)
    assert plans_held(sim) == ["small"]
    sim.run_for(200)
    assert plans_held(sim) == records(sim) == []


def test_an_instance_that_comes_back_before_the_deadline_keeps_its_data(sim):
    rule(sim, deletion={"grace": "1h"})
    delete_by_hand(sim)
    push(sim, instance("orders"))
    sim.run_for(8000)
    assert sim.broker.operations() == ["provision"] and records(sim) == []


def test_what_git_manages_gets_no_deadline_from_kubectl(sim):
    given(sim, instance("orders"))
    rule(sim, deletion={"grace": "1s"})
    sim.cluster.edit(sim.stored_source, spec={"suspend": True})
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(600)
    assert sim.broker.operations() == [] and "deleteAfter" not in records(sim)[0]


def test_a_grace_period_that_cannot_be_read_keeps_everything(sim):
    given(sim, instance("sales"), instance("stays"))
    rule(sim, deletion={"grace": "a week"})
    push(sim, remove=["sales"])
    delete_by_hand(sim)
    assert len(plans_held(sim)) == 3 and reason(sim, "orders") == "InvalidPolicy"
    assert "is kept, since ServicePolicy `rules` cannot be understood" in problems(sim)


@pytest.mark.parametrize("is_served", [False, True])
def test_policies_that_cannot_be_listed_stop_destruction_only_if_any_can_exist(
    sim, monkeypatch, is_served
):
    listing, request = ModelApi.list, ModelApi.request

    async def refusing(api, kind):
        if kind is kinds.POLICY:
            raise PermanentError("The cluster refuses")
        return await listing(api, kind)

    async def discovery(api, method, path, *more, **options):
        if path == f"/apis/{kinds.OWN_API}":
            return {"resources": [{"name": kinds.POLICY.plural}] * is_served}
        return await request(api, method, path, *more, **options)

    monkeypatch.setattr(ModelApi, "list", refusing)
    monkeypatch.setattr(ModelApi, "request", discovery)
    given(sim, instance("sales"), instance("stays"))
    push(sim, remove=["sales"])
    delete_by_hand(sim)
    assert len(plans_held(sim)) == (3 if is_served else 1)
    assert ("may not list ServicePolicies" in problems(sim)) is is_served
    assert ("changes are not checked against" in problems(sim)) is is_served
    assert any("ServicePolicies" in each for each in sim.diff().unchecked) is is_served
    monkeypatch.undo()
    sim.run_for(30)
    assert len(plans_held(sim)) == 1


SHOP = {"matchLabels": {"stage": "production"}}


def rule_the_shop(sim, **spec):
    sim.cluster.edit(sim.cluster.get("Namespace", "shop"), labels=SHOP["matchLabels"])
    rule(sim, namespaceSelector=SHOP, **spec)


def deprovision(sim):
    """`brokersync deprovision`, for the only record."""
    [record] = sim.cluster.list("RetainedInstance")
    sim.cluster.edit(record, annotations={names.DEPROVISION: record["metadata"]["uid"]})


def retain_through_git(sim):
    given(sim, instance("orders", annotations={names.DELETION_POLICY: "retain"}))
    push(sim, instance("stays", "medium", namespace="other"), remove=["orders"])


def delete_the_shop(sim):
    """As the namespace controller does, which waits for the instance to go."""
    shop = sim.cluster.get("Namespace", "shop")
    ending = {"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["kubernetes"]}
    sim.cluster.replace(with_metadata(shop, **ending))
    sim.cluster.delete(sim.instance("orders"))
    sim.run_until(lambda: not sim.instance("orders"), within=60)
    sim.cluster.replace(with_metadata(sim.cluster.get("Namespace", "shop"), finalizers=[]))
    assert sim.cluster.get("Namespace", "shop") is None


def delete_the_namespace(sim):
    by_hand(sim, instance("orders"))
    delete_the_shop(sim)


@pytest.mark.parametrize("leave", [delete_by_hand, retain_through_git, delete_the_namespace])
def test_what_is_retained_is_not_destroyed_within_the_grace_period(sim, leave):
    rule_the_shop(sim, deletion={"grace": "1h"})
    leave(sim)
    deprovision(sim)
    sim.run_for(3400)
    assert "small" in plans_held(sim)
    assert sim.health(sim.cluster.list("RetainedInstance")[0]).reason == "WithinGracePeriod"
    sim.run_for(300)
    assert "small" not in plans_held(sim)


def retain_and_lose_the_namespace(sim):
    by_hand(sim, instance("orders", annotations={names.DELETION_POLICY: "retain"}))
    delete_the_shop(sim)


def label_only_after_retaining(sim):
    shop = sim.cluster.get("Namespace", "shop")
    sim.cluster.replace(with_metadata(shop, labels={}))
    retain_through_git(sim)
    sim.cluster.edit(sim.cluster.get("Namespace", "shop"), labels=SHOP["matchLabels"])
    sim.run_for(5)
    sim.cluster.delete(sim.cluster.get("Namespace", "shop"))


def make_the_namespace_anew(sim):
    retain_and_lose_the_namespace(sim)
    sim.cluster.create(plain_object(kinds.NAMESPACE, "shop"))
    sim.run_for(5)


@pytest.mark.parametrize(
    "leave", [retain_and_lose_the_namespace, label_only_after_retaining, make_the_namespace_anew]
)
@pytest.mark.parametrize(
    ("spec", "waits_as"),
    [
        ({"deletion": {"grace": "2h"}}, "WithinGracePeriod"),
        ({"deletion": {"policy": "protect"}}, "PolicyViolation"),
        ({"windows": freeze("deprovision")}, "OutsideWindow"),
    ],
)
def test_a_policy_binds_a_record_whose_namespace_is_gone(sim, leave, spec, waits_as):
    rule_the_shop(sim, **spec)
    rule(sim, "others", namespaceSelector={"matchLabels": {"stage": "x"}}, deletion={"grace": "9d"})
    leave(sim)
    deprovision(sim)
    sim.run_for(3600)
    health = sim.health(sim.cluster.list("RetainedInstance")[0])
    assert health.reason == waits_as and "`rules`" in health.message and "small" in plans_held(sim)
    lift(sim)
    assert "small" not in plans_held(sim)


def test_a_deadline_yields_to_a_later_policy_for_the_deleted_namespace(sim):
    rule_the_shop(sim, deletion={"grace": "1h"})
    delete_the_namespace(sim)
    rule(sim, "keep", namespaceSelector=SHOP, deletion={"policy": "retain"})
    sim.run_for(8000)
    assert plans_held(sim) == ["small"]


def test_a_move_is_no_way_out_for_a_record_whose_namespace_is_gone(sim):
    rule_the_shop(sim, deletion={"policy": "retain"})
    retain_through_git(sim)
    sim.cluster.delete(sim.cluster.get("Namespace", "shop"))
    push(sim, instance("sales", namespace="other", annotations={names.MOVED_FROM: "shop/orders"}))
    assert "ServicePolicy `rules` keeps its data more strictly in `shop`" in problems(sim)


def while_the_broker_works(sim):
    by_hand(sim, instance("orders", "slow"))


def after_a_failure_and_a_restart(sim):
    """As after a restore: nothing proves that the ID has never succeeded."""
    sim.broker.services[0]["instances_retrievable"] = False
    sim.broker.answer("provision", 500, after=True, times=100)
    sim.broker.answer("deprovision", 500, times=1)
    sim.cluster.create(instance("orders", namespace="shop"))
    sim.run_until(lambda: sim.broker.instances)
    sim.restart()
    sim.run_for(5)


@pytest.mark.parametrize("create", [while_the_broker_works, after_a_failure_and_a_restart])
def test_an_unconfirmed_provision_gets_its_grace_period_too(sim, create):
    rule(sim, deletion={"grace": "1h"})
    create(sim)
    assert sim.instance("orders")["status"]["provisionStatus"] != "Provisioned"
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(3500)
    assert sim.instance("orders") is None and "`rules` delays" in records(sim)[0]["reason"]
    assert len(plans_held(sim)) == 1 and "deprovision" not in sim.broker.operations()
    sim.run_for(600)
    assert plans_held(sim) == records(sim) == []


def test_a_provision_that_was_deleted_under_way_can_be_taken_back(sim):
    rule(sim, deletion={"grace": "1h"})
    while_the_broker_works(sim)
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(600)
    push(sim, instance("orders", "slow"))
    sim.run_for(8000)
    assert sim.broker.operations() == ["provision"] and records(sim) == []
    assert sim.health(sim.instance("orders")).ready


def test_a_deadline_never_vouches_for_an_id_that_a_user_gave(sim):
    rule(sim, deletion={"grace": "1h"})
    sim.broker.answer("provision", 500, after=True, times=100)
    by_hand(sim, instance("orders", externalID="a-strangers"))
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(8000)
    assert plans_held(sim) == ["small"] and "deleteAfter" not in records(sim)[0]


def test_an_instance_can_come_back_while_a_freeze_outlasts_its_deadline(sim):
    rule(sim, deletion={"grace": "1h"})
    delete_by_hand(sim)
    rule(sim, "freeze", windows=freeze("deprovision"))
    sim.run_for(4000)
    push(sim, instance("orders"))
    sim.run_for(4000)
    assert sim.broker.operations() == ["provision"] and records(sim) == []


def test_a_namespace_does_not_wait_for_the_window_of_a_removal(sim):
    given(sim, instance("orders"), instance("stays", namespace="other"))
    rule(sim, windows=freeze("deprovision"))
    push(sim, remove=["orders"])
    delete_the_shop(sim)
    assert sim.broker.operations() == [] and len(records(sim)) == 1


@pytest.mark.parametrize("deletion", [{"policy": "protect"}, {"policy": "retain"}, {"grace": "1h"}])
def test_a_move_is_no_way_out_of_a_deletion_rule(sim, deletion):
    given(sim, instance("orders"))
    rule_the_shop(sim, deletion=deletion)
    moved = instance("sales", namespace="other", annotations={names.MOVED_FROM: "shop/orders"})
    push(sim, moved, remove=["orders"])
    assert "ServicePolicy `rules` keeps its data more strictly in `shop`" in problems(sim)
    assert sim.instance("orders") and sim.instance("sales", "other") is None
    rule(sim, "everywhere", deletion=deletion)
    sim.run_for(120)
    assert sim.instance("sales", "other") and sim.broker.operations() == []


@pytest.mark.parametrize("is_reverted", [False, True])
def test_a_later_grace_period_binds_a_removal_that_waits_for_its_window(sim, is_reverted):
    given(sim, instance("orders"), instance("stays"))
    rule(sim, windows=freeze("deprovision"))
    push(sim, remove=["orders"])
    rule(sim, "careful", deletion={"grace": "3h"})
    sim.run_for(10_700)
    assert sim.broker.operations() == [] and reason(sim, "orders") == "WithinGracePeriod"
    if is_reverted:
        push(sim, instance("orders"))
    sim.run_for(200)
    assert sim.broker.operations() == ([] if is_reverted else ["deprovision"])


def test_what_a_policy_has_retained_does_not_go_with_that_policy(sim):
    rule(sim, deletion={"grace": "1h"})
    delete_by_hand(sim)
    rule(sim, "keep", deletion={"policy": "retain"})
    sim.run_for(8000)
    lift(sim, "keep")
    [record] = records(sim)
    assert "deleteAfter" not in record and "`keep` sets the deletion policy" in record["reason"]
    assert plans_held(sim) == ["small"]
