"""With no repository the agent is a plain Service Catalog controller, and svcat works with it."""

import pytest

from agent.model import names
from tests.support.agent import QUICK
from tests.support.broker import plan
from tests.support.svcat import Svcat, shown_status
from tests.support.waiting import eventually


@pytest.fixture
def controller(cluster, broker, agent):
    cluster.put_secret("auth", broker.credentials)
    return agent.spawn("run", "--no-leader-elect", *QUICK)


@pytest.mark.parametrize("namespaced", [False, True])
def test_every_command_works_from_register_to_deregister(controller, cluster, broker, namespaced):
    svcat = Svcat(cluster, namespaced=namespaced)
    registered = svcat.register("main", broker.url, "auth")
    assert (shown_status(registered), registered["spec"]["relistBehavior"]) == ("Ready", "Duration")
    assert svcat.marketplace() == {"db": ["medium", "slow", "small"]}

    broker.service()["plans"].append(plan("XL"))
    svcat.sync_broker("main")
    eventually(lambda: "XL" in svcat.marketplace()["db"])
    assert svcat.get_plan("db", "XL")["metadata"]["name"] == "db-z58zz4cz"

    provisioned = svcat.provision("orders", "db", "slow", size=1)
    status, held = provisioned["status"], broker.instances[provisioned["spec"]["externalID"]]
    assert (held.ready, held.parameters) == (True, {"size": 1})
    assert shown_status(provisioned) == status["lastConditionState"] == "Ready"
    assert provisioned["metadata"]["finalizers"] == [names.FINALIZER]
    assert provisioned["spec"][f"{svcat.field}PlanRef"] == {"name": "db-slow"}
    assert status["userSpecifiedClassName"] == f"{svcat.kind}Class/db-service"
    assert status["externalProperties"][f"{svcat.field}PlanExternalName"] == "slow"
    assert (status["provisionStatus"], status["deprovisionStatus"]) == ("Provisioned", "Required")

    bound = svcat.bind("orders")
    credentials = broker.bindings[bound["spec"]["externalID"]].credentials
    assert shown_status(bound) == "Ready"
    assert svcat.describe_binding("orders")["password"] == credentials["password"]

    svcat.touch_instance("orders")
    eventually(
        lambda: (
            cluster.condition("ServiceInstance", "orders")["reason"]
            == "InstanceUpdatedSuccessfully"
        )
    )

    svcat.unbind("orders")
    assert cluster.find("Secret", "orders") is None
    svcat.deprovision("orders")
    assert broker.operations() == ["provision", "bind", "update", "unbind", "deprovision"]
    assert broker.instances == broker.bindings == {}

    svcat.deregister("main")
    eventually(lambda: cluster.find(f"{svcat.kind}Broker", "main") is None)
    assert svcat.marketplace() == {}


def test_a_wait_ends_on_a_failure_and_what_is_abandoned_stays(controller, cluster, broker):
    svcat = Svcat(cluster, namespaced=False)
    cluster.put_secret("wrong", {"username": "osb", "password": "wrong"})
    assert shown_status(svcat.register("locked", broker.url, "wrong")) == "Failed"
    svcat.register("main", broker.url, "auth")

    broker.answer("provision", 400, {"description": "No room"})
    refused = svcat.provision("refused", "db", "small")
    assert shown_status(refused) == refused["status"]["lastConditionState"] == "Failed"
    assert "No room" in refused["status"]["conditions"][-1]["message"]
    svcat.deprovision("refused")

    svcat.create_class("copy", "db")
    eventually(lambda: cluster.get("ClusterServiceClass", "copy")["metadata"]["labels"])
    assert svcat.get_class("copy")["spec"]["externalID"] == "db-service"

    svcat.provision("orders", "db", "small")
    svcat.bind("orders")
    svcat.unbind("orders", abandon=True)
    svcat.deprovision("orders", abandon=True)
    assert broker.operations() == ["provision", "provision", "bind"]
    assert (len(broker.instances), len(broker.bindings)) == (1, 1)
