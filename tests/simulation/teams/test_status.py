"""One namespace's share of `status` and `history`, and the explanation of one object."""

import json
from datetime import UTC, datetime

import pytest

from agent.core.history.selection import within
from agent.loops.history import team_history_of
from agent.model import kinds
from agent.model.history import SourceHistory
from agent.model.ledger import Event
from agent.model.objects import Key
from agent.model.settings import Settings
from agent.report.explanation import explanation_lines, explanations
from agent.report.overview import overview_json
from tests.simulation.guarding import BROKEN, RETAIN, configure, given, push
from tests.simulation.model_api import plain_object
from tests.simulation.service_policies.common import by_hand, freeze, policy, rule
from tests.simulation.teams.common import seen
from tests.support.manifests import binding, instance


def share(sim):
    return overview_json(seen(sim, team=False)[0].store, "shop", "agent")


def explained(sim, name, kind=kinds.INSTANCE, team=False):
    cache, sight = seen(sim, team=team)
    overview, keys = overview_json(cache.store), [Key(kind.name, "shop", name)]
    found = explanations(overview, keys, cache.store, sight)
    return "\n".join(explanation_lines(found, sim.loop.now()))


def test_a_deletion_that_a_policy_delays_waits_for_its_deadline_and_no_decision(sim):
    rule(sim, deletion={"grace": "1h"})
    by_hand(sim, instance("orders"))
    sim.cluster.delete(sim.instance("orders"))
    sim.run_for(5)
    assert "its deadline at 2030-01-01T01:00:0" in explained(sim, "orders")


def test_a_shared_hold_and_its_message_show_only_this_namespace(sim):
    spec = {"repository": "https://git.test/hidden"}
    sim.cluster.create(plain_object(kinds.SOURCE, "hidden", "other", spec=spec))
    kept = instance("hidden-too", namespace="other", annotations=RETAIN)
    given(sim, instance("orders"), instance("hidden", namespace="other"), kept)
    push(sim, remove=["hidden-too"])
    push(sim, remove=["orders", "hidden", "main-broker"])
    [source] = (overview := share(sim))["sources"]
    assert [key["name"] for hold in source["holds"] for key in hold["leaving"]] == ["orders"]
    assert "hidden" not in json.dumps(overview)
    assert "brokersync approve" not in json.dumps(overview)


@pytest.mark.parametrize(
    "theirs",
    [
        instance("hidden", "no-such-plan", namespace="other"),
        {"hidden.yaml": BROKEN},
        instance("hidden", namespace="other", externalID="same"),
    ],
)
def test_a_shared_sources_problems_show_only_this_namespace(sim, theirs):
    given(sim, instance("orders"))
    push(sim, theirs, instance("typo", "smal"), instance("pinned", externalID="same"))
    [source] = (overview := share(sim))["sources"]
    assert "typo" in {each["name"] for each in source["problems"]}
    assert "hidden" not in json.dumps(overview)


def test_only_the_administrators_source_is_shown_for_an_error_alone(sim):
    push(sim, instance("typo", "smal"))
    spec = {"repository": "https://git.test/hidden"}
    theirs = sim.cluster.create(plain_object(kinds.SOURCE, "hidden", "other", spec=spec))
    sim.cluster.replace_status({**theirs, "status": sim.stored_source["status"]})
    assert [each["namespace"] for each in share(sim)["sources"]] == ["agent"]


def test_an_object_is_explained_with_what_it_waits_for_since_when_and_what_to_do(sim):
    given(sim, instance("orders"), instance("kept", annotations=RETAIN), instance("binned"))
    configure(sim, deletionGrace="1h")
    sim.broker.answer("bind", 400, {"description": "No logins today"})
    push(sim, remove=["kept", "binned"])
    push(sim, binding("orders"), instance("typo", "smal"))
    sim.run_for(120)

    failed = explained(sim, "orders", kinds.BINDING, team=True)
    for words in ("is failed", "No logins today", "(2m ago)", "retry servicebinding/shop/orders"):
        assert words in failed
    assert "unseen" in failed
    assert "Waits for:  nothing" in explained(sim, "orders")
    assert "revert the commit" in explained(sim, "binned")
    assert "Declare it again" in explained(sim, "kept")
    assert "did you mean `small`?" in explained(sim, "typo")
    assert explained(sim, "nothing") == ""

    push(sim, instance("orders-db"), remove=["orders", "orders-binding", "typo"])
    assert "the approval of a hold (probable-rename)" in explained(sim, "orders")


def test_the_bin_comes_before_any_other_trouble_of_an_instance(sim):
    configure(sim, deletionGrace="1h")
    given(sim, instance("orders"), instance("carts"))
    sim.broker.answer("update", 400, {"description": "Not today"})
    push(sim, instance("orders", "medium"))
    push(sim, remove=["orders"])
    text = explained(sim, "orders", team=True)
    assert "Not today" in text and "Then its data is destroyed" in text


def test_a_team_is_not_told_that_a_held_instance_waits_for_nothing(sim):
    given(sim, instance("orders"))
    push(sim, instance("orders-db"), remove=["orders"])
    text = explained(sim, "orders", team=True)
    assert "nothing that you can see" in text and "ask the administrator why it waits" in text


def test_a_change_outside_its_window_says_until_when_and_who_can_let_it_through(sim):
    window = {"effect": "allow", "schedule": "0 3 1 6 *", "duration": "1h"}
    sim.cluster.create(policy(windows=[window]))
    push(sim, instance("orders"))
    text = explained(sim, "orders", team=True)
    assert "-06-01T03:00:00Z" in text
    assert "brokersync override serviceinstance/shop/orders" in text


def test_history_keeps_to_the_namespace():
    def event(namespace, action, detail=""):
        key = Key(kinds.INSTANCE.name, namespace, "db")
        return Event(datetime.now(UTC), *key, action, "succeeded", detail=detail)

    ours = (event("shop", "move", "from other/db"), event("other", "provision"))
    histories = [SourceHistory("agent/a", "l", ours), SourceHistory("other/b", "l", ours[1:])]
    [history] = within(histories, "shop")
    assert [each.detail for each in history.events] == ["from another namespace"]


def test_a_teams_history_does_without_the_secret_of_its_ledger(sim):
    given(sim, instance("orders"))
    cache, _ = seen(sim)
    spec = {"repository": "/repository", "ledger": {"branch": "l", "secretRef": {"name": "git"}}}
    source = sim.stored_source | {"spec": spec}
    history = sim.loop.run_aside(
        team_history_of(source, cache.api, cache.store, Settings("agent"), str)
    )
    assert "forbidden" in history.unread
    assert [(each.name, each.outcome) for each in history.events] == [("orders", "ready")]


@pytest.mark.parametrize("is_by_hand", [False, True])
def test_a_removal_behind_its_bindings_is_not_said_to_wait_for_nothing(sim, is_by_hand):
    given(sim, instance("orders"), instance("stays"))
    (by_hand if is_by_hand else push)(sim, binding("orders"))
    rule(sim, windows=freeze("unbind"))
    push(sim, remove=["orders"] if is_by_hand else ["orders", "orders-binding"])
    text = explained(sim, "orders")
    assert "is kept until its bindings have gone (orders)" in text and "is destroyed" in text


def test_a_removal_that_waits_for_its_window_says_how_to_keep_the_data(sim):
    given(sim, instance("orders"), binding("orders"), instance("stays"))
    rule(sim, windows=freeze("deprovision"))
    sim.repo.commit(remove=["orders", "orders-binding"])
    [awaited] = [each.waits_for for each in sim.diff().changes if each.waits_for]
    assert "bindings to go" in awaited and "until 2030-01-01T02:00:00Z" in awaited
    sim.run_for(5)
    text = explained(sim, "orders")
    assert "Waits for:  a window" in text and "Then its data is destroyed" in text
    assert "To keep it, declare it in Git again" in text
