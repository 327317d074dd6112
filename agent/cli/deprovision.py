"""`brokersync deprovision`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from agent.cli import targets
from agent.cli.consent import Yes, ask_first, say
from agent.cli.flags import ClusterFlags, grouped
from agent.model import kinds, names
from agent.model.errors import PermanentError
from agent.model.journal import Verb
from agent.model.marks import Deprovision, bin_mark, early_request
from agent.model.objects import Json, Key, key_of, spec_of, uid_of
from agent.model.times import format_time

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster


@grouped
def deprovision(
    retained: Annotated[
        str, typer.Argument(help="The NAMESPACE/NAME that it had in Git, or a RetainedInstance.")
    ],
    where: ClusterFlags,
    namespace: targets.Namespace = None,
    yes: Yes = False,
) -> None:
    """Destroy an instance that is retained or in the recycle bin, and its data."""
    from agent.kube.annotating import annotate, signature

    async def find(cluster: "Cluster") -> tuple[Json, list[str]]:
        home = namespace or cluster.namespace
        among = [kinds.INSTANCE, kinds.RETAINED]
        obj = _chosen(retained, await targets.find_all(cluster.api, retained, among, home))
        if bin_mark(obj):
            _check_not_held(obj, await targets.list_all(cluster.api, [kinds.SOURCE]))
        else:
            _check(obj, await targets.list_all(cluster.api, [kinds.INSTANCE]))
        return obj, _check_policies(obj, await _policies_of(obj, cluster), datetime.now(UTC))

    async def ask(cluster: "Cluster") -> None:
        request = early_request(obj, mark) if mark else {names.DEPROVISION: uid_of(obj)}
        signed = await signature(cluster.api, obj, names.DEPROVISION, *request.values())
        await annotate(cluster.api, obj, request | signed)

    obj, delays = where.run(find)
    mark = bin_mark(obj)
    consequences = _early_consequences(obj, mark) if mark else _consequences(obj)
    ask_first([*consequences, *delays], "Go ahead?", yes=yes)
    where.run(ask)
    say(f"Asked the agent to do it. {key_of(obj)} goes once the broker has finished.")


def _chosen(target: str, found: list[Json]) -> Json:
    removed = [obj for obj in found if obj["kind"] == kinds.RETAINED.name or bin_mark(obj)]
    if not removed:
        raise PermanentError(
            f"{key_of(found[0])} is neither retained nor in the recycle bin. "
            "To destroy a declared instance, remove it from Git."
        )
    if len(removed) > 1:
        raise PermanentError(f"`{target}` is ambiguous. Write {targets.choices(removed)}.")
    return removed[0]


def _check_not_held(instance: Json, sources: list[Json]) -> None:
    from agent.core.cluster.store import Store
    from agent.core.prune.holds import hold_on

    if hold := hold_on(instance, Store(sources)):
        raise PermanentError(f"{key_of(instance)} is held. {hold.cause}. {hold.remedy}")


async def _policies_of(obj: Json, cluster: "Cluster") -> list[Json]:
    """None that this user cannot see. The agent obeys them in any case."""
    from agent.core.cluster.store import Store
    from agent.core.ledger.records import home_of
    from agent.core.policy.origins import policies_of

    home = home_of(obj)
    if not home:  # A record of bindings alone.
        return []
    try:
        policies = await targets.list_all(cluster.api, [kinds.POLICY])
        namespace = await cluster.api.get(Key(kinds.NAMESPACE.name, "", home)) if policies else None
    except PermanentError:
        return []
    return policies_of(obj, Store(filter(None, [*policies, namespace])))


def _check_policies(obj: Json, policies: list[Json], now: datetime) -> list[str]:
    """Refuses what they forbid. What only waits for a window is a line for the user to read."""
    from agent.core.ledger.records import retained_at
    from agent.core.policy.floors import check_unprotected, end_of_grace
    from agent.core.policy.verdicts import Refusal, titled
    from agent.core.policy.windows import window_delay

    key, mark = key_of(obj), bin_mark(obj)
    try:
        check_unprotected(policies)
        end = end_of_grace(policies, (mark.grace_began or now) if mark else retained_at(obj))
        delay = window_delay(policies, Verb.DEPROVISION, now)
    except Refusal as refusal:
        raise PermanentError(f"{key} is kept: {refusal.message}. Nothing was done.") from refusal
    if end.policies and end.at > now:
        by_itself = mark or "deleteAfter" in spec_of(obj)
        later = "It is deprovisioned by itself at its deadline" if by_itself else "Ask again then"
        raise PermanentError(
            f"The grace period of {titled(end.policies)} keeps {key} until {format_time(end.at)}, "
            f"so nothing was done. {later}. To destroy it sooner, an administrator must shorten "
            "spec.deletion.grace there, or leave its namespace out of spec.namespaceSelector."
        )
    override = f"brokersync override {key.kind.lower()}/{key.path} --reason WHY"
    return [f"It waits for {delay.awaited}.", f"To end that wait: {override}"] if delay else []


def _early_consequences(instance: Json, mark: Deprovision) -> Iterator[str]:
    until = format_time(mark.delete_after)
    yield f"{key_of(instance)} is in the recycle bin, where it can be restored until {until}."
    yield "If a fetch shows that Git still does not declare it, the broker is asked now to:"
    yield f"  deprovision {spec_of(instance).get('externalID')}. Its data is destroyed."


def _check(record: Json, instances: list[Json]) -> None:
    from agent.core.authoring.pinning import id_in_use

    key, spec = key_of(record), spec_of(record)
    if not spec.get("broker"):
        raise PermanentError(
            f"{key} does not say which broker holds it. Declare the instance again and then "
            "remove it from Git, or forget the record with `brokersync abandon`."
        )
    for user in instances if spec.get("origin") else ():
        if id_in_use(user) == spec["externalID"]:
            raise PermanentError(f"{key} is out of date: {key_of(user)} uses that instance.")


def _consequences(record: Json) -> Iterator[str]:
    spec = spec_of(record)
    yield f"The broker {spec['broker']} is asked to:"
    yield from (f"  unbind {id_}" for id_ in spec.get("bindings") or ())
    if origin := spec.get("origin"):
        was = f"{origin['namespace']}/{origin['name']}"
        yield f"  deprovision {spec['externalID']}, which was {was}. Its data is destroyed."
