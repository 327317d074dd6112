"""The faults that other tests rely on really happen."""

import base64
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

from tests.support.agent import Agent
from tests.support.broker_client import BrokerClient
from tests.support.manifests import binding, instance
from tests.support.waiting import eventually

APP = "orders/service_bindings/app"


@pytest.fixture
def client(broker):
    with BrokerClient(broker) as client:
        yield client


@pytest.mark.parametrize("after", [False, True])
def test_faults_strike_in_turn_before_or_after_the_broker_acts(broker, client, after):
    broker.answer("provision", 503, headers={"Retry-After": "7"}, after=after)
    broker.drop("provision", after=after)

    assert client.call("PUT", "orders", "small").headers["Retry-After"] == "7"
    with pytest.raises(httpx.RemoteProtocolError):
        client.call("PUT", "other", "small", {"size": 1})

    assert list(broker.instances) == (["orders", "other"] if after else [])
    client.call("PUT", "orders", "small")
    calls = broker.calls.of("provision")
    assert [call.status for call in calls] == [503, None, 200 if after else 201]
    assert (calls[1].instance_id, calls[1].body["parameters"]) == ("other", {"size": 1})


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("released", [False, True])
def test_a_gate_blocks_one_call_and_no_other(broker, client, after, released):
    gate = broker.gate("provision", after=after)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(client.call, "PUT", "orders", "small")
        gate.wait()
        assert client.fetch("orders").is_success == after
        assert not reply.done()
        (gate.release if released else gate.drop)()

    assert (reply.exception() is None) == released
    assert ("orders" in broker.instances) == (after or released)


def test_asynchronous_operations_can_be_held_and_failed(broker, client):
    broker.hold("provision")
    broker.fail("bind")
    client.call("PUT", "orders", "slow")
    assert {client.poll("orders") for _ in range(3)} == {"in progress"}
    broker.release()
    assert client.poll("orders") == "succeeded"

    assert client.call("PUT", APP, "slow").status_code == 202
    assert client.poll(APP) == "failed"
    assert client.call("DELETE", APP, "slow").status_code == 202
    assert [client.poll(APP) for _ in range(3)] == ["in progress", "succeeded", "gone"]


def test_a_broker_can_refuse_replays_and_keep_credentials_to_itself(broker, client):
    broker.refuses_replays = True
    for path in ("orders", APP):
        assert [client.call("PUT", path, "small").status_code for _ in range(2)] == [201, 409]
    assert client.fetch(APP).json() == {"parameters": {}}


def test_bodies_can_be_amended_oversized_and_endless(broker, client):
    broker.amend("catalog", {"extra": 1})
    broker.oversized("catalog", 1000)
    broker.endless("catalog", times=None)

    assert client.get("/catalog").json().keys() == {"services", "extra"}
    assert len(client.get("/catalog").json()["padding"]) == 1000
    with client.stream("GET", "/catalog") as reply:
        assert len(next(reply.iter_bytes(4 << 20))) == 4 << 20
    broker.clear_faults()
    assert client.get("/catalog").json() == {"services": broker.services}


def test_an_instance_of_a_withdrawn_plan_can_be_deprovisioned(broker, client):
    client.call("PUT", "orders", "small")
    broker.service()["plans"].remove(broker.plan("small"))
    assert "small" not in client.get("/catalog").text
    assert client.call("DELETE", "orders", "small").status_code == 200


def test_a_broker_can_ask_for_a_token_behind_a_private_authority(new_broker):
    broker = new_broker(bearer=True, tls=True)
    trust = ssl.create_default_context(cadata=base64.b64decode(broker.ca_bundle).decode())
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(broker.url, trust_env=False)
    with BrokerClient(broker, verify=trust) as client:
        broker.credentials["token"] = "another"
        assert client.get("/catalog").status_code == 401


def test_the_world_commits_declarations_that_the_cluster_accepts(world):
    world.repo.commit(instance("orders"), binding("orders"), instance("old"), author="a@b.example")
    assert world.repo.git("log", "-1", "--format=%ae") == "a@b.example"
    world.repo.remove("old")
    world.repo.move("orders", "db/orders.yaml")

    for file in world.repo.path.rglob("*.yaml"):
        world.cluster.create(yaml.safe_load(file.read_text()))

    assert world.cluster.names("ServiceInstance", world.namespace) == ["orders"]
    assert world.binding("orders")["spec"]["instanceRef"] == {"name": "orders"}
    assert world.cluster.names("ClusterServiceBroker") == ["main"]


def test_a_traceback_from_the_agent_fails_the_test(tmp_path):
    (tmp_path / "typer.py").write_text("raise RuntimeError('broken')")
    agent = Agent(tmp_path / "agent", kubeconfig="none", namespace="none", repo_url="none")
    with pytest.raises(AssertionError, match="broken"):
        agent.cli("--help", env={"PYTHONPATH": str(tmp_path)})
    with pytest.raises(AssertionError, match="traceback"):
        agent.close()


def test_a_wait_that_fails_shows_the_condition_and_its_last_result():
    with pytest.raises(AssertionError, match=r"(?s)lambda: \{\}.*KeyError\('status'\)"):
        eventually(lambda: {}["status"], timeout=0)
