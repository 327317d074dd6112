"""One instance: what it waits for, where it comes from, and what depends on it."""

from http import HTTPStatus

from aiohttp import web

from agent.console.access import RefusedError
from agent.console.forges import Forge
from agent.console.history import instance_history
from agent.console.pages.actions import buttons_for
from agent.console.survey import Narrowed
from agent.console.visit import Route, Visit
from agent.core.authoring.export import as_yaml
from agent.core.cluster import indexes
from agent.core.cluster.ownership import applied_of
from agent.core.cluster.relations import sources_of
from agent.core.cluster.store import View
from agent.core.policy.spending import charge_of
from agent.core.text.addresses import without_credentials
from agent.model import kinds
from agent.model.objects import Json, Key, spec_of, status_of
from agent.report.excerpts import overview_in_sight
from agent.report.explanation import explanations
from agent.report.overview import key_in


async def _instance(visit: Visit) -> web.Response:
    key = Key(kinds.INSTANCE.name, *map(visit.request.match_info.__getitem__, Key._fields[1:]))
    store, sight = await visit.view.with_excerpt()
    obj, bindings = store.get(key), store.find(indexes.bindings_naming(key))
    overview = overview_in_sight(Narrowed(store, filter(None, [obj, *bindings])), sight)
    keys = [key, *map(key_in, overview["bindings"])]
    explained = {key_in(each): each for each in explanations(overview, keys, store, sight)}
    if not explained:
        raise RefusedError(
            HTTPStatus.NOT_FOUND,
            "There is no such instance",
            f"The cluster has no `{key.path}`. If you have just declared it, it appears here once "
            "its commit is synced. If it was deleted, `brokersync history` tells by whom.",
        )
    sources = {key_in(each).path: each for each in overview["sources"]}
    source = sources.get(explained.get(key, {}).get("source", ""))
    holds = (hold for hold in (source or {}).get("holds", ()) if _concerns(hold, key))
    return visit.render(
        "instance.html",
        key=key,
        entry=next(iter(overview["instances"]), None),
        bindings=overview["bindings"],
        binned=next(iter(overview["recycleBin"]), None),
        explained=explained,
        source=source,
        hold=next(holds, None),
        forge=Forge.of(source, store),
        details=obj and _details(obj, overview, store),
        buttons=await buttons_for(visit, keys),
        history=obj and await instance_history(visit, obj, bindings),
    )


def _concerns(hold: Json, key: Key) -> bool:
    return key in map(key_in, (*hold["leaving"], *hold["arriving"]))


def _details(instance: Json, overview: dict[str, list[Json]], view: View) -> Json:
    spec, status = spec_of(instance), status_of(instance)
    request = status.get("externalProperties") or status.get("inProgressProperties") or {}
    broker = Key(*request["broker"]) if "broker" in request else None
    # Only what the object declares. A value from a Secret, or from SOPS, is never in it.
    declared = spec.get("parameters")
    return {
        "applied": applied_of(instance),
        "created": instance["metadata"]["creationTimestamp"],
        "dashboard": without_credentials(status.get("dashboardURL") or ""),
        "charge": charge_of(instance, view),
        "broker": broker,
        "broker_entry": next((e for e in overview["brokers"] if key_in(e) == broker), None),
        "parameters": as_yaml(declared).strip() if declared else "",
        "parameters_from": sources_of(spec),
    }


ROUTES = (Route("GET", "/instances/{namespace}/{name}", _instance),)
