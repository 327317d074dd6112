"""Brokers, classes and plans are cluster-wide or namespaced. Only their field names differ."""

from dataclasses import dataclass
from typing import Final

from agent.model import kinds
from agent.model.kinds import Kind

# The three ways in which an instance names its class and plan.
SELECTOR_SUFFIXES: Final = ("ExternalName", "ExternalID", "Name")


@dataclass(frozen=True, slots=True)
class Scope:
    broker_kind: Kind
    class_kind: Kind
    plan_kind: Kind
    broker_name: str
    class_prefix: str
    plan_prefix: str

    @property
    def class_ref(self) -> str:
        return f"{self.class_prefix}Ref"

    @property
    def plan_ref(self) -> str:
        return f"{self.plan_prefix}Ref"


CLUSTER: Final = Scope(
    kinds.CLUSTER_BROKER,
    kinds.CLUSTER_CLASS,
    kinds.CLUSTER_PLAN,
    "clusterServiceBrokerName",
    "clusterServiceClass",
    "clusterServicePlan",
)
NAMESPACED: Final = Scope(
    kinds.BROKER, kinds.CLASS, kinds.PLAN, "serviceBrokerName", "serviceClass", "servicePlan"
)
SCOPES: Final = (CLUSTER, NAMESPACED)


def scope_of(namespace: str) -> Scope:
    """The scope of a broker, class or plan that lives in this namespace."""
    return NAMESPACED if namespace else CLUSTER
