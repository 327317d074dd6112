"""`brokersync history`."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from agent.cli.flags import ClusterFlags, Output, flag, grouped, listed
from agent.cli.source_flags import SourceFlags, spec_over
from agent.model import kinds
from agent.model.commits import GitAccess
from agent.model.errors import PermanentError
from agent.model.history import SourceHistory
from agent.model.objects import Json, Key, key_of, spec_of
from agent.model.settings import Settings
from agent.model.sight import Sight
from agent.model.times import format_time, parse_duration, parse_time

if TYPE_CHECKING:
    from agent.kube.cluster import Cluster


@dataclass(frozen=True)
class _AnySource(SourceFlags):
    name: Annotated[
        str, flag("The GitSource, as [NAMESPACE/]NAME. By default all.", panel="Source")
    ] = ""


@grouped
def history(
    source: _AnySource,
    where: ClusterFlags,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[NAMESPACE/NAME]", help="An instance or a binding, even if gone."),
    ] = None,
    namespace: Annotated[str | None, flag("Only this namespace.", "--namespace", "-n")] = None,
    since: Annotated[
        str | None, flag("A duration such as 7d, or a date or time, in UTC unless it has a zone.")
    ] = None,
    output: Output = "text",
    allow_host: Annotated[
        list[str] | None, flag("A host that tenants may name, or *.domain.", panel="Cluster")
    ] = None,
) -> None:
    """Show who changed what, when, by which commit, who approved it, and how it ended.

    It only reads. With --repo and --ledger it needs no cluster.
    """
    from agent.core.history.selection import selected, within
    from agent.loops.history import ledger_history
    from agent.report.history import history_json, history_origin, history_text

    if target is not None and not re.fullmatch("[^/]+/[^/]+", target):
        raise PermanentError(f"`{target}` is not a NAMESPACE/NAME. Write one such as shop/orders.")
    start, spec = None if since is None else _moment(since), source.spec()
    url = spec.get("ledger", {}).get("repository") or spec.get("repository")
    if source.ledger and url and not (source.git_secret or source.ledger_secret):
        histories, sight = [ledger_history(url, source.ledger, GitAccess())], None
    else:
        hosts, home = listed(allow_host), namespace or (target and target.partition("/")[0])
        histories, sight = where.run(lambda on: _through(on, source.name, spec, hosts, home))
    if only := (sight and sight.namespace) or namespace:
        histories = within(histories, only)
    events = selected(histories, target, start)
    if output == "json":
        typer.echo(json.dumps(history_json(histories, events, sight), indent=2))
    else:
        scope = f" about {target}" * bool(target) + (
            f" since {format_time(start)}" if start else ""
        )
        typer.echo(history_text(histories, events, scope))
        typer.echo(history_origin(histories, sight))


def _moment(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return parse_time(text).astimezone(UTC)
    raise PermanentError(
        f"--since cannot read `{text}`. Write a duration such as 7d, "
        "a date such as 2025-03-01, or a time such as 2025-03-01T14:30:00Z."
    )


async def _through(
    cluster: "Cluster", name: str, stated: Json, hosts: tuple[str, ...], home: str | None
) -> tuple[list[SourceHistory], Sight]:
    from agent.core.cluster import indexes
    from agent.core.diff.partial import add_stand_ins
    from agent.core.history.overrides import with_overrides
    from agent.kube.sight import look
    from agent.loops.history import history_of, team_history_of
    from agent.loops.source.own_source import OwnSource

    among = (kinds.SOURCE, kinds.NAMESPACE, kinds.INSTANCE, kinds.BINDING, kinds.RETAINED)
    cache, sight = await look(cluster, (*among, kinds.POLICY), home)
    add_stand_ins(view := cache.store, sight)
    settings = Settings(cluster.agent_namespace, allowed_hosts=hosts)
    read = team_history_of if sight.namespace else history_of
    sources = sorted(view.find(indexes.of_kind(kinds.SOURCE)), key=key_of)
    if not (name or stated) and (sources or sight.namespace):
        histories = [await read(each, cluster.api, view, settings, str) for each in sources]
        return [with_overrides(each, view) for each in histories], sight
    namespace, _, name = (name or "default").rpartition("/")
    key = Key(kinds.SOURCE.name, namespace or cluster.agent_namespace, name)
    stored = view.get(key)
    own = OwnSource(name, spec_over(spec_of(stored or {}), stated))
    if "repository" in own.spec:
        stored = own.as_object(key.namespace, stored)
    elif stored is None:
        is_unseen = sight.namespace not in ("", key.namespace)
        fact = f"You may not read {key}" if is_unseen else f"There is no {key}"
        raise PermanentError(
            f"{fact}. Check --agent-namespace and --name, or give --repo and --ledger."
        )
    only = await read(stored, cluster.api, view, settings, own.url_for)
    return [with_overrides(only, view)], sight
