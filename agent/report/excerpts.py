"""What the agent tells a team of the objects outside its namespace, and how a report takes it in.

Anyone who can create a ServiceRequest there gets it, so each field that it holds is named here.
"""

from dataclasses import replace
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.store import Store, View
from agent.core.policy.selection import are_unseen, policies_for
from agent.core.policy.spending import offerings_held
from agent.core.text.confining import confined
from agent.model import kinds
from agent.model.objects import Json, key_of, spec_of
from agent.model.sight import Excerpt, Sight
from agent.report.overview import overview_json

_OF_A_CLASS: Final = ("externalID", "externalName", "clusterServiceBrokerName")
_OF_A_PLAN: Final = (*_OF_A_CLASS, "clusterServiceClassRef", "free")
_OF_A_RECORD: Final = ("externalID", "broker", "plan", "origin", "deleteAfter", "bindings", "state")


def excerpt_json(view: View, namespace: str, agent_namespace: str) -> Json:
    """Its share of the sources, its retained instances, the prices that it pays, and its limits."""
    held = view.find(indexes.instances_in(namespace))
    offerings = {key_of(o.plan): o for obj in held for o in offerings_held(obj, view) if o}
    shared = [each for key, each in offerings.items() if not key.namespace]
    limiting = (each for each in policies_for(namespace, view) if spec_of(each).get("limits"))
    objects = {
        kinds.RETAINED: [_record(o, namespace) for o in held if o["kind"] == kinds.RETAINED.name],
        kinds.CLUSTER_CLASS: [_cut(each.class_, *_OF_A_CLASS) for each in shared],
        kinds.CLUSTER_PLAN: [_plan(each.plan) for each in shared],
        kinds.POLICY: [_cut(each, "limits") for each in limiting],
    }
    if are_unseen(view):
        del objects[kinds.POLICY]
    sources = overview_json(view, namespace, agent_namespace)["sources"]
    return {
        "sources": [each for each in sources if each["namespace"] != namespace],
        "objects": {kind.name: cut for kind, cut in objects.items()},
    }


def _record(record: Json, namespace: str) -> Json:
    return _cut(
        record, *_OF_A_RECORD, reason=confined(spec_of(record).get("reason", ""), namespace)
    )


def _plan(plan: Json) -> Json:
    costs = (spec_of(plan).get("externalMetadata") or {}).get("costs", [])
    return _cut(plan, *_OF_A_PLAN, externalMetadata={"costs": costs})


def _cut(obj: Json, *fields: str, **stated: object) -> Json:
    return {
        "kind": obj["kind"],
        "metadata": {name: obj["metadata"][name] for name in ("name", "creationTimestamp")},
        "spec": {name: value for name, value in spec_of(obj).items() if name in fields} | stated,
    }


def with_excerpt(store: Store, sight: Sight, excerpt: Excerpt) -> tuple[Store, Sight]:
    """A copy of the store, in which the excerpt stands for the kinds that were hidden."""
    view = store.copy()
    for kind in sight.hidden_kinds:
        for obj in excerpt.objects.get(kind.name, ()):
            view.put(obj)
    told = {(each["namespace"], each["name"]) for each in excerpt.sources}
    return view, replace(
        sight,
        hidden_kinds=tuple(kind for kind in sight.hidden_kinds if kind.name not in excerpt.objects),
        hidden_sources=tuple(key for key in sight.hidden_sources if key[1:] not in told),
        excerpt=excerpt,
    )


def overview_in_sight(
    view: View, sight: Sight, namespace: str | None = None, agent_namespace: str = ""
) -> dict[str, list[Json]]:
    """The overview, with the sources that the agent has told of."""
    overview, told = (
        overview_json(view, sight.namespace or namespace, agent_namespace),
        sight.excerpt,
    )
    holds = (hold for source in told.sources for hold in source["holds"])
    held = {(key["kind"], key["name"]): hold["id"] for hold in holds for key in hold["leaving"]}
    return overview | {
        "sources": [*told.sources, *overview["sources"]],
        "recycleBin": [
            each | {"hold": held.get((each["kind"], each["name"]), each["hold"])}
            for each in overview["recycleBin"]
        ],
    }
