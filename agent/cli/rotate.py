"""`brokersync rotate`."""

from typing import TYPE_CHECKING, Annotated

from agent.cli import targets
from agent.cli.consent import say
from agent.cli.flags import ClusterFlags, flag, grouped
from agent.model import kinds

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster


@grouped
def rotate(
    binding: targets.Target,
    where: ClusterFlags,
    namespace: targets.Namespace = None,
    now: Annotated[
        bool, flag("For a leak: revoke the old ones at once, whatever still uses them.")
    ] = False,
) -> None:
    """Replace a binding's credentials. The old ones keep working for --rotation-overlap."""
    from agent.core.lifecycle.requests import Wish
    from agent.loops.asking import ask

    async def replace(cluster: "Cluster") -> None:
        home = namespace or cluster.namespace
        obj = await targets.find_one(cluster.api, binding, [kinds.BINDING], home)
        say(await ask(cluster.api, Wish.ROTATE_NOW if now else Wish.ROTATE, obj))

    where.run(replace)
