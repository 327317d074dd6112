"""The entry point. Commands import what is slow to load only when they run."""

import gc
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer

from agent.model.errors import BrokersyncError
from agent.report.plain import plain

# Each is a function in the module of its name, with `_` for `-`.
COMMANDS = (
    "init",
    "demo",
    "crds",
    "check-broker",
    "validate",
    "diff",
    "sync",
    "run",
    "status",
    "ui",
    "history",
    "cost",
    "verify",
    "recover",
    "marketplace",
    "export",
    "approve",
    "override",
    "pin",
    "retry",
    "rotate",
    "abandon",
    "deprovision",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"brokersync {version('brokersync')}")
        raise typer.Exit


def _brokersync(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Keep service instances and bindings in line with a Git repository."""


def command_line(commands: Iterable[str] = COMMANDS) -> Any:
    app = typer.Typer(callback=_brokersync, no_args_is_help=True)
    for name in commands:
        function = name.replace("-", "_")
        app.command()(getattr(import_module(f"agent.cli.{function}"), function))
    group: Any = typer.main.get_command(app)
    for parameter in group.get_params(typer.Context(group)):  # Also --help. All are switches.
        parameter.metavar = ""
    for command in group.commands.values():
        for parameter in command.params:
            if (name := parameter.opts[0]).startswith("--"):
                usual = f"BROKERSYNC_{name[2:].replace('-', '_').upper()}"
                parameter.envvar = parameter.envvar or usual
                parameter.show_envvar = False
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
                parameter.secondary_opts = []  # Typer would give each switch a --no-… twin.
    group.epilog = "Every flag of a command has a variable: BROKERSYNC_REPO for --repo, and so on."
    return group


def main() -> None:
    # Declarations and the cache are millions of containers with no cycle: no need to look often.
    gc.set_threshold(5_000, 10, 100)
    named = [name for name in sys.argv[1:2] if name in COMMANDS]
    needed = () if sys.argv[1:] == ["--version"] else named or COMMANDS
    try:
        command_line(needed)(prog_name="brokersync")
    except BrokersyncError as error:
        typer.echo(f"Error: {plain(str(error))}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # Or Python would collect everything once more, only to exit.
