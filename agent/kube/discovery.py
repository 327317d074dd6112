"""Which kinds the cluster serves, and with which scope."""

import asyncio
from collections.abc import Collection
from typing import Final

from agent.kube.api import Api
from agent.model.errors import BrokersyncError
from agent.model.kinds import Kind
from agent.model.supporting import Served

_PATIENCE: Final = 5  # Seconds. The server behind one API group may hang.


class Discovery:
    def __init__(self, api: Api) -> None:
        self.served = Served()
        self._api = api
        self._known: dict[str, list[Kind]] = {}

    async def refresh(self, in_doubt: Collection[str] = ()) -> None:
        """Asks about these API versions, and about those that are new or have not answered."""
        versions = ["v1"]
        for group in (await self._api.request("GET", "/apis"))["groups"]:
            offered = (group.get("preferredVersion"), *group["versions"])
            versions += dict.fromkeys(each["groupVersion"] for each in offered if each)
        self._known = {k: v for k, v in self._known.items() if k in versions and k not in in_doubt}
        await asyncio.gather(*(self._ask(each) for each in versions if each not in self._known))
        found = (kind for each in versions for kind in self._known.get(each, ()))
        self.served = Served(
            {(kind.api_version, kind.name): kind for kind in found},
            frozenset(versions) - self._known.keys(),
        )

    async def _ask(self, api_version: str) -> None:
        root = "/apis" if "/" in api_version else "/api"
        try:
            async with asyncio.timeout(_PATIENCE):
                answer = await self._api.request("GET", f"{root}/{api_version}")
        except (BrokersyncError, TimeoutError):
            return
        self._known[api_version] = [
            Kind(api_version, each["kind"], each["name"], each["namespaced"])
            for each in answer.get("resources") or ()
            if "/" not in each["name"] and "patch" in (each.get("verbs") or ())
        ]
