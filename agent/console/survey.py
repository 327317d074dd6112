"""The commands' reports at the speed of a page: for a few objects, or remembered for each."""

from collections.abc import Callable, Iterable
from typing import Final, Generic, NamedTuple, TypeVar

from agent.core.cluster import indexes
from agent.core.cluster.conditions import health_of
from agent.core.cluster.store import View
from agent.core.policy.spending import Charge, charge_of, identity_of
from agent.model import kinds, names
from agent.model.health import Progress
from agent.model.marks import bin_mark
from agent.model.objects import Json, Key, condition_of, key_of, labels_of
from agent.model.verdicts import VERIFIED
from agent.report.overview import instance_entry

_T = TypeVar("_T")
_NUMEROUS: Final = {indexes.of_kind(kind): kind.name for kind in (kinds.INSTANCE, kinds.BINDING)}
_PRICING: Final = (*kinds.BROKERS, *kinds.CLASSES, *kinds.PLANS)

STALLED: Final = "stalled"
IN_THE_BIN: Final = "bin"
FINDING: Final = "finding"


class Narrowed:
    """A view in which a report finds only these of the instances and bindings."""

    def __init__(self, view: View, objects: Iterable[Json]) -> None:
        self._view, self._objects = view, {key_of(obj): obj for obj in objects}

    def get(self, key: Key) -> Json | None:
        return self._view.get(key)

    def find(self, term: indexes.Term) -> list[Json]:
        if kind := _NUMEROUS.get(term):
            return [obj for obj in self._objects.values() if obj["kind"] == kind]
        return self._view.find(term)


class Row(NamedTuple):
    """An instance, as the list has it."""

    key: Key
    class_: str
    plan: str
    state: str
    reason: str
    troubles: tuple[str, ...]
    words: str  # That a search looks in.


class Survey:
    """Of one user's view."""

    def __init__(self) -> None:
        self._rows = _PerObject[Row]()
        self._troubles = _PerObject[tuple[str, ...]]()
        self._charges = _PerObject[Charge | None]()
        self._pricing: list[Json] = []

    def rows(self, view: View) -> list[Row]:
        return self._rows.of(_all(view, kinds.INSTANCE), _row)

    def troubled(self, view: View) -> list[tuple[Json, tuple[str, ...]]]:
        """The instances and bindings that need a person, each with why."""
        objects = _all(view, kinds.INSTANCE, kinds.BINDING)
        judged = zip(objects, self._troubles.of(objects, _troubles_of), strict=True)
        return [each for each in judged if each[1]]

    def charges(self, view: View) -> list[Charge]:
        if (pricing := _all(view, *_PRICING)) != self._pricing:
            self._pricing, self._charges = pricing, _PerObject()
        held = _all(view, kinds.RETAINED, kinds.INSTANCE)  # An instance replaces its record.
        charges = filter(None, self._charges.of(held, lambda obj: charge_of(obj, view)))
        return list({identity_of(each.obj): each for each in charges}.values())


class _PerObject(Generic[_T]):
    """No object is edited in place. Each is held here, so that no other gets its id."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Json, _T]] = {}

    def of(self, objects: list[Json], derive: Callable[[Json], _T]) -> list[_T]:
        known = self._known
        self._known = {id(obj): known.get(id(obj)) or (obj, derive(obj)) for obj in objects}
        return [derived for _, derived in self._known.values()]


def _all(view: View, *wanted: kinds.Kind) -> list[Json]:
    return [obj for kind in wanted for obj in view.find(indexes.of_kind(kind))]


def _troubles_of(obj: Json) -> tuple[str, ...]:
    holds = {
        STALLED: health_of(obj).progress in (Progress.STALLED, Progress.FAILED),
        IN_THE_BIN: bin_mark(obj) is not None,
        FINDING: condition_of(obj, VERIFIED).get("status") == "False",
    }
    return tuple(trouble for trouble, is_so in holds.items() if is_so)


def _row(instance: Json) -> Row:
    key, entry = key_of(instance), instance_entry(instance)
    shown = [entry[name] for name in ("class", "plan", "state", "reason")]
    labels = (
        f"{name}={value}" for name, value in labels_of(instance).items() if _is_declared(name)
    )
    words = " ".join((key.path, *shown[:2], entry["externalID"], *labels)).lower()
    return Row(key, shown[0], shown[1], shown[2], shown[3], _troubles_of(instance), words)


def _is_declared(label: str) -> bool:
    return not label.startswith((names.PREFIX, names.CATALOG_LABEL_PREFIX))
