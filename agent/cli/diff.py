"""`brokersync diff`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agent.cli.flags import ClusterFlags, Output, SourceFlags, TextOrJson, grouped
from agent.model import kinds
from agent.model.objects import Key, spec_of
from agent.model.plans import Plan
from agent.model.settings import Settings


@grouped
def diff(
    source: SourceFlags,
    where: ClusterFlags,
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A working tree, in place of --repo. By default `.`"),
    ] = None,
    output: Output = TextOrJson.TEXT,
) -> None:
    """Show what a sync would do. Exits 0 for no change, 1 for changes, 2 on an error."""
    from agent import app
    from agent.loops.dry_run import DryRun
    from agent.report.plan_json import plan_json
    from agent.report.plan_text import plan_text
    from agent.report.review import review_of

    async def main() -> Plan:
        async with app.connected(where.kubeconfig, where.context, where.agent_namespace) as cluster:
            namespace = cluster.agent_namespace
            dry_run = DryRun(cluster.api, Settings(namespace))
            stored = (await dry_run.load()).get(Key(kinds.SOURCE.name, namespace, source.name))
            spec = source.spec()
            if source.repo and not folder:
                own = app.OwnSource(source.name, spec).as_object(namespace, stored)
                return await dry_run.of_repository(own, spec["repository"])
            # A working tree stands for the next commit of the source, so that one's settings hold.
            guards = {k: v for k, v in spec.items() if k not in ("repository", "ref", "path")}
            spec = {"repository": ""} | spec_of(stored or {}) | guards
            own = app.OwnSource(source.name, spec).as_object(namespace, stored)
            return await dry_run.of_working_tree(own, folder or Path(source.path or "."))

    plan = app.run_until_signalled(main())
    if output is TextOrJson.JSON:
        typer.echo(json.dumps(plan_json(plan), indent=2))
    else:
        wanted = sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR"))
        colour = wanted and not os.environ.get("NO_COLOR")
        typer.echo(plan_text(review_of(plan), colour=colour), color=colour)
    raise typer.Exit(2 if plan.errors else int(bool(plan.changes or plan.open_holds)))
