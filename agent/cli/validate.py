"""`brokersync validate`."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Final, Literal

import typer

from agent.cli.flags import flag, grouped, listed
from agent.cli.source_flags import AlsoKind, DefaultNamespace, HelmFlags, IgnoreKind
from agent.core.text.wording import counted
from agent.model import kinds
from agent.model.declarations import Declarations, Problem, Severity
from agent.model.errors import PermanentError
from agent.report.problems import inert, problem_annotations, problem_json, problem_text

_MOST_PROCESSES: Final = 4  # A container may get far fewer cores than it sees.


@grouped
def validate(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders, read as one source.")],
    charts: HelmFlags,
    output: Annotated[
        Literal["text", "json", "github"], flag("The format.", "--output", "-o")
    ] = "text",
    default_namespace: DefaultNamespace = "default",
    also_kind: AlsoKind = None,
    ignore_kind: IgnoreKind = None,
    catalog: Annotated[
        list[Path] | None,
        flag(
            "Check classes, plans and parameters against this catalog: a broker's own JSON, "
            "or that of `marketplace -o json`. Repeat it for several.",
            metavar="FILE",
        ),
    ] = None,
    policy: Annotated[
        list[Path] | None,
        flag(
            "Check instances against the ServicePolicies in this file. Repeat it for several.",
            metavar="FILE",
        ),
    ] = None,
) -> None:
    """Check declarations offline. Exits 0 if they are valid, 1 if not, 2 if it cannot run."""
    from agent.core.read.kinds_named import mistyped_kinds
    from agent.core.read.selection import KUSTOMIZATION_FILES
    from agent.loops.overlays import find_overlays
    from agent.loops.reading import Reader

    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    reader = Reader(
        default_namespace, listed(also_kind), listed(ignore_kind), charts.settings(), processes
    )
    rules = _rules_in(policy) if policy else None
    checked = partial(_checked, catalogs=catalog or [], rules=rules)
    whole = checked(reader.read_paths(paths))
    is_rendered = any(name.endswith(KUSTOMIZATION_FILES) for name in whole.files)
    overlays, inputs = find_overlays(paths if is_rendered else [])
    sources = {"": whole}
    if overlays and _count(whole.problems, Severity.ERROR):
        sources = {name: checked(reader.read_paths([Path(name)])) for name in overlays}
        sources[""] = checked(reader.read_paths(paths, skipped=inputs))
    problems = [*mistyped_kinds(listed(also_kind), whole), *_problems_of(sources.values())]
    if output == "json":
        typer.echo(_json(sources, problems, overlays))
    else:
        shown = problem_annotations(problems) if output == "github" else map(problem_text, problems)
        typer.echo("\n".join((*shown, *_summaries(sources, problems))))
    raise typer.Exit(1 if _count(problems, Severity.ERROR) else 0)


def _rules_in(paths: list[Path]) -> Declarations:
    from agent.core.diff.offline_policies import policies_in
    from agent.loops.reading import read_paths

    rules = read_paths(paths, also_kinds=[kinds.NAMESPACE.name])
    if errors := [each for each in rules.problems if each.severity is Severity.ERROR]:
        raise PermanentError(f"A policy cannot be used. {problem_text(errors[0])}")
    if not policies_in(rules):
        raise PermanentError(f"There is no ServicePolicy in {', '.join(map(str, paths))}.")
    return rules


def _checked(
    declarations: Declarations, catalogs: list[Path], rules: Declarations | None
) -> Declarations:
    """Adds what is wrong between declarations, or between them and the catalogs or policies."""
    offers, now = [], datetime.now(UTC)
    if catalogs:
        from agent.core.diff.offline import check_against
        from agent.files.catalogs import read_catalogs

        found = check_against(offers := read_catalogs(catalogs), declarations, now)
    else:
        from agent.core.cluster.store import Store
        from agent.core.diff.checks import clashes

        found = list(clashes(declarations, Store()))
    if rules:
        from agent.core.diff.offline_policies import check_policies

        found += check_policies(rules, offers, declarations, now)
    bad = {problem.key for problem in found if problem.severity is Severity.ERROR}
    return replace(
        declarations,
        valid={key: each for key, each in declarations.valid.items() if key not in bad},
        problems=tuple(sorted((*declarations.problems, *found), key=lambda p: (p.file, p.line))),
    )


def _problems_of(sources: Iterable[Declarations]) -> list[Problem]:
    """What is wrong in a base is said once, whichever names its overlays give the object."""
    problems: list[Problem] = []
    for source in sources:
        said = {replace(each, key=None) for each in problems}
        problems += (each for each in source.problems if replace(each, key=None) not in said)
    return problems


def _json(sources: Mapping[str, Declarations], problems: list[Problem], overlays: list[str]) -> str:
    result = {
        "declarations": [
            each.body for source in sources.values() for each in source.valid.values()
        ],
        "problems": [problem_json(problem) for problem in problems],
        **({"overlays": overlays} if overlays else {}),
    }
    return json.dumps(result, indent=2, sort_keys=True)


def _summaries(sources: Mapping[str, Declarations], problems: list[Problem]) -> list[str]:
    overlays = (
        inert(f"{name}, checked by itself: {_summary(len(each.valid), each.problems)}")
        for name, each in sources.items()
        if name
    )
    return [*overlays, _summary(sum(len(each.valid) for each in sources.values()), problems)]


def _summary(valid: int, problems: Sequence[Problem]) -> str:
    counts = (counted(_count(problems, each), each) for each in (Severity.ERROR, Severity.WARNING))
    return ", ".join((counted(valid, "valid declaration"), *counts))


def _count(problems: Iterable[Problem], severity: Severity) -> int:
    return sum(problem.severity is severity for problem in problems)
