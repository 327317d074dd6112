"""The broker calls that follow when Git changes a Secret from which parameters are taken."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Final

from agent.core import indexes
from agent.core.digests import same_json
from agent.core.lifecycle.parameters import sources_of
from agent.core.source.scene import Scene
from agent.core.supporting.sighting import Sighting
from agent.model import kinds
from agent.model.journal import Verb
from agent.model.objects import Json, Key, is_deleting, key_of, secret_data, spec_of, status_of
from agent.model.plans import Action, Change

_CALLS: Final = {kinds.INSTANCE: (Verb.UPDATE,), kinds.BINDING: (Verb.BIND, Verb.UNBIND)}


def with_ripples(changes: Mapping[Key, Change], scene: Scene, sighting: Sighting) -> list[Change]:
    """For a report. The lifecycle notices the Secret by itself, so they carry no write."""
    edited, result = set(_edited_entries(changes, sighting)), dict(changes)
    for kind, calls in _CALLS.items() if edited else ():
        for obj in scene.view.find(indexes.of_kind(kind)):
            key = key_of(obj)
            change = result.get(key) or _unedited(obj, scene)
            entries = ((key.namespace, *each) for each in sources_of(spec_of(change.after or {})))
            secret = next((entry[1] for entry in entries if entry in edited), "")
            is_delivered = "externalProperties" in status_of(obj) and not is_deleting(obj)
            if secret and is_delivered and not change.operations:
                note = f"Its parameters in the Secret `{secret}` change."
                result[key] = replace(change, operations=calls, notes=(*change.notes, note))
    return list(result.values())


def _unedited(obj: Json, scene: Scene) -> Change:
    declaration = scene.reading.declarations.get(key_of(obj))
    file, line = (declaration.file, declaration.line) if declaration else ("", 0)
    return Change(key_of(obj), Action.UPDATE, file=file, line=line, before=obj, after=obj)


def _edited_entries(
    changes: Mapping[Key, Change], sighting: Sighting
) -> Iterator[tuple[str, str, str]]:
    for key, resource in sighting.documents.resources.items():
        if key.kind == kinds.SECRET.name and key in changes and key in sighting.live:
            old = secret_data(sighting.live[key].obj)
            for entry, value in secret_data(resource.declaration.body).items():
                if entry in old and not same_json(_parsed(old[entry]), _parsed(value)):
                    yield key.namespace, key.name, entry


def _parsed(value: bytes) -> Any:
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value.hex()
