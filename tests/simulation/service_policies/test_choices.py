"""Allowed plans and parameters."""

from agent.model import kinds, names
from tests.simulation.guarding import given, problems, push
from tests.simulation.model_api import plain_object
from tests.simulation.service_policies.common import by_hand, lift, plans_held, reason, rule
from tests.support.manifests import binding, instance

BACKUPS = {"schema": {"required": ["backups"]}, "message": "Production needs backups."}
PRODUCTION = {"stage": "production"}
SMALL_DISK = {"schema": {"properties": {"size": {"maximum": 10}}}}


def test_a_forbidden_plan_is_an_error_with_its_file_and_the_rest_syncs(sim):
    rule(sim, plans=["db/small"])
    sim.repo.commit(instance("big", "medium"), instance("fine"))
    sim.run_for(5)
    [error] = sim.diff().errors
    assert (error.file, error.field) == ("big.yaml", "spec.clusterServicePlanExternalName")
    assert error.message == "ServicePolicy `rules` does not allow the plan `db/medium`"
    assert error.message in problems(sim) and plans_held(sim) == ["small"]
    lift(sim)
    assert plans_held(sim) == ["medium", "small"]


def test_kubectl_is_bound_by_every_policy_and_cannot_opt_out(sim):
    rule(sim, plans=["db/*"])
    rule(sim, "safe", parameters=[BACKUPS])
    by_hand(sim, instance("orders", annotations={names.VALIDATE: "false"}))
    assert reason(sim, "orders") == "PolicyViolation" and plans_held(sim) == []
    assert "`safe`: Production needs backups" in sim.health(sim.instance("orders")).message


def test_a_secret_parameter_is_judged_and_not_shown(sim):
    rule(sim, parameters=[SMALL_DISK])
    sim.put_secret("more", {"json": '{"size": 4711}'})
    source = [{"secretKeyRef": {"name": "more", "key": "json"}}]
    push(sim, instance("orders", parametersFrom=source))
    assert reason(sim, "orders") == "PolicyViolation" and plans_held(sim) == []
    assert "4711" not in str(sim.instance("orders")["status"])


def test_what_already_runs_may_be_edited_but_not_made_worse(sim):
    given(sim, instance("orders", parameters={"size": 20}))
    rule(sim, plans=[], parameters=[BACKUPS, SMALL_DISK])
    push(sim, instance("orders", parameters={"size": 20, "tier": 2}))
    assert sim.broker.operations() == ["update"] and sim.health(sim.instance("orders")).ready
    [warning] = (each for each in sim.diff().problems if "does not allow" in each.message)
    assert (warning.severity, warning.file) == ("warning", "orders.yaml")
    push(sim, instance("orders", parameters={"size": 30, "tier": 2}))
    assert sim.broker.operations() == ["update"] and "at most 10" in problems(sim)


def test_a_refused_edit_stops_no_rotation_in_the_same_commit(sim):
    given(sim, instance("orders"), binding("orders"))
    rule(sim, plans=["db/small"])
    push(sim, instance("orders", "medium"), binding("orders", annotations={names.ROTATE: "1"}))
    assert sim.broker.operations() == ["bind"] and "does not allow" in problems(sim)


def test_a_namespace_is_bound_for_as_long_as_its_labels_say(sim):
    rule(sim, plans=[], namespaceSelector={"matchLabels": {"stage": "production"}})
    shop = sim.cluster.get("Namespace", "shop")
    sim.cluster.edit(shop, labels={"stage": "production"})
    by_hand(sim, instance("orders"), instance("free", namespace="other"))
    assert reason(sim, "orders") == "PolicyViolation" and plans_held(sim) == ["small"]
    sim.cluster.edit(shop, labels={"stage": "test"})
    sim.run_for(5)
    assert plans_held(sim) == ["small", "small"]


def test_a_move_from_another_namespace_is_judged_as_new(sim):
    given(sim, instance("orders", "medium", namespace="other"))
    only_shop = {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}
    rule(sim, plans=["db/small"], namespaceSelector=only_shop)
    moved = instance("sales", "medium", annotations={names.MOVED_FROM: "other/orders"})
    push(sim, moved, remove=["orders"])
    assert "does not allow" in problems(sim) and sim.instance("orders", "other")
    assert sim.instance("sales") is None


def test_a_move_by_its_id_is_judged_as_new_too(sim):
    given(sim, instance("orders", "medium", namespace="other"))
    only_shop = {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}
    rule(sim, plans=["db/small"], namespaceSelector=only_shop)
    id_ = sim.instance("orders", "other")["spec"]["externalID"]
    push(sim, instance("sales", "medium", externalID=id_), remove=["orders"])
    assert "does not allow" in problems(sim) and sim.instance("orders", "other")
    assert sim.instance("sales") is None and sim.broker.operations() == []


def test_a_schema_that_cannot_be_used_stops_only_its_plans(sim):
    rule(sim, parameters=[{"plans": ["db/medium"], "schema": {"required": "backups"}}])
    by_hand(sim, instance("big", "medium"), instance("fine"))
    assert reason(sim, "big") == "InvalidPolicy" and plans_held(sim) == ["small"]
    assert "spec.parameters[0].schema" in sim.health(sim.instance("big")).message


def test_the_administrator_is_told_once_of_each_flaw_in_a_policy_made_with_kubectl(sim):
    given(sim, instance("orders"), instance("sales"))
    rule(sim, parameters=[{"schema": {"type": "objct"}}], deletion={"grace": "a week"})
    grace, schema = (each.message for each in sim.diff().problems)
    assert grace.startswith("ServicePolicy `rules` cannot be understood at spec.deletion.grace")
    assert "spec.parameters[0].schema" in schema and problems(sim) == f"{grace} {schema}"
    lift(sim)
    assert problems(sim) == ""


def test_an_instance_does_not_outrun_the_labels_of_its_new_namespace(sim):
    rule(sim, plans=[], namespaceSelector={"matchLabels": PRODUCTION})
    sim.chaos.watch_lag = lambda: 3
    sim.cluster.edit(sim.cluster.create(plain_object(kinds.NAMESPACE, "new")), labels=PRODUCTION)
    sim.run_for(0.001)
    del sim.chaos.watch_lag
    by_hand(sim, instance("orders", namespace="new"))
    assert reason(sim, "orders", "new") == "PolicyViolation" and plans_held(sim) == []
