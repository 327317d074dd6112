"""`brokersync status`."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Final

import typer

from agent.cli import targets
from agent.cli.flags import AgentTimeout, ClusterFlags, Output, flag, grouped
from agent.model import kinds
from agent.model.errors import PermanentError
from agent.model.objects import Json
from agent.model.sight import Sight
from agent.model.times import parse_duration
from agent.report.origin import origin_json, origin_line, unseen_lines
from agent.report.plain import plain

if TYPE_CHECKING:
    from rich.console import RenderableType

    from agent.core.cluster.store import View

_EXPLAINED: Final = (kinds.INSTANCE, kinds.BINDING, *kinds.BROKERS, kinds.SOURCE)


@grouped
def status(
    where: ClusterFlags,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[[KIND/][NAMESPACE/]NAME]", help="Explain this object alone."),
    ] = None,
    namespace: Annotated[str | None, flag("Only this namespace.", "--namespace", "-n")] = None,
    watch: Annotated[bool, flag("Keep it up to date until Ctrl-C.", "--watch", "-w")] = False,
    output: Output = "text",
    agent_timeout: AgentTimeout = "5s",
) -> None:
    """Show sources, holds, brokers, instances, bindings, what is retained, and the recycle bin."""
    import asyncio

    from rich.console import Console
    from rich.live import Live

    from agent.cli.logs import log_as_text
    from agent.kube.cache import Cache, RestoredError
    from agent.kube.cluster import Cluster
    from agent.kube.excerpts import ask_for_excerpt
    from agent.kube.sight import look
    from agent.loops.tasks import StoppedError, while_running
    from agent.report.excerpts import with_excerpt

    log_as_text()
    console = Console()

    async def load(cluster: Cluster) -> None:
        home = namespace or cluster.namespace
        stated = targets.namespace_in(target or "", _EXPLAINED)
        report = (
            partial(_explained, target, home)
            if target is not None
            else partial(_overview, namespace, cluster.agent_namespace)
        )
        while True:
            cache, sight = await look(cluster, (*_EXPLAINED, kinds.RETAINED), stated or home)
            await cache.workloads.load(always=True)
            if not watch:
                view, sight = await complete(cache, sight)
                show(report(view, sight), sight)
                return
            with suppress(RestoredError):
                await while_running(follow(cache, sight, report), cache.follow())

    async def complete(cache: Cache, sight: Sight) -> tuple["View", Sight]:
        if not sight.namespace:
            return cache.store, sight
        excerpt = await ask_for_excerpt(cache.api, sight.namespace, parse_duration(agent_timeout))
        return with_excerpt(cache.store, sight, excerpt)

    def show(report: Json, sight: Sight) -> None:
        if output == "json":
            typer.echo(json.dumps(report, indent=None if watch else 2))
        else:
            # In a pipe, a line is never folded.
            wide = console if console.is_terminal else Console(width=10_000)
            wide.print(_text(report, sight, namespace))

    async def follow(cache: Cache, own: Sight, report_of: Callable[["View", Sight], Json]) -> None:
        changed, shown = asyncio.Event(), None
        cache.store.listeners.append(lambda *_: changed.set())
        redraws = console.is_terminal and output == "text"
        with Live(console=console if redraws else Console(quiet=True), auto_refresh=False) as live:
            while True:
                view, sight = await complete(cache, own)
                report = report_of(view, sight)
                if redraws:
                    live.update(_text(report, sight, namespace), refresh=True)
                elif report != shown:
                    show(report, sight)
                shown = report
                with suppress(TimeoutError):  # Times run on, and an excerpt cannot be watched.
                    is_timed = "objects" in report or report["recycleBin"] or own.namespace
                    await asyncio.wait_for(changed.wait(), 10 if is_timed else None)
                await asyncio.sleep(2 if own.namespace else 0.2)  # Each look asks the agent.
                changed.clear()

    with suppress(StoppedError):
        where.run(load)


def _overview(namespace: str | None, agent_namespace: str, view: "View", sight: Sight) -> Json:
    from agent.report.excerpts import overview_in_sight

    return overview_in_sight(view, sight, namespace, agent_namespace) | origin_json(sight)


def _explained(target: str, home: str, view: "View", sight: Sight) -> Json:
    from agent.report.excerpts import overview_in_sight
    from agent.report.explanation import explanations

    keys = list(targets.possible_keys(target, _EXPLAINED, home))
    if found := explanations(overview_in_sight(view, sight), keys, view, sight):
        return {"objects": found} | origin_json(sight)
    if sight.excerpt.failure:
        raise PermanentError(
            f"`{target}` names no object in the namespace {sight.namespace}. It may be retained, "
            "or held back by its source. With your rights, this could not see "
            f"{'; '.join(sight.unseen)}."
        )
    within = f"the namespace {sight.namespace} of " * bool(sight.namespace)
    raise PermanentError(
        f"`{target}` names nothing in {within}the cluster {sight.cluster}. "
        "Write NAMESPACE/NAME; `brokersync status` lists what there is. "
        "If you have declared it, `brokersync diff` shows whether its file is read."
    )


def _text(report: Json, sight: Sight, namespace: str | None) -> "RenderableType":
    from rich.console import Group
    from rich.text import Text

    from agent.report.explanation import explanation_lines
    from agent.report.overview import SECTIONS, overview_tables

    origin, now = plain(origin_line(sight, namespace)), datetime.now(UTC)
    parts: list[RenderableType]
    if "objects" in report:
        parts = [Text(origin), *map(Text, explanation_lines(report["objects"], now))]
    elif any(report[section] for section in SECTIONS):
        parts = [Text(origin), "", overview_tables({each: report[each] for each in SECTIONS}, now)]
    elif sight.namespace or namespace:
        parts = [Text(f"{origin}: No instance, binding, broker or source is in it.")]
    else:
        parts = [Text(f"{origin}: Nothing yet. Start with: brokersync sync --repo URL")]
    unseen = [Text(plain(line), style="dim") for line in unseen_lines(sight)]
    return Group(*parts, *([""] if unseen else []), *unseen)
