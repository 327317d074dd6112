"""An API server that restarts, throttles or lets watches expire costs time, and nothing else."""

from collections import Counter
from contextlib import closing

import pytest

from tests.support.agent import QUICK
from tests.support.api_proxy import ApiProxy
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually


@pytest.fixture
def proxy(cluster, tmp_path):
    with closing(ApiProxy(cluster, tmp_path / "kubeconfig")) as proxy:
        yield proxy


def test_credentials_that_arrive_while_the_api_server_is_down_are_kept(private_cluster, world):
    world.broker.refuses_replays = True  # They are given out only once.
    gate = world.broker.gate("bind", after=True)
    world.repo.commit(instance("orders"), binding("orders"))
    agent = world.agent.start(*QUICK)
    gate.wait()
    with private_cluster.plane.api_server_down():
        gate.release()
        eventually(lambda: any(map(is_about_the_outage, agent.logs.splitlines())))
    private_cluster.install_crds()  # Waits until they are served again.

    world.wait_until_ready("ServiceBinding", "orders")
    [held] = world.broker.bindings.values()
    assert private_cluster.secret("orders")["password"] == held.credentials["password"]
    private_cluster.create(instance("later"))
    world.wait_until_ready("ServiceInstance", "later")
    assert world.broker.operations() == ["provision", "bind", "provision"]


def is_about_the_outage(line):
    return "ServiceBinding" in line and "Cannot reach the cluster" in line


def test_throttled_writes_repeat_no_call_to_the_broker(world, proxy):
    tries = Counter()

    def six_times_in_seven(method, path):  # More often in a row than one request is repeated.
        tries[method, path] += 1
        return method != "GET" and "/service" in path and tries[method, path] % 7 != 0

    proxy.throttles = six_times_in_seven
    world.repo.commit(instance("orders"), binding("orders"))
    agent = world.agent.start(*QUICK, "--kubeconfig", proxy.kubeconfig)
    world.wait_until_ready("ServiceBinding", "orders")
    assert world.broker.operations() == ["provision", "bind"]
    assert "The cluster cannot answer now" in agent.logs


def test_what_an_expired_watch_missed_is_caught_up_with(world, proxy):
    cluster, broker = world.cluster, world.broker
    world.agent.start(*QUICK, "--kubeconfig", proxy.kubeconfig)
    for name in ("edited", "deleted", "reborn"):
        cluster.create(instance(name))
        world.wait_until_ready("ServiceInstance", name)
    broker.calls.clear()

    with proxy.expiring_watches():
        cluster.create(instance("new"))
        cluster.patch("ServiceInstance", "edited", {"spec": {"parameters": {"size": 2}}})
        cluster.delete("ServiceInstance", "deleted")
        cluster.patch("ServiceInstance", "reborn", {"metadata": {"finalizers": None}})
        cluster.delete("ServiceInstance", "reborn")
        cluster.create(instance("reborn"))

    world.wait_until_gone("ServiceInstance", "deleted")
    for name in ("new", "edited", "reborn"):
        world.wait_until_ready("ServiceInstance", name)
    assert sorted(broker.operations()) == ["deprovision", "provision", "provision", "update"]
