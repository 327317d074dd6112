"""`brokersync override`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Final

from agent.cli import targets
from agent.cli.consent import say
from agent.cli.flags import ClusterFlags, flag, grouped
from agent.core.cluster.conditions import health_of
from agent.core.policy.overrides import STATUS_FIELD, Override, override_note
from agent.model import kinds
from agent.model.errors import PermanentError, StaleError, TransientError
from agent.model.objects import Json, Key, key_of, status_of, with_annotations
from agent.model.times import format_time

if TYPE_CHECKING:
    from agent.kube.api import Api
    from agent.kube.cluster import Cluster

_KINDS: Final = (kinds.INSTANCE, kinds.BINDING, kinds.RETAINED)
_LONGEST_REASON: Final = 500


@grouped
def override(
    target: targets.Target,
    where: ClusterFlags,
    reason: Annotated[str, flag("Why it cannot wait. The policy keeps this, with your name.")],
    namespace: targets.Namespace = None,
) -> None:
    """Let one change through that waits for a policy's window or upgrade wave."""
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise PermanentError(f"Give a --reason of up to {_LONGEST_REASON} characters.")

    async def ask(cluster: "Cluster") -> None:
        from agent.kube.identity import current_user

        found = await targets.find_all(cluster.api, target, _KINDS, namespace or cluster.namespace)
        obj = _waiting(target, found)
        delayed, time = status_of(obj)[STATUS_FIELD], format_time(datetime.now(UTC))
        user = await current_user(cluster.api)
        entry = Override(delayed["id"], str(key_of(obj)), user, time, reason.strip())
        for name in delayed["policies"]:
            await _note(cluster.api, Key(kinds.POLICY.name, "", name), entry)
            say(f"ServicePolicy {name} lets this one change of {key_of(obj)} through, for {user}.")

    where.run(ask)


def _waiting(target: str, found: list[Json]) -> Json:
    waiting = [obj for obj in found if STATUS_FIELD in status_of(obj)]
    if len(waiting) > 1:
        raise PermanentError(f"`{target}` is ambiguous. Write {targets.choices(waiting)}.")
    if not waiting:
        raise PermanentError(
            f"{key_of(found[0])} waits for no window or wave ({health_of(found[0]).reason}). "
            "Sync the change first. Neither a refusal nor a grace period can be lifted."
        )
    return waiting[0]


async def _note(api: "Api", key: Key, entry: Override) -> None:
    """Adds to the list as it is now, so that nobody else's entry is lost."""
    if policy := await api.get(key):
        try:
            await api.write(with_annotations(policy, {**override_note(policy, entry)}))
        except StaleError as error:
            raise TransientError(f"{key} has just been changed. Try again.") from error
