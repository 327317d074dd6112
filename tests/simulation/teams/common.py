"""The model cluster, as the chart's developer role sees it from the namespace shop."""

from datetime import timedelta

from agent.core.diff.partial import add_stand_ins
from agent.kube.cluster import Cluster
from agent.kube.excerpts import ask_for_excerpt
from agent.kube.sight import look
from agent.loops.requests import Requests
from agent.loops.source.diff import KINDS, Diff
from agent.model import kinds
from agent.model.errors import ForbiddenError
from agent.model.objects import key_of
from agent.model.sight import ClusterName
from agent.report.diff.review import review_of
from agent.report.excerpts import with_excerpt
from tests.simulation.chaos import Chaos
from tests.simulation.model_api import ModelApi
from tests.simulation.world import SOURCE

CATALOG = (kinds.CLUSTER_CLASS, kinds.CLUSTER_PLAN, kinds.POLICY)


class TeamApi(ModelApi):
    def __init__(self, sim, shared, home=""):
        super().__init__(sim.cluster, Chaos(0, sim.note), [])
        self._sim, self._shared, self._home = sim, shared, home

    def within(self, namespace):
        return TeamApi(self._sim, self._shared, namespace)

    async def list(self, kind):
        if not (kind in self._shared or (kind.namespaced and self._home == "shop")):
            raise ForbiddenError("The cluster refuses: it is forbidden")
        objects, version = await super().list(kind)
        return [obj for obj in objects if key_of(obj).namespace in ("", "shop")], version

    async def get(self, key):
        if key.kind == kinds.SECRET.name or "shop" not in (key.namespace, key.name):
            raise ForbiddenError("The cluster refuses: it is forbidden")
        return await super().get(key)

    async def request(self, method, path, body=None, **_):
        if path == f"/apis/{kinds.OWN_API}":
            return {"resources": [{"name": kinds.POLICY.plural}]}
        raise ForbiddenError("The cluster refuses: it is forbidden")


def seen(sim, *, team=True, shared=CATALOG):
    """The cache and the sight of a command."""
    api = TeamApi(sim, shared) if team else ModelApi(sim.cluster, Chaos(0, sim.note), [])
    cluster = Cluster(api, "agent", "shop", api, ClusterName("model", "https://model.test"))
    return sim.loop.run_aside(look(cluster, KINDS, None))


def told(sim, *, answers=True):
    """The view and the sight of a team without the role brokersync-catalog that asks the agent."""
    cache, sight = seen(sim, shared=())
    serving = sim.loop.create_task(Requests(sim.runtime).run()) if answers else None
    asking = sim.loop.create_task(ask_for_excerpt(cache.api, "shop", timedelta(seconds=5)))
    sim.run_for(6)
    if serving:
        serving.cancel()
    return with_excerpt(cache.store, sight, asking.result())


def review(sim, source=SOURCE, repository="/repository", **rights):
    cache, sight = seen(sim, **rights)
    add_stand_ins(cache.store, sight)
    checkout = sim._checkout_under(Chaos(0, sim.note))
    diff = Diff(cache.api, sim.settings, checkout, sim.loop.now, (cache, sight))
    blank = {"kind": source.kind, "metadata": {"namespace": source.namespace, "name": source.name}}
    stored = (cache.store.get(source) or blank) | {"spec": {"repository": repository}}
    return review_of(sim.loop.run_aside(diff.of_repository(stored, repository)))
