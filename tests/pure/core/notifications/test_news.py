import json
from datetime import UTC, datetime, timedelta

from agent.core.cluster.conditions import condition_fields
from agent.core.cluster.store import Store
from agent.core.ledger.positions import with_fault
from agent.core.notifications.news import (
    news_for,
    record_of,
    unconfirmed_attempt,
    with_attempt,
    with_record,
)
from agent.core.notifications.notices import Situation, situation_of
from agent.core.source.status import unreadable
from agent.model.ledger import Fault, FaultReason
from agent.model.notices import Notice, Topic

START = datetime(2027, 1, 1, tzinfo=UTC)


class Listener:
    def __init__(self):
        self.record, self.now, self.since = {}, START, {}

    def hears(self, *stalled, minutes=1, working=(), detail="", version=""):
        """How many have begun and how many have ended."""
        self.now += timedelta(minutes=minutes)
        self.since = {name: self.since.get(name, self.now) for name in stalled}
        situation = Situation()
        situation.undecided[Topic.STALLED] |= set(working)
        situation.notices[Topic.STALLED] += (
            Notice(name, detail, version=version, since=since) for name, since in self.since.items()
        )
        news, record = news_for(self.record, situation, self.now)
        self.record = json.loads(json.dumps(record))
        assert news_for(self.record, situation, self.now) == ([], self.record)
        self.begun = [each.subject for topic in news for each in topic.begun]
        return len(self.begun), sum(len(each.ended) + each.more_ended for each in news)


def crowd(count):
    return [f"ServiceInstance shop/db{number}" for number in range(count)]


def test_other_words_and_a_further_try_are_no_news_but_another_version_is():
    listener = Listener()
    assert listener.hears("a", detail="attempt 1") == (1, 0)
    assert listener.hears(working=["a"]) == (0, 0)
    assert listener.hears("a", detail="attempt 2") == (0, 0)
    assert listener.hears("a", version="failed") == (1, 0)


def test_what_flaps_is_told_three_times_and_once_more_when_it_has_calmed():
    listener = Listener()
    heard = [listener.hears(*stalled) for stalled in [["a"], []] * 100]
    assert [each for each in heard if any(each)] == [(1, 0), (0, 1), (1, 0)]
    assert listener.hears(minutes=30) == (0, 1)
    assert listener.record == {}


def test_a_trouble_long_after_the_last_is_no_relapse():
    listener = Listener()
    heard = [listener.hears(*stalled, minutes=60) for stalled in [["a"], []] * 2]
    assert heard == [(1, 0), (0, 1)] * 2


def test_ten_thousand_fit_a_small_record_and_one_more_is_still_named():
    listener, all_ = Listener(), crowd(10_000)
    assert listener.hears(*all_) == (10_000, 0)
    assert len(json.dumps(listener.record)) < 2000
    assert listener.hears(*all_[:-1], "late", minutes=15) == (1, 1)
    assert listener.begun == ["late"]
    assert listener.hears() == (0, 10_000)
    assert listener.hears(minutes=30) == (0, 0) and listener.record == {}


def test_a_crowd_that_flaps_does_not_flood():
    listener = Listener()
    heard = [listener.hears(*stalled) for stalled in [crowd(100), []] * 30]
    assert sum(map(any, heard)) <= 3 + 4


def test_a_crowd_that_is_tried_again_has_not_recovered():
    listener = Listener()
    listener.hears(*crowd(100))
    assert listener.hears(working=crowd(100), minutes=60) == (0, 0)


def test_a_fault_of_the_ledger_is_told_beside_one_of_the_repository():
    metadata = {"namespace": "agent", "name": "default", "generation": 1}
    source = {"kind": "GitSource", "metadata": metadata, "spec": {"ledger": {"branch": "ids"}}}
    source["status"] = condition_fields(source, unreadable("No such ref"), START)
    source = with_fault(source, Fault(FaultReason.UNAVAILABLE, "The push was refused"))
    notices = situation_of(source, Store(), START).notices[Topic.SOURCE]
    assert [(each.subject, each.detail) for each in notices] == [
        ("the sync", "No such ref"),
        ("the ledger", "The push was refused"),
    ]


def test_no_attempt_begins_once_another_agent_has_told_more():
    told, now = {"hold": {"named": {"hold 1": {}}}}, datetime(2030, 1, 1, tzinfo=UTC)
    source = with_record({}, "chat", told)
    assert with_attempt(source, "chat", {}, now) is source
    assert unconfirmed_attempt(record_of(with_attempt(source, "chat", told, now), "chat")) == now
