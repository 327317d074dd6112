"""From a source and the cluster to a plan, in the same way for `diff` as for a sync."""

import os
from contextlib import suppress
from pathlib import Path

from agent.core import indexes
from agent.core.source.spec import source_from
from agent.core.source.trust import trust_in
from agent.core.store import View
from agent.kube.api import Api
from agent.model import kinds
from agent.model.commits import GitAccess
from agent.model.errors import PermanentError
from agent.model.objects import Key, key_of, secret_data
from agent.model.settings import Settings
from agent.model.sources import Source
from agent.model.standings import Obstacle


def git_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "brokersync" / "git"


def other_sources(source: Source, view: View, settings: Settings) -> list[Source]:
    others = []
    for stored in view.find(indexes.of_kind(kinds.SOURCE)):
        if key_of(stored) != source.key:
            with suppress(PermanentError):
                others.append(source_from(stored, settings))
    return others


async def git_access(source: Source, api: Api, view: View, settings: Settings) -> GitAccess:
    trust = trust_in(source.key, view, settings)
    try:
        trust.check_host(source.repository)
    except Obstacle as obstacle:
        raise PermanentError(f"spec.repository: {obstacle.standing.message}") from obstacle

    async def data_of(name: str) -> dict[str, bytes]:
        key = Key(kinds.SECRET.name, source.key.namespace, name)
        if secret := await api.get(key):
            return secret_data(secret)
        raise PermanentError(f"{key}, which {source.key} needs, does not exist. Create it.")

    return GitAccess(
        await data_of(source.secret) if source.secret else {},
        await data_of(source.verify_secret) if source.verify_secret else None,
        trust.is_administrator,
    )
