"""What the agent tells a team that has only the developer role."""

import json
from dataclasses import asdict

from agent.core.catalog.stand_ins import add_brokers
from agent.core.policy.bills import all_charges, bills, by_namespace
from agent.model import kinds
from agent.model.objects import Key
from agent.report.bills import Statement, statement_json
from agent.report.excerpts import overview_in_sight
from agent.report.explanation import explanation_lines, explanations
from agent.report.overview import key_in
from tests.simulation.guarding import BROKEN, RETAIN, configure, given, holds, push
from tests.simulation.service_policies.common import policy, price
from tests.simulation.teams.common import seen, told
from tests.support.manifests import instance


def explained(sim, name):
    view, sight = told(sim)
    keys = [Key(kinds.INSTANCE.name, "shop", name)]
    found = explanations(overview_in_sight(view, sight), keys, view, sight)
    return "\n".join(explanation_lines(found, sim.loop.now()))


def groups(view, sight):
    made = bills(all_charges(view), by_namespace, view)
    found = statement_json(Statement("namespace", made, sight, None))["groups"]
    return {each["name"]: each for each in found}


def test_a_hold_is_explained_with_its_own_age_and_whom_to_ask(sim):
    given(sim, instance("orders"))
    push(sim, instance("typo", "smal"))  # So that the source is not Ready for longer.
    sim.run_for(3600)
    push(sim, instance("orders-db"), remove=["orders"])
    sim.run_for(120)
    sim.restart()
    sim.run_for(5)
    [hold] = holds(sim)
    for name in ("orders", "orders-db"):
        text = explained(sim, name)
        assert "the approval of a hold (probable-rename)" in text and "(2m ago)" in text
        assert hold.id in text and "Only the administrator can approve it" in text
        assert "unseen" not in text
    assert "did you mean `small`?" in (text := explained(sim, "typo")) and "(1h2m ago)" in text


def test_a_removal_behind_another_teams_broken_file_is_not_said_to_need_nothing(sim):
    given(sim, instance("orders"), instance("carts"))
    assert "What to do: Nothing." in explained(sim, "orders")
    push(sim, {"hidden.yaml": BROKEN}, remove=["orders"])
    text = explained(sim, "orders")
    assert "(InvalidDeclarations)" in text and "wait for its source" in text


def test_a_teams_cost_is_the_administrators(sim):
    price(sim, small=10, medium={"eur": 7})
    configure(sim, deletionGrace="1h")
    kept = instance("kept", "medium", annotations=RETAIN)
    given(sim, instance("orders"), instance("binned"), kept, instance("db", namespace="other"))
    push(sim, remove=["binned", "kept"])
    sim.cluster.create(policy(limits={"monthlyCost": {"usd": 15}, "instances": 9}))
    view, sight = told(sim)
    add_brokers(view)
    cache, whole = seen(sim, team=False)
    assert groups(view, sight) == {"shop": (shop := groups(cache.store, whole)["shop"])}
    assert (shop["monthly"]["retained"], shop["overBudget"]) == ({"EUR": 7}, True)
    assert "Declare it again" in explained(sim, "kept")


def test_an_excerpt_holds_nothing_of_another_team(sim):
    price(sim, medium=777.25)
    theirs = {"plan": "medium", "namespace": "other"}
    kept = instance("hidden-too", annotations=RETAIN, **theirs)
    given(sim, instance("orders"), instance("hidden", **theirs), kept)
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "other"}}
    sim.cluster.create(policy("hidden", namespaceSelector=selector, limits={"instances": 7}))
    sim.cluster.create(policy("all", plans=["db/*", "hidden/*"], limits={"instances": 9}))
    push(sim, remove=["hidden-too"])
    push(sim, remove=["orders", "hidden", "main-broker"])
    push(sim, {"hidden.yaml": BROKEN}, instance("hidden-typo", "smal", namespace="other"))
    excerpt = told(sim)[1].excerpt
    [source], text = excerpt.sources, json.dumps(asdict(excerpt))
    assert [key["name"] for hold in source["holds"] for key in hold["leaving"]] == ["orders"]
    assert [word for word in ("hidden", '"other', "other/", "777.25") if word in text] == []
    assert sim.cluster.list(kinds.REQUEST.name) == []


def test_without_an_answer_the_report_says_so_and_no_request_is_left(sim):
    given(sim, instance("orders"))
    _, sight = told(sim, answers=False)
    assert {"any ClusterServicePlan", "any RetainedInstance"} < set(sight.unseen)
    assert sight.unseen[-1].endswith("it has not answered within 5s")
    assert sim.cluster.list(kinds.REQUEST.name) == []


def test_a_source_that_the_agent_has_told_of_is_explained(sim):
    given(sim, instance("orders"))
    push(sim, instance("typo", "smal"))
    view, sight = told(sim)
    overview = overview_in_sight(view, sight)
    [source] = overview["sources"]
    [found] = explanations(overview, [key_in(source)], view, sight)
    assert (found["state"], found["since"]) == ("stalled", source["since"])
