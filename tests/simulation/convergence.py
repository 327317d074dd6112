"""Once faults stop: the broker holds exactly what is declared, status says so, and it stays so."""

import json

from agent.model.objects import key_of, spec_of, status_of
from tests.simulation.promises import require


def check_converged(sim, promises, precious_ids):
    cluster, broker = sim.cluster, sim.broker
    declared = {key_of(each): each for each in sim.repo.files.values()}
    objects = {
        key_of(obj): obj for obj in cluster.list("ServiceInstance") + cluster.list("ServiceBinding")
    }
    expected = {
        key
        for key in declared | objects
        if key.namespace and (key in declared or key.name == "manual")
    }
    require(objects.keys() == expected, "The cluster matches Git", objects.keys() ^ expected)

    accounted = set(promises.disowned)
    for key, obj in objects.items():
        wanted = spec_of(declared.get(key, obj))
        if _is_in_honest_conflict(sim, obj):
            accounted |= {spec_of(obj)["externalID"], *_bindings_on(sim, obj)}
            continue
        require(sim.standing(obj).ready, "Everything becomes ready", f"{key}: {sim.standing(obj)}")
        check = _check_instance if key.kind == "ServiceInstance" else _check_binding
        accounted.add(check(sim, obj, wanted))
    for obj in (*objects.values(), *cluster.list("RetainedInstance")):
        accounted |= _reported_as_unconfirmed(obj)
    held = {*broker.instances, *broker.bindings}
    require(held <= accounted, "The broker holds nothing else", held - accounted)

    for name, id_ in precious_ids.items():
        [heir] = [
            o for key, o in objects.items() if key[0] == "ServiceInstance" and name in key.name
        ]
        kept = id_ in broker.instances and spec_of(heir)["externalID"] == id_
        require(kept, "No data is destroyed by accident", f"{name} was {id_}")

    before = (len(sim.writes), len(broker.calls))
    sim.poll()
    sim.run_for(3600)
    require(
        (len(sim.writes), len(broker.calls)) == before, "It stays as it is", sim.writes[before[0] :]
    )


def _is_in_honest_conflict(sim, obj):
    """A 409 for an ID that is not minted is for a person to judge, and its bindings wait."""
    if obj["kind"] == "ServiceBinding":
        obj = sim.instance(spec_of(obj)["instanceRef"]["name"])
    return sim.standing(obj).reason == "IDConflict"


def _bindings_on(sim, obj):
    return [
        b.id for b in sim.broker.bindings.values() if b.instance_id == spec_of(obj)["externalID"]
    ]


def _reported_as_unconfirmed(obj):
    """What the agent may not delete, because it was neither minted nor confirmed, it must list."""
    state = status_of(obj) or spec_of(obj).get("state", {})
    leftovers = state.get("journal", {}).get("leftovers", ())
    listed = [each["request"] for each in leftovers if each.get("ours") is False]
    if obj["kind"] == "RetainedInstance":
        # Deleted by hand, and removed from Git before the source could bring it back.
        return {spec_of(obj)["externalID"], *spec_of(obj)["bindings"]}
    return {request.get("bindingId") or request["instanceId"] for request in listed}


def _check_instance(sim, obj, wanted):
    id_ = spec_of(obj)["externalID"]
    resource = sim.broker.instances.get(id_)
    require(resource and resource.ready, "Ready means that the broker holds it", key_of(obj))
    parameters = dict(wanted.get("parameters", {}))
    if wanted.get("parametersFrom"):
        parameters |= json.loads(sim.secret("token")["json"])
    plan_id = f"db-{wanted['clusterServicePlanExternalName']}"
    actual = (resource.plan_id, {name: resource.parameters.get(name) for name in parameters})
    require(actual == (plan_id, parameters), "No edit is ignored", f"{actual} for {wanted}")
    said = status_of(obj)["externalProperties"]
    claim = (said["clusterServicePlanExternalID"], said["parameters"]["size"])
    require(claim == (plan_id, parameters["size"]), "Status says what the broker holds", claim)
    return id_


def _check_binding(sim, obj, wanted):
    secret = sim.secret(key_of(obj).name)
    resource = sim.broker.bindings.get(secret.get("username"))
    works = resource and resource.ready and resource.credentials.items() <= secret.items()
    require(works, "The Secret holds working credentials", key_of(obj))
    instance_id = spec_of(sim.instance(wanted["instanceRef"]["name"]))["externalID"]
    actual = (resource.instance_id, resource.parameters)
    require(actual == (instance_id, wanted.get("parameters", {})), "No edit is ignored", actual)
    return resource.id
