"""What it takes to approve a hold on a page: having seen all of it, and typing what holds data."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from agent.model import kinds
from agent.model.changes import Hold

_MOST_TYPED: Final = 10
# Any other kind, such as a PersistentVolumeClaim, may hold data.
_WITHOUT_DATA: Final = tuple(kind.name for kind in (kinds.BINDING, *kinds.BROKERS))


class Objection(NamedTuple):
    """Why an approval was not given."""

    added: Sequence[str] = ()  # Lines that the page did not show.
    removed: Sequence[str] = ()
    mistyped: Sequence[str] = ()


def to_be_typed(hold: Hold) -> list[str]:
    keys = sorted(key for key, _ in hold.leaving if key.kind not in _WITHOUT_DATA)
    keys.sort(key=lambda key: key.kind != kinds.INSTANCE.name)
    paths = list(dict.fromkeys(key.path for key in keys))
    return [f"{paths[0]} and {len(paths) - 1} more"] if paths[_MOST_TYPED:] else paths


def objection_to(hold: Hold, lines: list[str], shown: str, typed: list[str]) -> Objection | None:
    """`lines` describe the hold as it is now, and `shown` has those of the page, as JSON."""
    before: list[str] = []
    with suppress(ValueError, TypeError, RecursionError):
        before = [str(line) for line in json.loads(shown)]
    if (old := set(before)) != (new := set(lines)):
        added, removed = [x for x in lines if x not in old], [x for x in before if x not in new]
        return Objection(added, removed)
    given = {each.strip() for each in typed}
    mistyped = [each for each in to_be_typed(hold) if each not in given]
    return Objection(mistyped=mistyped) if mistyped else None
