"""`brokersync sync`."""

import json
from typing import Annotated

import typer

from agent.cli.consent import say
from agent.cli.flags import AgentFlags, ClusterFlags, Output, duration_flag, grouped
from agent.cli.source_flags import ForgeFlags, SourceFlags
from agent.model.sight import Sight
from agent.model.times import parse_duration


@grouped
def sync(
    source: SourceFlags,
    forge: ForgeFlags,
    where: ClusterFlags,
    agent: AgentFlags,
    timeout: Annotated[str, duration_flag("When to stop waiting.")] = "10m",
    output: Output = "text",
) -> None:
    """Sync once, through to the brokers. Exits 0 if converged, 1 if not yet, 2 on an error."""
    from agent.app import Service
    from agent.cli.logs import log_progress
    from agent.cli.one_pass import OnePass
    from agent.kube.cluster import Cluster
    from agent.loops.source.own_source import OwnSource
    from agent.loops.tasks import StoppedError
    from agent.report.origin import origin_json, origin_with_sources
    from agent.report.outcome import outcome_json, outcome_lines

    log_progress()
    spec = source.own_spec(commitStatus=forge.commit_status())
    own = OwnSource(source.name, spec) if spec else None
    one_pass = OnePass(parse_duration(timeout), whole_cluster=own is None)

    async def serve(cluster: Cluster) -> Sight:
        elect = not agent.no_leader_elect
        service = Service(cluster, agent.settings(), own, leader_elect=elect)
        await one_pass.run(service.sync(one_pass.supervise, one_pass))
        return Sight(cluster.name)

    try:
        sight = where.run(serve)
    except StoppedError as stopped:
        typer.echo(str(stopped), err=True)
        raise typer.Exit(1) from None
    outcome = one_pass.outcome()
    if output == "json":
        typer.echo(json.dumps(outcome_json(outcome) | origin_json(sight), indent=2))
    else:
        if outcome.change_sets:  # Otherwise it is an error, which takes one line.
            say(origin_with_sources(sight, outcome.sources))
        typer.echo("\n".join(outcome_lines(outcome)))
    raise typer.Exit(outcome.exit_code)
