"""What the agent asks of the API server and of a broker. Times are for the benchmarks."""

from collections import Counter

from tests.support.manifests import binding, instance
from tests.support.served import LISTEN, Served
from tests.support.waiting import eventually

PAIRS = 30
_NOT_THE_OBJECTS = ("gitsources", "gitsources/status", "events")


def pairs():
    return [build(f"db-{number}") for number in range(PAIRS) for build in (instance, binding)]


def wait_for_polls(served, count):
    def polls():
        return served.metric("source_syncs_total", result="success")

    before = eventually(polls)
    eventually(lambda: polls() >= before + count)


def test_a_pair_costs_seven_writes_at_most_two_events_and_two_calls(world):
    world.agent.sync()
    world.repo.commit(*pairs())
    audit = world.cluster.audit()
    world.agent.sync()

    writes = audit.writes(ignoring=("gitsources/status", "leases"))
    per_resource = Counter(each.resource for each in writes)
    events = per_resource.pop("events")
    assert per_resource == {
        "serviceinstances": PAIRS,
        "serviceinstances/status": 2 * PAIRS,
        "servicebindings": PAIRS,
        "servicebindings/status": 2 * PAIRS,
        "secrets": PAIRS,
    }
    assert events <= 2 * PAIRS
    assert Counter(world.broker.operations()) == {"provision": PAIRS, "bind": PAIRS}


def test_a_restart_and_idle_polls_write_nothing_and_a_commit_only_what_it_changes(world):
    world.repo.commit(*pairs())
    world.agent.sync()
    calls, since_start = len(world.broker.operations()), world.cluster.audit()

    served = Served(world.agent.start(*LISTEN))
    wait_for_polls(served, 1)
    eventually(lambda: served.metric("queue_depth") == 0)
    idle = world.cluster.audit()
    wait_for_polls(served, 3)
    assert idle.lists() == idle.writes(ignoring=("events",)) == []
    assert since_start.writes(ignoring=_NOT_THE_OBJECTS) == []

    world.wait_until_synced(world.repo.commit(instance("db-7", parameters={"size": 2})))
    assert [(w.resource, w.name) for w in since_start.writes(ignoring=_NOT_THE_OBJECTS)] == [
        ("serviceinstances", "db-7"),
        ("serviceinstances/status", "db-7"),
        ("serviceinstances/status", "db-7"),
    ]
    assert world.broker.operations()[calls:] == ["update"]
