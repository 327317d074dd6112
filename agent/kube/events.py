"""Events, at best effort: they are dropped before they slow a sync."""

import asyncio
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from agent.kube.api import Api
from agent.model.errors import BrokersyncError
from agent.model.objects import Json, key_of, uid_of
from agent.model.times import format_time

_BURST: Final = 25
_PER_SECOND: Final = 2


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: asyncio.Queue[Json] = asyncio.Queue()
        self._allowance, self._counted_at = float(_BURST), time.monotonic()

    def record(self, obj: Json, reason: str, message: str, *, warning: bool) -> None:
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + (now - self._counted_at) * _PER_SECOND)
        self._counted_at = now
        if self._allowance < 1 or self._waiting.qsize() >= _BURST:
            return
        self._allowance -= 1
        key, stamp = key_of(obj), format_time(datetime.now(UTC))
        subject = {"apiVersion": obj["apiVersion"], "uid": uid_of(obj), **key._asdict()}
        name = f"{key.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"
        self._waiting.put_nowait(
            {
                "apiVersion": "v1",
                "kind": "Event",
                # The API server takes Events about cluster-scoped objects in `default` only.
                "metadata": {"name": name, "namespace": key.namespace or "default"},
                "involvedObject": subject,
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message[:1000],
                "source": {"component": "brokersync"},
                "firstTimestamp": stamp,
                "lastTimestamp": stamp,
                "count": 1,
            }
        )

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            with suppress(BrokersyncError):
                await self._api.write(event)
            self._waiting.task_done()

    async def flush(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._waiting.join(), 1)
