"""The entry point. Commands import what is slow to load only when they run."""

import sys
from typing import Any

import typer

from agent.cli.abandon import abandon
from agent.cli.approve import approve
from agent.cli.crds import crds
from agent.cli.demo import demo
from agent.cli.deprovision import deprovision
from agent.cli.diff import diff
from agent.cli.export import export
from agent.cli.marketplace import marketplace
from agent.cli.pin import pin
from agent.cli.retry import retry
from agent.cli.rotate import rotate
from agent.cli.run import run
from agent.cli.status import status
from agent.cli.sync import sync
from agent.cli.validate import validate
from agent.model.errors import BrokersyncError
from agent.report.plain import plain

COMMANDS = (
    demo,
    crds,
    validate,
    diff,
    sync,
    run,
    status,
    marketplace,
    export,
    approve,
    pin,
    retry,
    rotate,
    abandon,
    deprovision,
)


def command_line() -> Any:
    app = typer.Typer(
        help="Keep service instances and bindings in line with a Git repository.",
        no_args_is_help=True,
        add_completion=False,
    )
    for command in COMMANDS:
        app.command()(command)
    group: Any = typer.main.get_command(app)
    for command in group.commands.values():
        for parameter in command.params:
            if (name := parameter.opts[0]).startswith("--"):
                parameter.envvar = f"BROKERSYNC_{name[2:].replace('-', '_').upper()}"
                parameter.show_envvar = False
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
    group.epilog = "Every flag has a variable: BROKERSYNC_REPO for --repo, and so on."
    return group


def main() -> None:
    try:
        command_line()(prog_name="brokersync")
    except BrokersyncError as error:
        typer.echo(f"Error: {plain(str(error))}", err=True)
        sys.exit(2)
