"""The buttons Retry, Rotate and Sync now."""

import asyncio
from collections.abc import Iterable
from typing import Final, NamedTuple

from aiohttp import web

from agent.console.visit import Route, Visit
from agent.core.lifecycle.requests import Wish
from agent.kube.identity import Right
from agent.loops.asking import ask, ask_for_sync
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import Key, uid_of

_TARGETS: Final = {
    "retry": (kinds.INSTANCE, kinds.BINDING, *kinds.BROKERS),
    "rotate": (kinds.BINDING,),
    "sync": (kinds.SOURCE,),
}


class Button(NamedTuple):
    key: Key
    uid: str  # So that a click never reaches a namesake.
    is_allowed: bool


async def buttons_for(visit: Visit, keys: Iterable[Key]) -> dict[Key, Button]:
    view = visit.view

    async def button(key: Key) -> Button:
        if (obj := view.store.get(key)) is None:  # The agent has told of it.
            return Button(key, "", False)
        kind = kinds.KINDS[key.kind]
        is_allowed = await view.may(Right("update", kind, key.namespace, key.name))
        if not is_allowed and key.namespace and kind is not kinds.SOURCE:
            is_allowed = await view.may(Right("create", kinds.REQUEST, key.namespace))
        return Button(key, uid_of(obj), is_allowed)

    return {each.key: each for each in await asyncio.gather(*map(button, keys))}


async def _act(visit: Visit) -> web.Response:
    action, api = visit.form.get("action", ""), visit.view.cluster.api
    key = Key(*(visit.form.get(name, "") for name in Key._fields))
    if kinds.KINDS.get(key.kind) not in _TARGETS.get(action, ()):
        raise PermanentError("That cannot be asked of such an object. Reload the page.")
    obj = await api.get(key) if visit.view.store.get(key) else None
    if obj is None or uid_of(obj) != visit.form.get("uid"):
        raise PermanentError(f"{key} was deleted meanwhile; nothing was done.")
    said = await (ask_for_sync(api, obj) if action == "sync" else ask(api, Wish(action), obj))
    return visit.render("outcome.html", live=False, title="Asked", message=said)


ROUTES = (Route("POST", "/ask", _act),)
