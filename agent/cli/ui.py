"""`brokersync ui`."""

from contextlib import suppress
from typing import Annotated

import typer

from agent.cli.flags import ClusterFlags, flag, grouped, listen_address


@grouped
def ui(
    where: ClusterFlags,
    listen: Annotated[
        str, flag("By default, any free port on loopback.", metavar="HOST:PORT", show_default=False)
    ] = "127.0.0.1:0",
    no_open: Annotated[bool, flag("Only print the link, and open no browser.")] = False,
    external_url: Annotated[
        str | None,
        flag(
            "Serve behind an authenticating proxy at this URL, with each user's bearer token.",
            panel="Behind a proxy",
            metavar="URL",
        ),
    ] = None,
    max_views: Annotated[
        int, flag("Keep what this many users see in memory.", panel="Behind a proxy", min=1)
    ] = 20,
) -> None:
    """Open the web console. It may see and do exactly what you may."""
    from agent.cli.logs import log_as_json, log_as_text
    from agent.loops.tasks import StoppedError, run_until_signalled

    host, port = listen_address(listen)
    with suppress(StoppedError):
        if external_url:
            log_as_json()
            run_until_signalled(_serve_behind_proxy(where, host, port, external_url, max_views))
        else:
            log_as_text()
            run_until_signalled(serve_locally(where, host, port, opens_browser=not no_open))


async def serve_locally(where: ClusterFlags, host: str, port: int, *, opens_browser: bool) -> None:
    """Prints the link, and serves until it is cancelled."""
    import asyncio
    import threading
    import webbrowser
    from functools import partial

    from agent.console.access import LocalAccess
    from agent.console.server import console
    from agent.kube.cluster import connected

    links: list[str] = []

    def announce(link: str) -> None:
        lead = "For another browser," if links else "The console runs until Ctrl-C. To see it,"
        typer.echo(f"{lead} open this link, which works once:\n{link}")
        links.append(link)

    access = LocalAccess(host, announce)
    async with connected(where.kubeconfig, where.context, where.agent_namespace) as cluster:
        # `kubectl config use-context` must not move an open page to another cluster.
        context = cluster.name.context or None
    connect = partial(connected, where.kubeconfig, context, where.agent_namespace)
    async with console(access, lambda _: connect(), host, port):
        if opens_browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=links[:1], daemon=True).start()
        await asyncio.Future()


async def _serve_behind_proxy(
    where: ClusterFlags, host: str, port: int, url: str, most_views: int
) -> None:
    import asyncio
    from functools import partial

    import structlog

    from agent.console.access import ProxyAccess
    from agent.console.server import console
    from agent.kube.cluster import connected

    access = ProxyAccess(url)
    connect = partial(connected, where.kubeconfig, where.context, where.agent_namespace)
    async with connect("unused"):  # A faulty kubeconfig fails now. Nothing is sent.
        pass
    async with console(access, connect, host, port, most_views) as bound:
        structlog.get_logger().info("listening", host=host, port=bound)
        await asyncio.Future()
