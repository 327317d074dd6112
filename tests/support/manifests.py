"""Builders of declarations. Further keyword arguments go into `spec` as they are.

One without a namespace gets the test's when it is committed or created.
"""

from agent.model.kinds import CATALOG_API


def instance(name, plan="small", *, service="db", namespaced=False, **rest):
    """`namespaced` picks the class and plan of a ServiceBroker, not of a cluster-wide one."""
    scope = "service" if namespaced else "clusterService"
    selectors = {f"{scope}ClassExternalName": service, f"{scope}PlanExternalName": plan}
    return _declaration("ServiceInstance", name, **selectors, **rest)


def binding(name, instance=None, **rest):
    """Binds to the instance of the same name, unless told another."""
    return _declaration("ServiceBinding", name, instanceRef={"name": instance or name}, **rest)


def broker_declaration(name, url, *, namespaced=False, **rest):
    kind = "ServiceBroker" if namespaced else "ClusterServiceBroker"
    return _declaration(kind, name, url=url, **rest)


def _declaration(kind, name, *, namespace=None, annotations=None, labels=None, **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations, "labels": labels}
    return {
        "apiVersion": CATALOG_API,
        "kind": kind,
        "metadata": _given(metadata),
        "spec": _given(spec),
    }


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}
