"""Real processes and a real Lease. tests/simulation/test_election.py has the timing."""

import signal

import pytest

from tests.support.agent import QUICK
from tests.support.manifests import binding, instance
from tests.support.served import LISTEN, Served, github_push
from tests.support.waiting import eventually


@pytest.fixture
def replicas(world):
    """The leader and a standby. They fetch only when they start to lead, or are asked to."""
    world.cluster.put_secret("hooks", {"token": "s3cret"}, world.agent.namespace)
    flags = (*QUICK, *LISTEN, "--interval", "1h", "--webhook-secret", "hooks")
    leader = Served(world.agent.start(*flags, leader_elect=True))
    world.wait_until_synced(world.repo.head)
    standby = Served(world.agent.start(*flags, leader_elect=True))
    eventually(lambda: standby.logged("waiting for the Lease"))
    return leader, standby


def push_through(replica, world, *changes):
    commit = world.repo.commit(*changes)
    assert replica.post(*github_push(world.repo.url, "s3cret")).status_code == 202
    return commit


def test_a_standby_passes_webhooks_on_and_finishes_what_a_killed_leader_began(world, replicas):
    leader, standby = replicas
    assert [each.get("/readyz").status_code for each in replicas] == [200, 200]
    assert [each.metric("leader") for each in replicas] == [1, 0]
    gate = world.broker.gate("provision", after=True)
    commit = push_through(standby, world, instance("orders"), binding("orders"))
    gate.wait()
    assert standby.logged("broker call") == []

    leader.process.kill()
    world.wait_until_synced(commit)
    assert (len(world.broker.instances), len(world.broker.bindings)) == (1, 1)
    assert standby.metric("leader") == 1


def test_a_frozen_leader_wakes_as_a_standby_and_takes_over_again_on_sigterm(world, replicas):
    leader, standby = replicas
    world.broker.hold("provision")
    gate = world.broker.gate("poll", after=True)
    push_through(leader, world, instance("orders", "slow"), binding("orders"))
    gate.wait()
    leader.process.signal(signal.SIGSTOP)
    gate.release()
    eventually(lambda: standby.logged("running"))
    world.broker.release()
    world.wait_until_ready("ServiceBinding", "orders")
    calls = len(world.broker.calls)

    leader.process.signal(signal.SIGCONT)  # It reads "in progress", and would poll again.
    eventually(lambda: leader.logged("waiting for the Lease"))
    assert len(world.broker.calls) == calls
    assert (leader.metric("leader"), leader.get("/healthz").status_code) == (0, 200)

    def lease():
        return world.cluster.get("Lease", "brokersync", world.agent.namespace)["spec"]

    successor = lease()["holderIdentity"]
    assert standby.process.terminate() == 0
    assert lease().get("holderIdentity") != successor  # Released, and not left to expire.
    world.wait_until_synced(push_through(leader, world, instance("carts")))
    assert world.broker.operations() == ["provision", "bind", "provision"]
