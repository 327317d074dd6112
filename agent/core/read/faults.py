"""What the checks of one declaration find, before it is given a file and a line."""

from typing import NamedTuple

from agent.model.declarations import FieldPath, Severity


class Fault(NamedTuple):
    path: FieldPath
    message: str
    suggestion: str
    severity: Severity = Severity.ERROR


def warning(path: FieldPath, message: str, suggestion: str) -> Fault:
    return Fault(path, message, suggestion, Severity.WARNING)
