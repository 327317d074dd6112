"""The real notification loop beside the others, with receivers that record, fail or hang."""

import asyncio
from contextlib import closing
from datetime import timedelta

import pytest

from agent.loops.observers.notifications import Notifications
from agent.model.errors import TransientError
from agent.model.notices import Tone
from tests.simulation.guarding import approve, configure, given, holds, many, push
from tests.simulation.recycling import HOUR
from tests.simulation.world import SOURCE, Simulation
from tests.support.manifests import binding, instance

CHAT, MAIL = "json://chat.test/s3cret", "json://mail.test/s3cret"


class Notifying(Simulation):
    def __init__(self):
        super().__init__(notifications={"secretRef": {"name": "notify"}})
        self.inboxes, self.failing, self.hanging = {CHAT: [], MAIL: []}, set(), set()
        self.unconfirming = set()
        self.set_urls(CHAT)

    def set_urls(self, *urls):
        self.put_secret("notify", {"urls": "\n".join(urls)}, SOURCE.namespace)

    def heard(self, url=CHAT, after=120):
        """The messages since the last call."""
        self.run_for(after)
        messages, self.inboxes[url] = self.inboxes[url], []
        print(*(f"{each.title}\n{each.body}" for each in messages), sep="\n=====\n")
        return messages

    def titles(self, *args, **options):
        return [each.title.removeprefix("agent/default: ") for each in self.heard(*args, **options)]

    def seconds_to_flush(self, limit):
        began = self.loop.time()
        self._direct(self.notifications.flush(limit))
        return self.loop.time() - began

    @property
    def problems(self):
        return self.stored_source["status"].get("notifications", {}).get("problems", [])

    async def _send(self, url, message, hosts):
        if url in self.hanging:
            await asyncio.Future()
        if url in self.failing:
            raise TransientError("it answers HTTP 500")
        self.inboxes[url].append(message)
        if url in self.unconfirming:
            await asyncio.Future()

    async def _run_agent(self):
        async def notify():
            while not self.runtime:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            self.notifications = Notifications(self.runtime, self.served, self._send)
            await self.notifications.run()

        await asyncio.gather(super()._run_agent(), notify())


@pytest.fixture
def sim():
    with closing(Notifying()) as simulation:
        given(simulation, instance("users"))
        assert simulation.heard() == []
        yield simulation


def stall(sim, *declarations):
    sim.broker.answer("provision", 400, {"description": "No room, @channel"}, times=1000)
    push(sim, *declarations)


def test_a_stalled_object_is_told_once_across_restarts_and_so_is_its_recovery(sim):
    stall(sim, instance("orders"))
    [message] = sim.heard()
    assert message.title == "agent/default: ServiceInstance shop/orders is stalled"
    assert "No room" in message.body and "@channel" not in message.body
    assert f"Commit {sim.repo.resolve('main')[:7]} by " in message.body
    assert "brokersync retry shop/orders" in message.body and "cluster-id" in message.body

    sim.restart()
    assert sim.heard(after=HOUR) == []
    sim.crash()
    sim.broker.clear_faults()
    sim.repo.commit(instance("orders", "medium"))
    sim.restart()
    [message] = sim.heard()
    assert message.tone is Tone.SUCCESS
    assert "No longer stalled: ServiceInstance shop/orders." in message.body
    assert sim.heard(after=HOUR) == [] and "notifications" not in sim.stored_source["status"]


def test_a_big_commit_is_one_summary_and_so_is_its_recovery(sim):
    stall(sim, *many(30))
    assert sim.titles() == ["30 stalled"]
    sim.broker.clear_faults()
    push(sim, *(instance(f"db{number}", "medium") for number in range(30)))
    assert sim.titles(after=HOUR) == ["30 no longer stalled"]


def test_a_hold_names_its_author_and_its_command(sim):
    given(sim, *many(6))
    push(sim, remove=[f"db{number}" for number in range(6)])
    [hold], [message] = holds(sim), sim.heard()
    assert message.title.endswith(f"hold {hold.id} waits for approval")
    assert f"brokersync approve {hold.id}" in message.body
    assert f"Commit {sim.repo.resolve('main')[:7]} by " in message.body
    approve(sim)
    assert sim.titles() == ["1 no longer waiting"]


def test_a_message_that_a_crash_left_unrecorded_comes_again_and_says_so(sim):
    given(sim, *many(6))
    sim.unconfirming.add(CHAT)
    push(sim, remove=[f"db{number}" for number in range(6)])
    [first] = sim.heard()
    sim.unconfirming.clear()
    sim.restart()
    [second] = sim.heard()
    assert second.title == first.title
    assert "may repeat" in second.body and "may repeat" not in first.body
    approve(sim)
    [recovery] = sim.heard()
    assert "may repeat" not in recovery.body


def test_an_agent_that_cannot_record_a_message_leaves_it_to_the_next(sim):
    async def refuse(_):
        raise TransientError("The cluster cannot answer now")

    sim.repo.commit(instance("orders", "no-such-plan"))
    sim.run_until(lambda: sim.stored_source["status"]["problems"])
    sim.runtime.cache.write_status = refuse
    assert sim.heard() == []
    sim.restart()
    [message] = sim.heard()
    assert "may repeat" not in message.body


def test_an_instance_that_moves_out_of_the_bin_is_not_called_deleted(sim):
    configure(sim, deletionGrace="25h")
    given(sim, instance("orders"))
    push(sim, remove=["orders"])
    sim.heard()
    push(sim, instance("sales", annotations={"brokersync.dev/moved-from": "orders"}))
    [message] = sim.heard()
    assert "ServiceInstance shop/orders (kept)" in message.body


def test_the_bin_is_told_on_entry_a_day_before_the_end_and_at_the_end(sim):
    configure(sim, deletionGrace="25h")
    given(sim, instance("orders"), binding("orders"))
    push(sim, remove=["orders", "orders-binding"])
    [message] = sim.heard()
    assert f"git revert {sim.repo.resolve('main')[:7]}" in message.body
    assert "also removes what that commit added" in message.body
    assert sim.titles(after=HOUR - 300) == []
    assert sim.titles(after=400) == ["ServiceInstance shop/orders is destroyed within a day"]
    [message] = sim.heard(after=24 * HOUR)
    assert "Out of the recycle bin: ServiceInstance shop/orders (deleted)." in message.body


def test_a_removal_without_a_grace_period_is_no_news(sim):
    given(sim, instance("orders"))
    push(sim, remove=["orders"])
    assert sim.heard() == [] and sim.broker.operations() == ["deprovision"]


def test_a_broken_file_is_told_once_whatever_commits_follow(sim):
    push(sim, instance("orders", "no-such-plan"))
    [message] = sim.heard()
    assert message.title.endswith(".yaml is broken") and "no-such-plan" in message.body
    assert f"Commit {sim.repo.resolve('main')[:7]} by dev@example.com" in message.body
    push(sim, instance("carts"))
    assert sim.heard() == []
    push(sim, instance("orders"))
    assert sim.titles() == ["1 no longer broken"]


def test_a_finding_of_regular_verification_is_told(sim):
    sim.configure(verify_interval=timedelta(minutes=10))
    sim.restart()
    sim.broker.instances.clear()
    assert sim.titles(after=HOUR) == ["ServiceInstance shop/users fails verification"]


def test_a_failing_receiver_catches_up_and_the_other_hears_nothing_twice(sim):
    sim.set_urls(CHAT, MAIL)
    sim.failing.add(MAIL)
    stall(sim, instance("orders"))
    assert len(sim.heard()) == 1
    assert sim.problems == ["Cannot notify line 2 of Secret agent/notify: it answers HTTP 500."]
    sim.restart()
    sim.failing.clear()
    assert len(sim.heard(MAIL)) == 1 and sim.heard() == [] and sim.problems == []
    assert "s3cret" not in str(sim.stored_source) + sim.last_steps(1000)


def test_receivers_that_hang_delay_no_other(sim):
    sim.hanging = {f"json://hangs.test/{number}" for number in range(9)}
    sim.set_urls(*sim.hanging, CHAT)
    stall(sim, instance("orders"))
    assert len(sim.heard(after=15)) == 1
    push(sim, instance("carts"))
    assert len(sim.heard(after=15)) == 1


def test_a_flush_sends_at_once_and_waits_for_a_receiver_that_hangs_only_so_long(sim):
    sim.hanging.add(MAIL)
    sim.set_urls(MAIL, CHAT)
    sim.repo.commit(instance("orders", "no-such-plan"))
    sim.run_for(1)
    assert sim.inboxes[CHAT] == []
    assert sim.seconds_to_flush(3) == pytest.approx(3) and len(sim.inboxes[CHAT]) == 1
    sim.run_for(1)
    assert sim.seconds_to_flush(3) < 0.1


def test_a_new_url_gets_one_summary_of_what_is_already_wrong(sim):
    stall(sim, instance("orders"), instance("carts"), instance("odd", "no-such-plan"))
    sim.heard()
    sim.set_urls("# The team", MAIL, CHAT, MAIL)
    assert sim.titles(MAIL, after=10) == ["1 broken, 2 stalled"] and sim.heard() == []


def test_a_secret_without_urls_says_so_until_notifications_are_turned_off(sim):
    sim.set_urls()
    sim.run_for(10)
    assert "under the key `urls` of Secret agent/notify" in sim.problems[0]
    sim.cluster.replace({**sim.stored_source, "spec": {"repository": "/repository"}})
    sim.run_for(10)
    assert "notifications" not in sim.stored_source["status"]
