"""A command that destroys or lets go of something shows what, and asks first."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from agent.cli.flags import flag
from agent.model.errors import PermanentError
from agent.report.plain import plain

Yes = Annotated[bool, flag("Do not ask first.", "--yes", "-y")]


def say(*lines: str) -> None:
    typer.echo("\n".join(map(plain, lines)))


def ask_first(consequences: Iterable[str], question: str, *, yes: bool) -> None:
    """Returns only with consent. Call it outside the event loop, so that Ctrl-C works."""
    say(*consequences)
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise PermanentError("There is no terminal to ask at, so nothing was done. Pass --yes.")
    if not typer.confirm(question, err=True):
        typer.echo("Nothing was done.", err=True)
        raise typer.Exit(1)
