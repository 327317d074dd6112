"""`brokersync retry`."""

from typing import TYPE_CHECKING, Final

from agent.cli import targets
from agent.cli.consent import say
from agent.cli.flags import ClusterFlags, grouped
from agent.core.cluster.conditions import health_of
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.health import Progress
from agent.model.objects import Json, status_of

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster

_KINDS: Final = (kinds.INSTANCE, kinds.BINDING, *kinds.BROKERS, kinds.RETAINED)


@grouped
def retry(target: targets.Target, where: ClusterFlags, namespace: targets.Namespace = None) -> None:
    """Try a stalled object again now. For a broker, also fetch its catalog again."""
    from agent.core.lifecycle.requests import Wish
    from agent.loops.asking import ask

    async def nudge(cluster: "Cluster") -> None:
        found = await targets.find_all(cluster.api, target, _KINDS, namespace or cluster.namespace)
        for obj in _meant(target, found):
            say(await ask(cluster.api, Wish.RETRY, obj))

    where.run(nudge)


def _meant(target: str, found: list[Json]) -> list[Json]:
    """An instance and its binding often share a name, which then means those in trouble."""
    meant = found if len(found) == 1 else [obj for obj in found if _is_held_up(obj)]
    if not meant:
        raise PermanentError(
            f"Nothing called `{target}` is stalled. "
            f"To retry one all the same, write {targets.choices(found)}."
        )
    return meant


def _is_held_up(obj: Json) -> bool:
    backing_off = (status_of(obj).get("journal") or {}).get("setbacks")
    return bool(backing_off) or health_of(obj).progress in (Progress.STALLED, Progress.FAILED)
