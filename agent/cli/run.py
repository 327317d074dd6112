"""`brokersync run`."""

import sys
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from agent.cli.flags import AgentFlags, ClusterFlags, duration_flag, flag, grouped, listen_address
from agent.cli.source_flags import ForgeFlags, SourceFlags
from agent.model.errors import PermanentError
from agent.model.times import parse_duration


@grouped
def run(
    source: SourceFlags,
    forge: ForgeFlags,
    where: ClusterFlags,
    agent: AgentFlags,
    interval: Annotated[
        str | None, duration_flag("The time between polls. By default 30s.", "Source")
    ] = None,
    schedule: Annotated[
        str | None, flag("A cron expression, in place of --interval.", panel="Source")
    ] = None,
    time_zone: Annotated[str | None, flag("Of --schedule. By default UTC.", panel="Source")] = None,
    verify_interval: Annotated[
        str,
        duration_flag(
            "How often to check that brokers hold what status says. 0 is never.",
            "Brokers",
            allow_zero=True,
        ),
    ] = "0",
    listen: Annotated[
        str | None,
        flag("Serve probes, metrics and webhooks here.", panel="HTTP", metavar="HOST:PORT"),
    ] = None,
    webhook_secret: Annotated[
        str | None, flag("A Secret with the secrets of webhooks.", panel="HTTP")
    ] = None,
    previews: Annotated[
        bool, flag("Comment on each pull request with its diff.", "--previews", panel="Forge")
    ] = False,
    wedged_after: Annotated[
        str, duration_flag("A pass that takes longer fails /healthz.", "HTTP")
    ] = "15m",
    log_format: Annotated[
        Literal["auto", "text", "json"], flag("auto is text on a terminal, else JSON.")
    ] = "auto",
    log_level: Annotated[
        Literal["debug", "info", "warning"], flag("The least that is logged.")
    ] = "info",
) -> None:
    """Run the agent until it is stopped. It serves --repo, and every GitSource in the cluster."""
    import structlog

    from agent.app import Listener, Service
    from agent.cli.logs import log_as_json, log_as_text
    from agent.kube.cluster import Cluster
    from agent.loops.source.own_source import OwnSource
    from agent.loops.source.schedules import trigger_for
    from agent.loops.tasks import StoppedError
    from agent.model.objects import Key
    from agent.model.sources import Source

    if interval and schedule:
        raise PermanentError("Give --interval or --schedule, not both.")
    trigger_for(Source(Key("", "", ""), schedule=schedule or "", time_zone=time_zone or "UTC"))
    if webhook_secret and not listen:
        raise PermanentError("--webhook-secret needs --listen as well.")
    if previews and not (webhook_secret and forge.forge):
        raise PermanentError("--previews needs --forge and --webhook-secret as well.")
    at_forge = (forge.commit_status() or {}) | ({"previews": True} if previews else {})
    timing = {"interval": interval, "schedule": schedule, "timeZone": time_zone}
    spec = source.own_spec(commitStatus=at_forge or None, **timing if source.repo else {})
    own = OwnSource(source.name, spec) if spec else None
    listener = None
    if listen:
        listener = Listener(*listen_address(listen), webhook_secret, parse_duration(wedged_after))
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    (log_as_text if as_text else log_as_json)(log_level)

    async def serve(cluster: Cluster) -> None:
        elect = not agent.no_leader_elect
        settings = replace(
            agent.settings(),
            verify_interval=parse_duration(verify_interval),
            takes_webhooks=bool(webhook_secret),
        )
        await Service(cluster, settings, own, leader_elect=elect).run(listener)

    with suppress(StoppedError):
        where.run(serve)
    structlog.get_logger().info("stopped")
