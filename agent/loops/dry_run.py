"""The plan that a sync would follow, made without a single write and without any Secret's data."""

import asyncio
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from agent.core.context import Context
from agent.core.source.blockages import with_blockages
from agent.core.source.links import links_around
from agent.core.source.notes import blind_spots
from agent.core.source.planner import plan
from agent.core.source.scene import Scene
from agent.core.source.spec import source_from
from agent.core.source.status import baseline_of
from agent.core.source.survey import Survey, survey
from agent.core.store import Store
from agent.kube.api import Api
from agent.kube.cache import Cache
from agent.kube.installation import peek_installation
from agent.loops.checkout import Checkout
from agent.loops.planning import git_access, git_cache, other_sources
from agent.loops.reading import read_paths
from agent.model import kinds
from agent.model.objects import Json, status_of
from agent.model.plans import Plan
from agent.model.settings import Settings
from agent.model.sources import Snapshot


class DryRun:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api, self._settings = api, settings
        self._cache = Cache(api)

    async def load(self) -> Store:
        await self._cache.fill((*kinds.CUSTOM_KINDS, kinds.NAMESPACE))
        return self._cache.store

    async def of_repository(self, stored: Json, url: str) -> Plan:
        source, view = source_from(stored, self._settings), self._cache.store
        access = await git_access(source, self._api, view, self._settings)
        baseline = status_of(stored).get("baseline") or {}

        def read(checkout: Checkout) -> tuple[Snapshot, Survey]:
            checkout.refresh(access)
            found = survey(source.key, checkout.reading, view)
            others = other_sources(source, view, self._settings)
            return checkout.snapshot(found, baseline, others), found

        with closing(Checkout(source, url, git_cache())) as checkout:
            return await self._plan(stored, *await asyncio.to_thread(read, checkout))

    async def of_working_tree(self, stored: Json, path: Path) -> Plan:
        """Takes the files for the next commit of the source as it stands."""
        source = source_from(stored, self._settings)
        reading = read_paths([path], source.default_namespace)
        baseline = status_of(stored).get("baseline") or baseline_of(source, "", reading)
        stored = {**stored, "status": status_of(stored) | {"baseline": baseline}}
        return await self._plan(
            stored, Snapshot(reading), survey(source.key, reading, self._cache.store)
        )

    async def _plan(self, stored: Json, snapshot: Snapshot, found: Survey) -> Plan:
        installation = await peek_installation(self._api)
        context = Context(self._cache.store, self._settings, installation, sees_secrets=False)
        source = source_from(stored, self._settings)
        scene = Scene(source, stored, snapshot, context, datetime.now(UTC))
        planned = with_blockages(plan(scene, found, with_unfinished=True), scene.view)
        links, unchecked = links_around(planned, scene.view), tuple(blind_spots(planned, scene))
        return replace(planned, links=links, unchecked=unchecked)
