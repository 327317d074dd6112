"""A diff as a user asks for it, with `brokersync diff` or in the console."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

from agent.core.cluster import indexes
from agent.core.cluster.store import View
from agent.core.diff.partial import add_stand_ins
from agent.core.text.addresses import host_of
from agent.kube.cluster import Cluster
from agent.kube.sight import look, look_within
from agent.loops.ledger.reading import with_need_of_recovery
from agent.loops.source.diff import KINDS, Diff
from agent.loops.source.own_source import OwnSource
from agent.model import kinds
from agent.model.changes import ChangeSet
from agent.model.objects import Json, Key, key_of, spec_of
from agent.model.settings import Settings
from agent.model.sight import Sight

_USUAL_NAME: Final = "default"


@dataclass(frozen=True, slots=True)
class Comparison:
    name: str  # Of the GitSource, with or without its namespace.
    stated: Json  # Fields of its spec. Without a repository, a working tree is compared.
    folder: Path | None = None
    home: str | None = None  # The only namespace to read.
    guess: bool = True  # Then a team need not know where the source of its namespace is.

    async def change_set(self, cluster: Cluster) -> ChangeSet:
        home, spec = self.home, self.stated
        seen = await (look_within(cluster, KINDS, home) if home else look(cluster, KINDS, None))
        cache, sight = seen
        await cache.workloads.load(always=True)
        add_stand_ins(cache.store, sight)
        key, agent_namespace = meant_source(
            self.name, cluster.agent_namespace, cache.store, sight, self.guess
        )
        stored, repository = cache.store.get(key), spec.get("repository", "")
        settings = Settings(agent_namespace, allowed_hosts=(host_of(repository) or "",))
        dry_run = Diff(cluster.api, settings, seen=seen)
        has_repository = repository and not self.folder
        if not has_repository:
            # A working tree stands for the next commit of the source, so that one's settings hold.
            guards = {k: v for k, v in spec.items() if k not in ("repository", "ref", "path")}
            spec = {"repository": ""} | spec_of(stored or {}) | guards
        flagged = OwnSource(key.name, spec)
        own = flagged.as_object(key.namespace, stored)
        own = await with_need_of_recovery(own, cluster.api, settings, flagged.url_for)
        if has_repository:
            return await dry_run.of_repository(own, repository)
        usual = Path(self.stated.get("path") or spec.get("path", "").strip("/"))
        return await dry_run.of_working_tree(own, self.folder or usual)


def meant_source(name: str, agent: str, view: View, sight: Sight, guess: bool) -> tuple[Key, str]:
    """The GitSource that is meant, and the agent's namespace, which is "" if nothing tells."""
    namespace, _, name = name.rpartition("/")
    if not (guess and sight.namespace):
        return Key(kinds.SOURCE.name, namespace or agent, name), agent
    key = Key(kinds.SOURCE.name, namespace or sight.namespace, name)
    known = [key_of(each) for each in view.find(indexes.of_kind(kinds.SOURCE))]
    alike = [each for each in known if name in (each.name, _USUAL_NAME)]
    if not namespace and key not in known and len(alike) == 1:
        [key] = alike
    return key, "" if key in known and key.namespace == sight.namespace else key.namespace
