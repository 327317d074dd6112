"""The entry point. Commands import what is slow to load only when they run."""

import typer

app = typer.Typer(
    help="Keep service instances and bindings in line with a Git repository.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    app()
