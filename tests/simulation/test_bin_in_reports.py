"""What waits in the recycle bin is no news about a later commit."""

from agent.core.source.commit_status import next_report
from agent.report.diff.html_page import html_page
from agent.report.diff.json_report import json_report
from agent.report.diff.markdown import markdown_report
from agent.report.diff.review import review_of
from agent.report.diff.terminal import text_report
from tests.simulation.guarding import configure, given, push
from tests.simulation.recycling import into_the_bin
from tests.support.manifests import binding, instance
from tests.support.reports import check_against_schema

BINNED = "Already in the recycle bin: shop/orders."


def forge_is_told(sim):
    report = next_report(sim.stored_source, "brokersync")
    return report.state, report.description


def test_a_commit_succeeds_while_only_the_bin_waits(sim):
    into_the_bin(sim, binding("orders"))
    state, description = forge_is_told(sim)
    assert (state, description[14:]) == ("success", ", with 1 instance in the recycle bin")
    assert sim.health(sim.stored_source).reason == "Syncing"
    status = sim.stored_source["status"]
    reworded = [each | {"message": "Other words"} for each in status["conditions"]]
    source = sim.stored_source | {"status": status | {"conditions": reworded}}
    assert next_report(source, "brokersync").state == "success"

    sim.repo.commit(instance("stock", "slow", namespace="other"))
    sim.run_until(lambda: "provision" in sim.broker.operations())
    assert forge_is_told(sim)[0] == "pending"
    sim.run_for(600)
    assert forge_is_told(sim)[0] == "success"


def test_an_unrelated_change_raises_no_alarm(sim):
    into_the_bin(sim, binding("orders"))
    sim.crash()
    sim.repo.commit(instance("stock", namespace="other"))
    review = review_of(sim.diff())
    assert review.headline == f"This provisions other/stock. {BINNED}"
    assert review.totals.startswith("1 change. Broker calls: 1 provision.")
    for text in (text_report(review), markdown_report(review, 60_000), html_page(review)):
        assert text.count("Already in the recycle bin") > 1
        assert not any(each in text for each in ("CAUTION", "DESTRUCTIVE", 'class="alarm"'))
    check_against_schema(report := json_report(review))
    assert report["destructive"]
    flags = [(each["destructive"], each["inRecycleBin"]) for each in report["changes"]]
    assert flags == [(True, True), (False, False)]


def test_a_new_removal_is_told_apart(sim):
    configure(sim, deletionGrace="1h")
    given(sim, instance("orders"), instance("stock"))
    push(sim, remove=["orders"])
    assert review_of(sim.diff()).exit_code == 1
    sim.crash()
    sim.repo.remove("stock")
    review = review_of(sim.diff())
    assert review.headline == f"This deprovisions shop/stock. {BINNED}"
    assert "CAUTION" in markdown_report(review, 60_000)
