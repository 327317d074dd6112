"""What a person asks of the agent, by a command or a button. Each returns what to tell them."""

import asyncio
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from agent.core.lifecycle import requests
from agent.core.lifecycle.requests import Wish
from agent.core.prune.holds import approvals
from agent.kube.annotating import annotate, signature
from agent.kube.api import Api
from agent.kube.identity import current_user
from agent.model import kinds, names
from agent.model.errors import ForbiddenError, PermanentError, StaleError
from agent.model.objects import Json, Key, key_of, status_of
from agent.model.times import format_time

_PATIENCE: Final = 10  # Seconds.


async def approve_hold(api: Api, source: Json, id_: str) -> str:
    current = await api.get(key_of(source)) or source
    approved = ",".join(dict.fromkeys([*approvals(current), id_]))
    signed = await signature(api, current, names.APPROVE, id_)
    await annotate(api, current, {names.APPROVE: approved} | signed)
    return f"Approved {id_}. The agent carries it out, unless the set has changed."


async def ask_for_sync(api: Api, source: Json) -> str:
    now = format_time(datetime.now(UTC), "microseconds")
    await annotate(api, source, {names.SYNC_REQUEST: now})
    return f"Asked the agent to sync {key_of(source)} now."


async def ask(api: Api, wish: Wish, obj: Json) -> str:
    """Leaves a wish on an object or, without the right to edit that, asks the agent to."""
    token, user = uuid.uuid4().hex[:12], await current_user(api)
    remark = ""
    try:
        await annotate(api, obj, requests.annotations_for(wish, obj, token, user))
    except ForbiddenError as refusal:
        if not key_of(obj).namespace:
            raise
        try:
            request = await api.write(requests.request_for(wish, obj, token, user))
        except ForbiddenError as error:
            raise PermanentError(
                f"{refusal}. You may not create a ServiceRequest there either. "
                "Ask for the role brokersync-developer in that namespace."
            ) from error
        remark = await _outcome(api, request)
    return f"Asked the agent to {_in_words(wish, key_of(obj))}.{remark}"


def _in_words(wish: Wish, key: Key) -> str:
    if wish is Wish.RETRY:
        is_broker = kinds.KINDS[key.kind] in kinds.BROKERS
        return f"{'fetch the catalog of' if is_broker else 'retry'} {key}"
    urgently = ", and to revoke the old ones at once" if wish is Wish.ROTATE_NOW else ""
    return f"replace the credentials of {key}{urgently}"


async def _outcome(api: Api, request: Json) -> str:
    key = key_of(request)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            while not requests.is_answered(request):
                await asyncio.sleep(0.1)
                if (current := await api.get(key)) is None:
                    raise PermanentError(f"{key} was deleted before its answer could be read.")
                request = current
    if not requests.is_answered(request):
        return (
            " It has not answered yet, and takes the request when it next runs. Follow it with: "
            f"kubectl -n {key.namespace} get servicerequest {key.name}"
        )
    with suppress(StaleError, ForbiddenError):  # The agent deletes it too.
        await api.delete(request)
    if refusal := status_of(request).get("message"):
        raise PermanentError(f"The agent refuses: {refusal}")
    path = requests.target_of(request).path
    return f" It has accepted. Follow it with: brokersync status {path}"
