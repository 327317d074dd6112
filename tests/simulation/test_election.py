"""The Lease's timing, on the virtual clock."""

import asyncio
from contextlib import closing, suppress

import pytest

from agent.kube.lease import Lease, LeaseLostError
from agent.model import kinds
from tests.simulation.chaos import Chaos
from tests.simulation.clock import VirtualLoop
from tests.simulation.model_api import ModelApi, ModelCluster, plain_object


class Candidate:
    def __init__(self, cluster, seed):
        self.chaos = Chaos(seed, lambda _: None)
        self.lease = Lease(ModelApi(cluster, self.chaos, []), "agent")
        self.task = asyncio.create_task(self._stand())

    async def _stand(self):
        while True:
            await self.lease.acquire()
            with suppress(LeaseLostError):
                await self.lease.keep()
            await self.lease.release()


def election(story):
    """Gives the story a cluster, its leader and a standby."""

    async def main():
        cluster = ModelCluster(asyncio.get_running_loop())
        cluster.create(plain_object(kinds.NAMESPACE, "agent"))
        leader = Candidate(cluster, 1)
        await asyncio.sleep(1)
        standby = Candidate(cluster, 2)
        await asyncio.sleep(30)
        assert (leader.lease.is_held(), standby.lease.is_held()) == (True, False)
        await story(cluster, leader, standby)

    with closing(asyncio.Runner(loop_factory=VirtualLoop)) as runner:
        runner.run(main())


async def seconds_until(condition, *candidates):
    """Meanwhile there are never two leaders."""
    for tenths in range(3000):
        assert sum(each.lease.is_held() for each in candidates) <= 1
        if condition():
            return tenths / 10
        await asyncio.sleep(0.1)
    return None


@pytest.mark.parametrize("delay", [0, 0.7, 1.4])
def test_a_standby_leads_within_16_seconds_of_the_leaders_death(delay):
    async def story(_, leader, standby):
        await asyncio.sleep(delay)
        leader.task.cancel()
        assert 12 < await seconds_until(standby.lease.is_held, leader, standby) < 16.2

    election(story)


def test_a_lease_that_is_released_is_taken_within_a_second():
    async def story(_, leader, standby):
        leader.task.cancel()
        await leader.lease.release()
        assert await seconds_until(standby.lease.is_held, leader, standby) < 1

    election(story)


def test_a_leader_that_is_cut_off_stops_first_and_turns_unready():
    async def story(_, leader, standby):
        leader.chaos.rates["API refuses"] = 1
        assert await seconds_until(lambda: not leader.lease.is_held(), leader, standby) <= 10
        assert await seconds_until(standby.lease.is_held, leader, standby) > 4
        await asyncio.sleep(2)
        assert (leader.lease.is_in_sight(), standby.lease.is_in_sight()) == (False, True)

    election(story)


def test_deleting_the_lease_makes_no_second_leader():
    async def story(cluster, leader, standby):
        cluster.lose(cluster.get("Lease", "brokersync", "agent"))
        assert await seconds_until(standby.lease.is_held, leader, standby) is None

    election(story)


def test_a_troubled_api_server_makes_no_second_leader():
    async def story(_, leader, standby):
        for each in (leader, standby):
            each.chaos.rates = {"API refuses": 0.4, "API reply lost": 0.3, "API is slow": 0.3}
        assert await seconds_until(lambda: False, leader, standby) is None
        leader.chaos.rates = standby.chaos.rates = {}
        await asyncio.sleep(30)
        assert leader.lease.is_held() != standby.lease.is_held()

    election(story)
