"""The promises, as checks on the models' truth. They share no reasoning with the agent."""

import json

from agent.model import names
from agent.model.objects import (
    annotations_of,
    is_deleting,
    key_of,
    secret_data,
    spec_of,
    status_of,
    uid_of,
)
from tests.simulation.model_broker import CHANGES

SECRET_MARK = "hunter2"


class BrokenPromiseError(AssertionError):
    pass


def require(holds, promise, detail=""):
    if not holds:
        raise BrokenPromiseError(f"{promise}: {detail}")


class Promises:
    """Checked at every write to the cluster and at every call to the broker."""

    def __init__(self, sim):
        self._sim, self._cluster, self._broker = sim, sim.cluster, sim.broker
        self.precious = set()  # Names whose instance nobody ever means to lose.
        self.with_data = set()  # Instance IDs that people may have used.
        self.disowned = set()  # IDs that the broker said were someone else's.
        self.is_restoring = False
        self._made_for = {}  # From an ID to the first object that named it.
        self._named_by = {}  # From an instance ID to the last object that named it.
        self._delivered = set()  # Binding IDs.
        self._condemned = {}  # From a UID to the object as it stored the deprovision under way.
        self._cluster.on_change = self._after_write
        self._broker.on_call = self._before_call
        self._broker.on_creation = self._after_creation

    def _after_write(self, before, after):
        obj = after or before
        if obj["kind"] not in ("ServiceInstance", "ServiceBinding", "RetainedInstance"):
            return
        if after:
            text = json.dumps(after)
            leaked = SECRET_MARK in text or "password-of-" in text
            require(not leaked, "Secrets stay in Secrets", key_of(after))
            self._remember(after)
        if not self.is_restoring:
            self._check_all_is_accounted_for()

    def _remember(self, obj):
        id_ = spec_of(obj).get("externalID")
        self._made_for.setdefault(id_, uid_of(obj))
        self._delivered.add(status_of(obj).get("externalProperties", {}).get("bindingId"))
        if obj["kind"] == "ServiceInstance":
            self._named_by[id_] = key_of(obj)
            if status_of(obj).get("provisionStatus") == "Provisioned":
                self.with_data.add(id_)
            if status_of(obj).get("journal", {}).get("operation", {}).get("verb") != "deprovision":
                self._condemned.pop(uid_of(obj), None)
            elif is_deleting(obj) and "pruneMark" in status_of(obj):
                self._condemned[uid_of(obj)] = obj
            else:
                self._condemned.setdefault(uid_of(obj), obj)
        if status_of(obj).get("lastConditionState") == "Failed" and "IDConflict" in str(obj):
            self.disowned.add(id_)
            if obj["kind"] == "ServiceInstance":
                self.disowned |= {
                    b.id for b in self._broker.bindings.values() if b.instance_id == id_
                }

    def _check_all_is_accounted_for(self):
        unseen = {*self._broker.instances, *self._broker.bindings} - self.disowned
        for key, obj in self._cluster.objects.items():
            held = key.kind == "RetainedInstance" or names.FINALIZER in obj["metadata"].get(
                "finalizers", ()
            )
            if held and unseen:
                unseen -= _ids_named_by(obj)
        require(not unseen, "No orphan", f"nothing in the cluster names {unseen}")

    def _after_creation(self, resource):
        if resource.id in self._broker.instances:
            owner = self._named_by.get(resource.id)
            twins = [id_ for id_ in self._broker.instances if self._named_by.get(id_) == owner]
            require(len(set(twins) - self.disowned) <= 1, "No double", f"{owner} has {twins}")
        self._check_all_is_accounted_for()

    def _before_call(self, call):
        if call.name not in CHANGES:
            return
        id_ = call.path.rpartition("/")[2]
        obj, request = self._intent_for(call.name, id_)
        if call.body:
            sent = call.body.get("parameters", {})
            snapshot = {k: v for k, v in request.get("parameters", {}).items() if v != "<redacted>"}
            same_plan = call.body["plan_id"] == request["clusterServicePlanExternalID"]
            faithful = same_plan and all(sent.get(k, v) == v for k, v in snapshot.items())
            require(faithful, "A request is built from its snapshot", f"{call.body} for {request}")
            require(sent.get("size") != "by hand", "A hand edit never reaches the broker", sent)
        if call.name == "deprovision":
            self._check_deprovision(id_, obj)
        if call.name == "unbind":
            self._check_unbind(id_)

    def _intent_for(self, verb, id_):
        for obj in self._cluster.objects.values():
            status = status_of(obj)
            request = status.get("inProgressProperties", {})
            stored = status.get("journal", {}).get("operation", {}).get("verb")
            if (stored, request.get("bindingId") or request.get("instanceId")) == (verb, id_):
                held = names.FINALIZER in obj["metadata"].get("finalizers", ())
                require(held or obj["kind"] == "RetainedInstance", "The finalizer comes first", id_)
                return obj, request
        raise BrokenPromiseError(f"Intent first: no status records the {verb} of {id_}")

    def _check_deprovision(self, id_, obj):
        """It traces back to a removal from Git, a deletion outside Git, or a failed minted ID."""
        obj = self._condemned.get(uid_of(obj), obj)  # Once stored, it cannot be called back.
        if obj["kind"] == "RetainedInstance":
            require(names.DEPROVISION in annotations_of(obj), "Retained means kept", id_)
        elif is_deleting(obj):
            name = key_of(obj).name.removesuffix("-renamed")
            require(name not in self.precious, "No data is destroyed by accident", key_of(obj))
            marked = status_of(obj).get("pruneMark", {}).get("uid") == uid_of(obj)
            managed = names.OWNER in annotations_of(obj)
            require(marked or not managed, "Only Git deprovisions what Git manages", key_of(obj))
        else:
            minted = self._made_for[id_] == uid_of(obj) and not id_.startswith("written-")
            require(minted and id_ not in self.with_data, "Only a minted ID is mitigated", id_)
        bound = [b.id for b in self._broker.bindings.values() if b.instance_id == id_]
        unconfirmed = self.disowned | {
            id_ for each in self._cluster.objects.values() for id_ in _unconfirmed_ids(each)
        }
        require(not set(bound) - unconfirmed, "Bindings go before their instance", bound)

    def _check_unbind(self, id_):
        for binding in self._cluster.list("ServiceBinding"):
            key = key_of(binding)
            secret = self._cluster.get(
                "Secret", spec_of(binding).get("secretName", ""), key.namespace
            )
            in_use = secret and secret_data(secret).get("username", b"").decode() == id_
            if in_use and not secret_data(secret)["password"].decode().endswith(id_):
                # Someone altered it. That matters only if the binding ever counted as delivered.
                in_use = id_ in self._delivered
            owners = [
                each["uid"] for each in (secret or binding)["metadata"].get("ownerReferences", ())
            ]
            served = in_use and uid_of(binding) in owners and not is_deleting(binding)
            require(not served, "The Secret's credentials keep working", id_)


def _state_of(obj):
    return status_of(obj) or spec_of(obj).get("state", {})


def _unconfirmed_ids(obj):
    leftovers = _state_of(obj).get("journal", {}).get("leftovers", ())
    return {each["request"].get("bindingId") for each in leftovers if each.get("ours") is False}


def _ids_named_by(obj):
    state = _state_of(obj)
    requests = [state.get("externalProperties", {}), state.get("inProgressProperties", {})]
    requests += [each["request"] for each in state.get("journal", {}).get("leftovers", ())]
    ids = {request.get("bindingId") or request.get("instanceId") for request in requests}
    if replaced := annotations_of(obj).get(names.BINDING_IDS):
        stated = json.loads(replaced)
        ids |= {stated["current"], stated.get("next"), *stated.get("previous", ())}
    return ids | {spec_of(obj).get("externalID")}
