"""`brokersync run`."""

import sys
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

from agent.cli.flags import AgentFlags, ClusterFlags, SourceFlags, duration_flag, flag, grouped
from agent.model.errors import PermanentError


class LogFormat(StrEnum):
    AUTO = "auto"
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


@grouped
def run(
    source: SourceFlags,
    where: ClusterFlags,
    flags: AgentFlags,
    interval: Annotated[
        str | None,
        duration_flag("The time between polls. By default 30s.", "Source", allow_zero=False),
    ] = None,
    schedule: Annotated[
        str | None, flag("A cron expression, in place of --interval.", panel="Source")
    ] = None,
    time_zone: Annotated[str | None, flag("Of --schedule. By default UTC.", panel="Source")] = None,
    log_format: Annotated[
        LogFormat, flag("auto is text on a terminal, else JSON.")
    ] = LogFormat.AUTO,
    log_level: Annotated[LogLevel, flag("The least that is logged.")] = LogLevel.INFO,
) -> None:
    """Run the agent until it is stopped. It serves --repo, and every GitSource in the cluster."""
    import asyncio

    import structlog

    from agent import app
    from agent.cli.logs import log_as_json, log_as_text
    from agent.loops.schedules import trigger_for
    from agent.model.objects import Key
    from agent.model.sources import Source

    if interval and schedule:
        raise PermanentError("Give --interval or --schedule, not both.")
    trigger_for(Source(Key("", "", ""), schedule=schedule or "", time_zone=time_zone or "UTC"))
    spec = (
        source.own_spec(interval=interval, schedule=schedule, timeZone=time_zone)
        if source.repo
        else source.own_spec()
    )
    as_text = log_format is LogFormat.TEXT or (log_format is LogFormat.AUTO and sys.stderr.isatty())
    (log_as_text if as_text else log_as_json)(log_level.value)

    async def forever(agent: app.Agent) -> None:
        structlog.get_logger().info("running", namespace=agent.runtime.settings.agent_namespace)
        await asyncio.Future()

    async def main() -> None:
        async with app.connected(where.kubeconfig, where.context, where.agent_namespace) as cluster:
            await app.serve(
                cluster,
                flags.settings(),
                app.OwnSource(source.name, spec) if spec else None,
                forever,
                scheduled=True,
                leader_elect=not flags.no_leader_elect,
            )

    with suppress(app.StoppedError):
        app.run_until_signalled(main())
    structlog.get_logger().info("stopped")
