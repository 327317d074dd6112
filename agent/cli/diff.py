"""`brokersync diff`."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final, Literal

import typer

from agent.cli.flags import ClusterFlags, flag, grouped
from agent.cli.source_flags import SourceFlags
from agent.model.errors import PermanentError

if TYPE_CHECKING:
    from agent.report.diff.review import Review


Format = Literal["text", "json", "markdown", "github", "html"]
_SUFFIXES: Final = {".txt": "text", ".json": "json", ".md": "markdown", ".html": "html"}


@grouped
def diff(
    source: SourceFlags,
    where: ClusterFlags,
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PATH]",
            help="A folder in a working tree, in place of --repo. By default the source's path.",
        ),
    ] = None,
    # BROKERSYNC_NAMESPACE, if set for other commands, would hide other namespaces' deprovisions.
    namespace: Annotated[
        str | None,
        flag(
            "Read only this namespace, as a team's role does.",
            "--namespace",
            "-n",
            envvar="BROKERSYNC_DIFF_NAMESPACE",
        ),
    ] = None,
    output: Annotated[Format, flag("The format.", "--output", "-o")] = "text",
    save: Annotated[
        list[Path] | None,
        flag("Also write the report to this .html, .md, .json or .txt file.", metavar="FILE"),
    ] = None,
    markdown_limit: Annotated[
        int, flag("The most bytes of Markdown. By default GitHub's for a comment.", min=2000)
    ] = 65_536,
    # So that one set of flags serves `diff` and `sync`.
    no_leader_elect: Annotated[bool, flag("Ignored.", hidden=True)] = False,
) -> None:
    """Show what a sync would do. Exits 0 for no change, 1 for changes, 2 on an error."""
    from agent.loops.source.comparison import Comparison
    from agent.report.diff.review import review_of

    files = {path: _format_of(path) for path in save or ()}
    guess = where.agent_namespace is None
    asked = Comparison(source.name, source.spec(), folder, namespace, guess)
    review = review_of(where.run(asked.change_set))
    colour = _wants_colour()
    typer.echo(_report(review, output, markdown_limit, colour=colour), nl=False, color=colour)
    for path, format_ in files.items():
        try:
            path.write_text(_report(review, format_, markdown_limit), "utf-8")
        except OSError as error:
            raise PermanentError(f"Cannot write {path}: {error.strerror}.") from error
    raise typer.Exit(review.exit_code)


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in _SUFFIXES:
        raise PermanentError(f"--save {path}: the name must end in one of {', '.join(_SUFFIXES)}.")
    return _SUFFIXES[path.suffix.lower()]


def _wants_colour() -> bool:
    wanted = sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR"))
    return wanted and not os.environ.get("NO_COLOR")


def _report(review: "Review", format_: str, limit: int, *, colour: bool = False) -> str:
    from agent.report.diff import annotations, html_page, json_report, markdown, terminal

    match format_:
        case "text":
            return terminal.text_report(review, colour=colour) + "\n"
        case "json":
            return json.dumps(json_report.json_report(review), indent=2) + "\n"
        case "github":
            return "\n".join(annotations.annotations_for(review)) + "\n"
        case "html":
            return html_page.html_page(review)
        case _:
            text = markdown.markdown_report(review, limit)
            if markdown.size_of(text) > limit:
                typer.echo(
                    f"Warning: the Markdown is over {limit:,} bytes, since no destructive line is "
                    "left out. Post it in parts, split between lines.",
                    err=True,
                )
            return text
