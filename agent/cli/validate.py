"""`brokersync validate`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agent.model.declarations import Reading, Severity
from agent.report.problems import problem_annotations, problem_json, problem_text


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


def validate(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders, read as one source.")],
    output: Annotated[
        Output, typer.Option("--output", "-o", envvar="BROKERSYNC_OUTPUT", help="The format.")
    ] = Output.TEXT,
    default_namespace: Annotated[
        str,
        typer.Option(
            envvar="BROKERSYNC_DEFAULT_NAMESPACE", help="For declarations that name no namespace."
        ),
    ] = "default",
) -> None:
    """Check declarations offline. Exits 0 if they are valid, 1 if not, 2 if it cannot run."""
    from agent.loops.reading import read_paths

    reading = read_paths(paths, default_namespace)
    typer.echo("\n".join(_lines(reading, output)))
    raise typer.Exit(1 if _count(reading, Severity.ERROR) else 0)


def _lines(reading: Reading, output: Output) -> list[str]:
    if output is Output.JSON:
        result = {
            "declarations": [each.body for each in reading.declarations.values()],
            "problems": [problem_json(problem) for problem in reading.problems],
        }
        return [json.dumps(result, indent=2, sort_keys=True)]
    if output is Output.GITHUB:
        return [*problem_annotations(reading.problems), _summary(reading)]
    return [*map(problem_text, reading.problems), _summary(reading)]


def _summary(reading: Reading) -> str:
    counts = {
        "valid declaration": len(reading.declarations),
        "error": _count(reading, Severity.ERROR),
        "warning": _count(reading, Severity.WARNING),
    }
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def _count(reading: Reading, severity: Severity) -> int:
    return sum(problem.severity is severity for problem in reading.problems)
