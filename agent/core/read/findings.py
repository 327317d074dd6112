"""What the checks of a declaration find, what single files hold, and the sum of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.core.read import limits
from agent.core.read.nodes import Node, UnreadableError
from agent.model.declarations import Declaration, Declarations, FieldPath, Problem, Severity
from agent.model.objects import Key


class Place(NamedTuple):
    """Where an object is declared, validly or not."""

    key: Key
    file: str
    line: int


class Ciphertext(NamedTuple):
    text: str
    owner: Key  # The declaration in which it stands.
    secret: Key  # Where its plain text goes.
    unchecked: Problem  # What is said of it if it is read without the key.


class Hidden(NamedTuple):
    """A document whose kind is encrypted too."""

    file: str
    node: Node


@dataclass(slots=True)
class Findings:
    declarations: list[Declaration] = field(default_factory=list)
    frozen: list[Place] = field(default_factory=list)
    foreign: list[Declaration] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    complete: bool = True
    ciphertexts: list[Ciphertext] = field(default_factory=list)
    hidden: list[Hidden] = field(default_factory=list)
    identities: dict[str, tuple[Key, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.declarations) + len(self.frozen) + len(self.foreign)

    def freeze_all(self) -> None:
        self.frozen += map(place_of, self.declarations)
        self.declarations, self.foreign, self.complete = [], [], False
        self.ciphertexts, self.hidden = [], []


def unreadable(file: str, message: str, suggestion: str, line: int = 1) -> Findings:
    problem = Problem(Severity.ERROR, file, line, message, suggestion=suggestion)
    return Findings(problems=[problem], complete=False)


def refusal(file: str, error: UnreadableError) -> Findings:
    return unreadable(file, error.message, error.suggestion, error.line)


def too_many(file: str) -> Findings:
    message = f"the source holds more than {limits.DECLARATIONS:,} declarations"
    return unreadable(file, message, "split it into several sources")


def place_of(declaration: Declaration | Place) -> Place:
    return Place(declaration.key, declaration.file, declaration.line)


def add_up(parts: Iterable[Findings]) -> Declarations:
    """Stops taking parts as soon as there are too many declarations."""
    total = Findings()
    for part in parts:
        total.declarations += part.declarations
        total.frozen += part.frozen
        total.foreign += part.foreign
        total.problems += part.problems
        total.identities |= part.identities
        total.complete &= part.complete
        if len(total) > limits.DECLARATIONS:
            total = too_many((part.declarations or part.frozen or part.foreign)[-1].file)
            break
    repeated = _repeated(total)
    for places in repeated.values():
        total.problems += (_declared_twice(place, places) for place in places)
    frozen = frozenset(place.key for place in total.frozen).union(repeated)
    return Declarations(
        valid={each.key: each for each in total.declarations if each.key not in frozen},
        frozen=frozen,
        problems=tuple(sorted(total.problems, key=lambda problem: (problem.file, problem.line))),
        complete=total.complete,
        foreign=tuple(total.foreign),
        identities=total.identities,
    )


def _repeated(total: Findings) -> dict[Key, list[Place]]:
    found: list[Declaration | Place] = [*total.declarations, *total.frozen]
    counts = Counter(each.key for each in found)
    places: dict[Key, list[Place]] = {key: [] for key, count in counts.items() if count > 1}
    for each in found:
        if each.key in places:
            places[each.key].append(place_of(each))
    return places


def _declared_twice(place: Place, places: list[Place]) -> Problem:
    other = places[1] if place is places[0] else places[0]
    message = f"{place.key} is declared twice: here and at {other.file}:{other.line}"
    advice = "remove or rename one of them"
    return Problem(
        Severity.ERROR, place.file, place.line, message, "metadata.name", advice, place.key
    )


class Fault(NamedTuple):
    path: FieldPath
    message: str
    suggestion: str
    severity: Severity = Severity.ERROR


def warning(path: FieldPath, message: str, suggestion: str) -> Fault:
    return Fault(path, message, suggestion, Severity.WARNING)
