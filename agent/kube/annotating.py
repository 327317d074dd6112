"""Leaves a person's request on an object, for the agent."""

from collections.abc import Mapping
from typing import Final

from agent.kube.api import Api
from agent.kube.identity import current_user
from agent.model.errors import PermanentError, StaleError, TransientError
from agent.model.objects import Json, key_of, uid_of, with_annotations
from agent.model.requesters import requester_note

_WRITE_TRIES: Final = 20


async def annotate(api: Api, obj: Json, changes: Mapping[str, str | None]) -> Json:
    """Sets annotations, or removes those that are None, on this very object and no namesake."""
    key = key_of(obj)
    for _ in range(_WRITE_TRIES):
        try:
            return await api.write(with_annotations(obj, dict(changes)))
        except StaleError as error:
            current = await api.get(key)
            if current is None or uid_of(current) != uid_of(obj):
                raise PermanentError(f"{key} was deleted meanwhile; nothing was done.") from error
            obj = current
    raise TransientError(f"{key} keeps changing, so nothing was done. Try again.")


async def signature(api: Api, obj: Json, request: str, *values: str) -> dict[str, str]:
    """The annotation that tells the history who has asked for these values of a request."""
    return requester_note(obj, request, values, await current_user(api))
