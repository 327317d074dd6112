"""The history of one instance. No Secret is read for it, so Git gets the user's own credentials."""

from datetime import UTC, datetime
from functools import partial
from typing import Final, NamedTuple

from agent.console.visit import Visit
from agent.core.cluster.ownership import owner_of
from agent.core.cluster.source_spec import keeps_ledger
from agent.core.cluster.store import Store
from agent.core.history.cluster import cluster_events
from agent.core.history.overrides import with_overrides
from agent.core.history.selection import selected, within
from agent.loops.history import history_of
from agent.model import kinds
from agent.model.errors import BrokersyncError
from agent.model.history import SourceHistory
from agent.model.ledger import Event
from agent.model.objects import Json, Key, key_of, spec_of, status_of
from agent.model.settings import Settings

_PATIENCE: Final = 0.1  # Seconds. The rest appears when it has been read.
_NAMING_SECRETS: Final = ("secretRef", "verify", "decryption")


class History(NamedTuple):
    events: list[Event]  # Newest first.
    origin: str  # ledger, commits, loading, unasked or present.
    why: str = ""  # That only the present state is known.


async def instance_history(visit: Visit, instance: Json, bindings: list[Json]) -> History:
    """A ledger is read at once. The commits take long to read, so they wait to be asked for."""
    view, key = visit.view, key_of(instance)
    if (owner := owner_of(instance)) is None:
        return History([], "present", "no source manages this instance")
    source = view.store.get(owner)
    origin, why, read = "present", "", None
    if not visit.is_local:
        why = "the console has no Git credentials in a cluster"
    elif source is None:
        why = "you may not read its source"
    elif not (keeps_ledger(source) or visit.request.query.get("history")):
        origin = "unasked"
    else:
        version = repr([spec_of(source), *map(status_of(source).get, ("revision", "ledger"))])
        reading = partial(_read, visit, source)
        if (read := await view.histories.latest(owner, version, reading, _PATIENCE)) is None:
            origin = "loading"
        elif not (why := read.unread):
            origin = "ledger" if read.ledger else "commits"
    if origin != "ledger" or read is None:
        read = _with_present(read, source or _blank(owner), instance, bindings)
    histories = [with_overrides(read, view.store)]
    if view.sight.namespace:
        histories = within(histories, view.sight.namespace)
    events = [event for _, event in selected(histories, key.path, None)]
    return History(events[::-1], origin, why)


def _with_present(
    read: SourceHistory | None, source: Json, instance: Json, bindings: list[Json]
) -> SourceHistory:
    past = read or SourceHistory(key_of(source).path, "", ())
    commits = {event.commit: event for event in past.events}
    present = cluster_events(source, Store([instance, *bindings]), commits, datetime.now(UTC))
    relatives = past.relatives | {(key_of(instance), key_of(each)) for each in bindings}
    return SourceHistory(past.source, "", (*past.events, *present), relatives)


async def _read(visit: Visit, source: Json) -> SourceHistory:
    key, cluster = key_of(source), visit.view.cluster
    spec = _without_secrets(spec_of(source))
    if ledger := spec.get("ledger"):
        spec["ledger"] = _without_secrets(ledger)
    # Its Namespace says what a tenant is granted. The objects are added for each page.
    home = visit.view.store.get(Key(kinds.NAMESPACE.name, "", key.namespace))
    view, settings = Store([home] if home else []), Settings(cluster.agent_namespace)
    try:
        return await history_of(_blank(key) | {"spec": spec}, cluster.api, view, settings, str)
    except BrokersyncError as error:
        return SourceHistory(key.path, "", (), unread=str(error).rstrip("."))


def _without_secrets(spec: Json) -> Json:
    return {name: value for name, value in spec.items() if name not in _NAMING_SECRETS}


def _blank(key: Key) -> Json:
    return {"kind": key.kind, "metadata": {"namespace": key.namespace, "name": key.name}}
