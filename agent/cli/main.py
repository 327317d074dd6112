"""The entry point. Commands import what is slow to load only when they run."""

import typer

from agent.cli.crds import crds
from agent.cli.validate import validate

app = typer.Typer(
    help="Keep service instances and bindings in line with a Git repository.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _commands() -> None:
    """Makes Typer expect a command's name, however few there are."""


app.command()(crds)
app.command()(validate)


def main() -> None:
    app()
