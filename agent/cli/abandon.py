"""`brokersync abandon`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Final

from agent.cli import targets
from agent.cli.consent import Yes, ask_first, say
from agent.cli.flags import ClusterFlags, grouped
from agent.core.cluster.ownership import owner_of
from agent.model import kinds, names
from agent.model.errors import PermanentError, StaleError, TransientError
from agent.model.objects import Json, is_deleting, key_of, spec_of, uid_of

if TYPE_CHECKING:
    from agent.kube.api import Api
    from agent.kube.cluster import Cluster

_KINDS: Final = (kinds.INSTANCE, kinds.BINDING, kinds.RETAINED)
_DELETE_TRIES: Final = 20


@grouped
def abandon(
    target: targets.Target,
    where: ClusterFlags,
    namespace: targets.Namespace = None,
    yes: Yes = False,
) -> None:
    """Let go of an instance or binding without calling its broker, or forget a retained one."""

    async def find(cluster: "Cluster") -> tuple[Json, bool]:
        obj = await targets.find_one(cluster.api, target, _KINDS, namespace or cluster.namespace)
        return obj, await _is_still_declared(cluster.api, obj)

    obj, declared = where.run(find)
    is_record = obj["kind"] == kinds.RETAINED.name
    ask_first(_forgetting(obj) if is_record else _letting_go(obj, declared), "Go ahead?", yes=yes)
    where.run(lambda cluster: _delete(cluster.api, obj))
    say(f"Forgot {key_of(obj)}." if is_record else f"Asked the agent to let go of {key_of(obj)}.")


async def _is_still_declared(api: "Api", obj: Json) -> bool:
    from agent.core.prune.holds import leaving_at_baseline

    owner = owner_of(obj)
    source = await api.get(owner) if owner else None
    return source is not None and not leaving_at_baseline(source, [obj])


def _letting_go(obj: Json, declared: bool) -> Iterator[str]:
    yield f"{key_of(obj)} is deleted, and its broker is not told."
    if obj["kind"] == kinds.BINDING.name:
        yield "Its credentials are not revoked now. Its instance, if that stays, tries again."
    yield "A RetainedInstance records what the broker may still hold, and charge for."
    if declared:
        yield (
            f"Warning: {owner_of(obj)} still declares it, so it comes back with the next sync. "
            "Remove it from Git first."
        )


def _forgetting(record: Json) -> Iterator[str]:
    spec = spec_of(record)
    broker = spec.get("broker") or "its broker"
    yield f"{key_of(record)} is deleted, and {broker} is not told. Nothing else remembers:"
    if origin := spec.get("origin"):
        was = f"{origin['namespace']}/{origin['name']}"
        yield f"  the instance {spec['externalID']}, which was {was}"
    yield from (f"  the binding {id_}" for id_ in spec.get("bindings") or ())


async def _tell_the_ledger(api: "Api", obj: Json) -> None:
    """An instance's record names the user. A binding or a record leaves nothing that could."""
    from agent.core.ledger.binding_ids import ids_of
    from agent.core.ledger.named_ids import source_of
    from agent.kube.annotating import annotate, signature

    owner = source_of(obj) if obj["kind"] != kinds.INSTANCE.name else None
    if owner and (source := await api.get(owner)) and "ledger" in spec_of(source):
        ids = (ids_of(obj).current, *spec_of(obj).get("bindings", ()))
        await annotate(api, source, await signature(api, source, names.ABANDON, *ids))


async def _delete(api: "Api", obj: Json) -> None:
    """The annotation goes first, so that the deletion cannot reach the broker."""
    from agent.kube.annotating import annotate, signature

    key, uid = key_of(obj), uid_of(obj)
    with suppress(PermanentError):  # Not everyone who may abandon may write to the source.
        await _tell_the_ledger(api, obj)
    signed = await signature(api, obj, names.ABANDON, uid)
    for _ in range(_DELETE_TRIES):
        obj = await annotate(api, obj, {names.ABANDON: uid} | signed)
        try:
            if not is_deleting(obj):
                await api.delete(obj)
        except StaleError:
            continue
        return
    raise TransientError(f"{key} keeps changing, so it was not deleted. Try again.")
