"""Asks the agent what concerns one namespace, of all that its team may not read."""

import asyncio
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Final

from agent.core.lifecycle import requests
from agent.kube.api import Api
from agent.model.errors import BrokersyncError
from agent.model.objects import Json, key_of, status_of
from agent.model.sight import Excerpt
from agent.model.times import format_duration

_POLL_SECONDS: Final = 0.05


async def ask_for_excerpt(api: Api, namespace: str, patience: timedelta) -> Excerpt:
    """It raises nothing, since a report is of use without the answer."""
    if not patience:
        return Excerpt(failure="it was not asked")
    try:
        request = await api.write(requests.request_for_excerpt(namespace, uuid.uuid4().hex[:12]))
        request = await _once_answered(api, request, patience)
    except BrokersyncError as error:
        return Excerpt(failure=f"it cannot be asked. {error}")
    with suppress(BrokersyncError):  # The agent deletes it too.
        await api.delete(request)
    status = status_of(request)
    if told := status.get("excerpt"):
        return Excerpt(told["sources"], told["objects"])
    silence = f"it has not answered within {format_duration(patience)}"
    return Excerpt(failure=status.get("message") or silence)


async def _once_answered(api: Api, request: Json, patience: timedelta) -> Json:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience.total_seconds()):
            while not requests.is_answered(request):
                await asyncio.sleep(_POLL_SECONDS)
                request = await api.get(key_of(request)) or request
    return request
