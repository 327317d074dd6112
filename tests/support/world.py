"""Everything that an end-to-end story needs.

def test_a_removed_file_deprovisions(world):
    world.repo.commit(instance("orders"), binding("orders"))
    world.agent.sync()
    world.repo.remove("orders", "orders-binding")
    world.agent.sync()
    assert world.broker.operations() == ["provision", "bind", "unbind", "deprovision"]
"""

from dataclasses import dataclass

from tests.support.agent import Agent
from tests.support.broker import FaultyBroker
from tests.support.cluster import Cluster
from tests.support.manifests import broker_declaration
from tests.support.repository import Repository
from tests.support.waiting import eventually


@dataclass
class World:
    cluster: Cluster
    namespace: str
    broker: FaultyBroker
    repo: Repository
    agent: Agent

    def broker_declaration(self, broker=None, name="main", *, namespaced=False, **spec):
        """Puts a broker's credentials in the Secret NAME-auth, and returns its declaration."""
        broker = broker or self.broker
        self.cluster.put_secret(f"{name}-auth", broker.credentials, self.namespace)
        secret = {"name": f"{name}-auth"} | ({} if namespaced else {"namespace": self.namespace})
        scheme = "bearer" if "token" in broker.credentials else "basic"
        usual = {
            "url": broker.url,
            "authInfo": {scheme: {"secretRef": secret}},
            "caBundle": getattr(broker, "ca_bundle", None),
        }
        return broker_declaration(name, namespaced=namespaced, **usual | spec)

    def instance(self, name, namespace=None):
        return self.cluster.get("ServiceInstance", name, namespace)

    def binding(self, name, namespace=None):
        return self.cluster.get("ServiceBinding", name, namespace)

    def source(self, name="default"):
        return self.cluster.get("GitSource", name, self.agent.namespace)

    def source_condition(self, name="default"):
        return self.cluster.condition("GitSource", name, "Ready", self.agent.namespace)

    def wait_until_synced(self, commit, name="default"):
        """Waits until a running agent has carried this commit through to the brokers."""
        __tracebackhide__ = True

        def synced():
            status = self.source(name)["status"]
            reasons = {each["type"]: each["reason"] for each in status["conditions"]}
            return (status["revision"], reasons["Ready"]) == (commit, "Synced")

        eventually(synced, describe=lambda: self.source(name))

    def wait_until_ready(self, kind, name, namespace=None):
        """Waits for a Ready that speaks of the object's current generation."""
        __tracebackhide__ = True

        def ready():
            obj = self.cluster.get(kind, name, namespace)
            status = obj["status"]
            done = status.get("reconciledGeneration", status.get("observedGeneration"))
            states = {each["type"]: each["status"] for each in status["conditions"] or []}
            return done == obj["metadata"]["generation"] and states["Ready"] == "True" and obj

        return eventually(ready, describe=lambda: self.cluster.find(kind, name, namespace))

    def wait_until_gone(self, kind, name, namespace=None):
        __tracebackhide__ = True

        def find():
            return self.cluster.find(kind, name, namespace)

        eventually(lambda: find() is None, describe=find)
