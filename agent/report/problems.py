"""Shows problems as text, as JSON and as GitHub annotations."""

from collections.abc import Iterable

from agent.model.declarations import Problem, Severity
from agent.model.objects import Json
from agent.report.plain import plain


def problem_text(problem: Problem) -> str:
    """One line, in the `file:line:` form that editors and terminals turn into a link."""
    place = f"{problem.file}:{problem.line}: " if problem.file else ""
    return inert(f"{place}{problem.severity}: {explanation(problem)}")


def problem_json(problem: Problem) -> Json:
    return {
        "severity": problem.severity.value,
        "file": problem.file,
        "line": problem.line,
        "field": problem.field,
        "message": problem.message,
        "suggestion": problem.suggestion,
        **(problem.key._asdict() if problem.key else {}),
    }


def problem_annotations(problems: Iterable[Problem]) -> list[str]:
    """Errors come first, because GitHub shows only so many."""
    return [
        annotation(each.severity, each.file, each.line, str(each.key or ""), explanation(each))
        for each in sorted(problems, key=lambda problem: problem.severity is not Severity.ERROR)
    ]


def annotation(level: str, file: str, line: int, title: str, *message: str) -> str:
    """A GitHub workflow command. `level` is error, warning or notice; `message`, its lines."""
    given = {"file": file, "line": str(line) if file else "", "title": title}
    properties = ",".join(
        f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in given.items()
        if value
    )
    return f"::{level} {properties}::{'%0A'.join(map(_escaped, message))}"


def explanation(problem: Problem) -> str:
    """The field, what is wrong and what to do. It is not yet safe to print."""
    field = f"{problem.field}: " if problem.field else ""
    return field + "; ".join(filter(None, (problem.message, problem.suggestion)))


def _escaped(text: str) -> str:
    return plain(text).replace("%", "%25")


def inert(line: str) -> str:
    """CI runners obey a line that starts with `::`, and `##[` or `##vso[` anywhere in one."""
    line = plain(line).replace("##[", "## [").replace("##vso[", "## vso[")
    return f"./{line}" if line.lstrip().startswith("::") else line
