"""`brokersync demo`."""

import signal
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Annotated, Final

import typer

from agent.cli.flags import flag
from agent.model.errors import PermanentError

_EXTRA_MODULES: Final = ("cryptography", "openbrokerapi", "rattler", "valkey", "waitress")
_STOP_SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INTERRUPTED: Final = 130


def demo(
    context: typer.Context,
    keep: Annotated[bool, flag("Stay up afterwards, until Ctrl-C.")] = False,
    ui: Annotated[
        bool, flag("Skip the story, and serve the web console on three teams until Ctrl-C.", "--ui")
    ] = False,
    kubeconfig: Annotated[
        Path | None,
        flag(
            "A new throw-away cluster, in place of the local one. Never taken from a variable.",
            dir_okay=False,
        ),
    ] = None,
) -> None:
    """Tell the whole story on a local cluster, with a real database, and check each step."""
    _check_installation()
    from agent.cli.demo.scene import TEAMS, running_scene, serve_console
    from agent.cli.demo.stage import set_stage
    from agent.cli.demo.story import invite, tell
    from agent.sandbox.processes import SandboxError

    origin = context.get_parameter_source("kubeconfig")
    named = kubeconfig if origin and origin.name == "COMMANDLINE" else None
    if named and not named.is_file():
        raise PermanentError(f"There is no kubeconfig at {named}.")
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    told = False
    try:
        with set_stage(named) as stage:
            if ui:
                stage.refuse_used_cluster(*TEAMS)
                with running_scene(stage) as agent:
                    told = True
                    serve_console(stage, agent)
            tell(stage)
            told = True
            if keep:
                invite(stage)
                while True:
                    signal.pause()
    except SandboxError as error:
        raise PermanentError(str(error)) from error
    except KeyboardInterrupt:
        typer.echo("\nStopped. The demo's servers and files are gone.", err=True)
        raise typer.Exit(0 if told else _INTERRUPTED) from None
    typer.echo("To try it yourself, run: brokersync demo --keep")


def _check_installation() -> None:
    if not all(map(find_spec, _EXTRA_MODULES)):
        raise PermanentError(
            "The demo needs the `demo` extra. Install brokersync again with it, "
            "as in: pip install '.[demo]'"
        )
    if not which("git"):
        raise PermanentError("The demo needs git. Install it, and put it on PATH.")


def _interrupt_once(*_: object) -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
