"""The API requests that each command of `svcat` makes, with the empty values that it writes."""

import hashlib

from agent.model import names
from tests.support.manifests import binding, broker_declaration, instance
from tests.support.waiting import eventually

# All that its Go types know of a spec. A PUT loses the rest.
_KNOWN = {"url", "authInfo", "caBundle", "insecureSkipTLSVerify", "catalogRestrictions"}
_KNOWN |= {"relistBehavior", "relistDuration", "relistRequests", "updateRequests", "userInfo"}
_KNOWN |= {"externalID", "parameters", "parametersFrom", "instanceRef", "secretName"}
_KNOWN |= {"secretTransforms"} | {
    scope + entry + way
    for scope in ("clusterService", "service")
    for entry in ("Class", "Plan")
    for way in ("ExternalName", "ExternalID", "Name", "Ref")
}


def shown_status(obj):
    last = obj["status"]["conditions"][-1]
    return last["type"] if last["status"] == "True" else last["reason"]


def _holds(obj, *types):
    conditions = obj.get("status", {}).get("conditions") or ()
    return any(each["type"] in types and each["status"] == "True" for each in conditions)


class Svcat:
    """Works in one scope. Commands that take `--wait` always wait, and return what they see."""

    def __init__(self, cluster, *, namespaced):
        self.cluster, self.namespaced = cluster, namespaced
        self.kind = "Service" if namespaced else "ClusterService"
        self.field = "service" if namespaced else "clusterService"

    def register(self, name, url, secret):
        home = {} if self.namespaced else {"namespace": self.cluster.namespace}
        broker = broker_declaration(
            name,
            url,
            namespaced=self.namespaced,
            authInfo={"basic": {"secretRef": {"name": secret} | home}},
            relistBehavior="",
            relistRequests=0,
            catalogRestrictions={},
        )
        return self._create(broker)

    def deregister(self, name):
        self.cluster.delete(f"{self.kind}Broker", name)

    def sync_broker(self, name):
        self._raise(f"{self.kind}Broker", name, "relistRequests")

    def marketplace(self):
        plans = [plan["spec"] for plan in self._list("Plan")]
        return {
            class_["spec"]["externalName"]: sorted(
                plan["externalName"]
                for plan in plans
                if plan[f"{self.field}ClassRef"]["name"] == class_["metadata"]["name"]
            )
            for class_ in self._list("Class")
        }

    def get_class(self, name):
        [found] = self._list("Class", {"externalName": name})
        return found

    def get_plan(self, class_name, name):
        class_ = self.get_class(class_name)["metadata"]["name"]
        [found] = self._list("Plan", {"externalName": name, f"{self.field}ClassRef.name": class_})
        return found

    def create_class(self, name, source):
        found = self.get_class(source)
        spec = found["spec"] | {"externalName": name}
        return self.cluster.create(found | {"metadata": {"name": name}, "spec": spec})

    def provision(self, name, class_name, plan_name, **parameters):
        plan = self.get_plan(class_name, plan_name)
        selectors = {
            f"{self.field}ClassName": plan["spec"][f"{self.field}ClassRef"]["name"],
            f"{self.field}PlanName": plan["metadata"]["name"],
        }
        empty = {"externalID": "", "updateRequests": 0}
        return self._create(
            instance(name, None, service=None, parameters=parameters, **selectors, **empty)
        )

    def touch_instance(self, name):
        self._raise("ServiceInstance", name, "updateRequests")

    def bind(self, name):
        return self._create(binding(name, externalID="", parameters={}))

    def describe_binding(self, name):
        return self.cluster.secret(self.cluster.get("ServiceBinding", name)["spec"]["secretName"])

    def unbind(self, instance_name, *, abandon=False):
        self.cluster.get("ServiceInstance", instance_name)
        for each in self.cluster.list("ServiceBinding", self.cluster.namespace):
            if each["spec"]["instanceRef"]["name"] == instance_name:
                self._delete("ServiceBinding", each["metadata"]["name"], abandon)

    def deprovision(self, name, *, abandon=False):
        self._delete("ServiceInstance", name, abandon)

    def remove_finalizer(self, kind, name):
        obj = self.cluster.get(kind, name)
        obj["metadata"]["finalizers"].remove(names.FINALIZER)
        self._put(obj)

    def _list(self, entry, labels=None):
        selector = ",".join(
            f"servicecatalog.k8s.io/spec.{path}={hashlib.sha224(text.encode()).hexdigest()}"
            for path, text in (labels or {}).items()
        )
        return self.cluster.list(self.kind + entry, self.cluster.namespace, labelSelector=selector)

    def _create(self, obj):
        obj["metadata"]["creationTimestamp"] = None
        self.cluster.create(obj | {"status": {"conditions": None, "lastConditionState": ""}})

        def find():
            return self.cluster.get(obj["kind"], obj["metadata"]["name"])

        def finished():
            found = find()
            polling = found["status"].get("asyncOpInProgress")
            return _holds(found, "Ready", "Failed") and not polling and found

        return eventually(finished, describe=find)

    def _raise(self, kind, name, counter):
        def attempt():  # svcat, too, tries again after a conflict.
            obj = self.cluster.get(kind, name)
            obj["spec"][counter] = obj["spec"].get(counter, 0) + 1
            return self._put(obj)

        eventually(attempt)

    def _put(self, obj):
        spec = {name: value for name, value in obj["spec"].items() if name in _KNOWN}
        path = self.cluster.path(obj["kind"], obj["metadata"]["name"])
        body = obj | {"spec": spec, "status": {"conditions": obj["status"]["conditions"]}}
        return self.cluster.request("PUT", path, json=body)

    def _delete(self, kind, name, abandon):
        if abandon:
            self.remove_finalizer(kind, name)
        self.cluster.delete(kind, name)
        eventually(lambda: self.cluster.find(kind, name) is None)
