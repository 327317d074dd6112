"""The example broker, seen through its protocol and through Valkey."""

from pathlib import Path

import pytest
import valkey

from tests.support.broker_client import BrokerClient

QUICKSTART = Path(__file__).parents[2] / "examples" / "quickstart"
MEGABYTE = 1 << 20
APP = "orders/service_bindings/app"


@pytest.fixture
def client(valkey_broker):
    with BrokerClient(valkey_broker) as client:
        yield client


def log_in(client, path=APP, plan="small", parameters=None):
    return valkey.from_url(client.call("PUT", path, plan, parameters).json()["credentials"]["uri"])


def test_data_survives_a_plan_change_and_ends_with_the_instance(client, valkey_broker):
    assert client.call("PUT", "orders", "small", {"evictionPolicy": "allkeys-lru"}).is_success
    with log_in(client) as app:
        app.set("order", "42")
        assert app.info()["maxmemory"] == 32 * MEGABYTE

        assert client.call("PATCH", "orders", "large").status_code == 202
        assert [client.poll("orders"), client.poll("orders")] == ["in progress", "succeeded"]
        assert app.info()["maxmemory"] == 256 * MEGABYTE
        assert app.info()["maxmemory_policy"] == "allkeys-lru"
        assert app.get("order") == b"42"

        assert client.call("DELETE", "orders", "large").status_code == 202
        assert [client.poll("orders") for _ in range(3)] == ["in progress", "succeeded", "gone"]
        with pytest.raises(valkey.ConnectionError):
            app.ping()
    assert valkey_broker.instances == valkey_broker.bindings == {}
    assert valkey_broker.calls.operations() == ["provision", "bind", "update", "deprovision"]


def test_a_binding_is_a_login_with_its_own_rights(client):
    client.call("PUT", "orders", "small")
    report = "orders/service_bindings/report"
    with log_in(client) as app, log_in(client, report, parameters={"readOnly": True}) as reader:
        app.set("order", "42")
        assert reader.get("order") == b"42"
        with pytest.raises(valkey.exceptions.NoPermissionError):
            reader.set("order", "0")
        with pytest.raises(valkey.exceptions.NoPermissionError):
            app.config_set("maxmemory", "1gb")

        assert client.call("DELETE", report, "small").status_code == 200
        reader.connection_pool.disconnect()
        with pytest.raises(valkey.AuthenticationError):
            reader.ping()
        assert app.ping()


def test_a_replay_changes_nothing_and_a_different_request_conflicts(client, valkey_broker):
    for path, other in [("orders", {"idleTimeoutSeconds": 5}), (APP, {"readOnly": True})]:
        first, replay = client.call("PUT", path, "small"), client.call("PUT", path, "small")
        assert (first.status_code, replay.status_code) == (201, 200)
        assert first.json() == replay.json()
        assert client.call("PUT", path, "small", other).status_code == 409
    assert client.fetch(APP).json()["credentials"] == first.json()["credentials"]
    assert len(valkey_broker.valkey.servers) == 1

    for path in (APP, "orders"):
        assert [client.call("DELETE", path, "small").status_code for _ in range(2)] == [200, 410]
        assert client.fetch(path).status_code == 404


def test_an_operation_in_progress_admits_only_its_replay_or_a_deletion(client, valkey_broker):
    refused = client.call("PUT", "orders", "large", accepts_incomplete=False)
    assert refused.json()["error"] == "AsyncRequired"
    assert valkey_broker.instances == {}

    first, replay = client.call("PUT", "orders", "large"), client.call("PUT", "orders", "large")
    assert (replay.status_code, replay.json()) == (202, first.json())
    assert client.call("PATCH", "orders", "small").json()["error"] == "ConcurrencyError"
    assert client.call("PUT", APP, "large").json()["error"] == "ConcurrencyError"

    assert client.call("DELETE", "orders", "large").status_code == 202
    assert [client.poll("orders") for _ in range(3)] == ["in progress", "succeeded", "gone"]
    assert valkey_broker.valkey.servers == {}


def test_wrong_parameters_and_passwords_are_refused(client, valkey_broker):
    refused = client.call("PUT", "orders", "small", {"evictionPolicy": "sometimes"})
    assert refused.status_code == 400
    assert "evictionPolicy" in refused.json()["description"]
    assert client.get("/catalog", auth=("brokersync", "wrong")).status_code == 401
    assert valkey_broker.instances == {}


def test_the_quickstart_suits_the_cluster_and_the_broker(cluster, client):
    cluster.ensure_namespace("shop")
    cluster.kubectl("apply", "--validate=strict", "--filename", QUICKSTART)

    spec = cluster.get("ServiceInstance", "orders", "shop")["spec"]
    assert spec["clusterServiceClassExternalName"] == client.service["name"]
    reply = client.call("PUT", "orders", spec["clusterServicePlanExternalName"], spec["parameters"])
    assert reply.status_code == 201
