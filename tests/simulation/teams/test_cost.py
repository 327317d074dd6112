"""`brokersync cost`, and its metrics."""

import csv

import pytest

from agent.core.catalog.stand_ins import add_brokers
from agent.core.policy.bills import all_charges, bills, grouping
from agent.loops.observers.metrics import cost_metrics
from agent.model.errors import PermanentError
from agent.report.bills import Statement, statement_csv, statement_json, statement_text
from tests.simulation.guarding import RETAIN, configure, given, push
from tests.simulation.service_policies.common import policy, price
from tests.simulation.teams.common import seen
from tests.support.manifests import instance


@pytest.fixture
def sim(sim):
    price(sim, small=10, medium={"eur": 7}, slow=None)
    configure(sim, deletionGrace="1h")
    push(sim, instance("unpriced", "slow", namespace="other"))
    sim.run_for(120)
    ours = (instance("orders", labels={"app": "web"}), instance("eu", "medium"))
    given(sim, *ours, instance("binned"), instance("kept", annotations=RETAIN))
    push(sim, remove=["binned", "kept"])
    sim.cluster.create(policy("wide", limits={"monthlyCost": {"usd": 99}, "instances": 9}))
    sim.cluster.create(policy("tight", limits={"monthlyCost": {"USD": 25}}))
    return sim


def statement(sim, by="namespace", team=False, **rights):
    cache, sight = seen(sim, team=team, **rights)
    if team:
        add_brokers(cache.store)
    return Statement(by, bills(all_charges(cache.store), grouping(by), cache.store), sight, None)


def test_standings_and_currencies_stay_apart_and_an_unknown_price_is_not_zero(sim):
    other, shop = statement_json(made := statement(sim))["groups"]
    assert shop["monthly"] == {
        "live": {"EUR": 7, "USD": 10},
        "bin": {"USD": 10},
        "retained": {"USD": 10},
        "total": {"EUR": 7, "USD": 30},
    }
    assert (shop["budget"], shop["overBudget"], shop["instanceLimit"]) == ({"USD": 25}, True, 9)
    assert (other["unpriced"], other["overBudget"]) == (["other/unpriced"], None)
    assert [" ".join(line.split()) for line in statement_text(made).splitlines()] == [
        "Monthly cost. Cluster model (https://model.test), GitSource agent/default",
        "",
        "NAMESPACE INSTANCES CURRENCY LIVE BIN RETAINED TOTAL BUDGET",
        "other 1 of 9 USD unknown 0.00 0.00 unknown 25.00",
        "shop 4 of 9 EUR 7.00 0.00 0.00 7.00 -",
        "shop USD 10.00 10.00 10.00 30.00 25.00 over budget",
        "(all) 5 EUR 7.00 0.00 0.00 at least 7.00 -",
        "(all) USD 10.00 10.00 10.00 at least 30.00 -",
        "",
        "No price is known for other/unpriced.",
    ]


def test_a_team_is_not_told_that_it_is_within_a_budget_that_unseen_records_exceed(sim):
    [shop] = statement_json(statement(sim, team=True))["groups"]
    assert (shop["monthly"]["retained"], shop["monthly"]["total"]["USD"]) == (None, 20)
    assert (shop["overBudget"], shop["exact"]) == (None, False)
    [row] = csv.DictReader(statement_csv(statement(sim, team=True, shared=())).splitlines())
    assert {row[name] for name in ("live", "retained", "total", "budget")} == {"unknown"}


@pytest.mark.parametrize(
    ("by", "counts"),
    [
        ("class", {"db": 5}),
        ("broker", {"main": 5}),
        ("label:app", {"": 4, "web": 1}),
        ("label=kubernetes.io/metadata.name", {"other": 1, "shop": 4}),
    ],
)
def test_other_groupings(sim, by, counts):
    made = statement(sim, by)
    assert {each.name: len(each.charges) for each in made.bills} == counts
    assert statement_text(made).splitlines()[2].endswith("TOTAL")


@pytest.mark.parametrize("by", ["", "label", "label:", "class:db", "team"])
def test_an_unknown_grouping_is_refused(by):
    with pytest.raises(PermanentError, match="label:KEY"):
        grouping(by)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "a;=1", 'a\n=1,"=2'])
def test_no_cell_is_a_formula(sim, text):
    sim.cluster.edit(sim.instance("orders"), labels={"x": text})
    sim.cluster.create(policy("odd", limits={"monthlyCost": {text: 1}}))
    for by in ("label:x", "namespace"):
        lines = statement_csv(statement(sim, by)).splitlines()
        for delimiter in ",;":
            cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
            assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_the_metrics_have_few_currencies_and_count_what_they_leave_out(sim):
    def samples():
        found = cost_metrics(seen(sim, team=False)[0].store)
        return {(s.name[11:], *s.labels.values()): s.value for m in found for s in m.samples}

    assert samples() == {
        ("monthly_cost", "shop", "live", "USD"): 10,
        ("monthly_cost", "shop", "live", "EUR"): 7,
        ("monthly_cost", "shop", "bin", "USD"): 10,
        ("monthly_cost", "shop", "retained", "USD"): 10,
        ("monthly_budget", "other", "USD"): 25,
        ("monthly_budget", "shop", "USD"): 25,
        ("unpriced_instances", "other"): 1,
        ("unpriced_instances", "shop"): 0,
    }
    price(sim, medium={f"x{number}": 1 for number in range(500)})
    sim.cluster.edit(sim.cluster.get("ClusterServiceBroker", "main"), spec={"relistRequests": 1})
    sim.run_for(60)
    assert len(samples()) < 15 and samples()["unpriced_instances", "shop"] == 1
