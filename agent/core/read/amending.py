"""From one commit's declarations to the next one's, by looking at the changed files alone.

It gives up wherever a file can bear on another. All is then read again, from the parsed files.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Final, TypeVar

from agent.core.read import limits
from agent.core.read.findings import Findings
from agent.core.read.selection import Selection
from agent.model.declarations import Declaration, Declarations, Problem, SourceFile, Tree

_MOST_FILES: Final = 200  # Beyond that, reading all is no slower.
_file_of: Final = attrgetter("file")
_key_of: Final = attrgetter("key")
_T = TypeVar("_T", Declaration, Problem)


@dataclass(frozen=True, slots=True)
class Reading:
    tree: Tree
    selection: Selection  # Of this tree, or of one from which amendments have led to it.
    declarations: Declarations


def amended(
    last: Reading, tree: Tree, parse: Callable[[str, SourceFile], Findings]
) -> Reading | None:
    """The reading of `tree`, under the same path and with the same keys, or None."""
    whole, paths = last.declarations, _changed_paths(last.tree, tree)
    if not whole.complete or whole.identities or len(paths) > _MOST_FILES:
        return None
    if not all(last.selection.stays_valid(p, last.tree.get(p), tree.get(p)) for p in paths):
        return None
    try:
        paths = list(filter(last.selection.would_take, paths))
    except TimeoutError:  # Of an ignore pattern.
        return None
    edits: dict[str, Findings] = {}
    before: list[Declaration] = []
    room = limits.DECLARATIONS - _at_most(whole)
    for path in paths:
        old, new = (parse(path, t[path]) if path in t else Findings() for t in (last.tree, tree))
        room -= len(new)
        if room < 0 or not (_stands_alone(old, whole) and _stands_alone(new, whole)):
            return None
        edits[path] = new
        before += old.declarations
    declarations = _with_edits(whole, edits, before, tree) if edits else whole
    if not (declarations and declarations.files):  # Without any, the path itself may be gone.
        return None
    return Reading(tree, last.selection, declarations)


def _changed_paths(before: Tree, after: Tree) -> list[str]:
    edited = [p for p, file in after.items() if (old := before.get(p)) is not file and old != file]
    has_lost = len(before) + sum(path not in before for path in edited) > len(after)
    return sorted([*edited, *(before.keys() - after.keys() if has_lost else ())])


def _at_most(whole: Declarations) -> int:
    """Towards the limit. Each repetition of a frozen key has a problem."""
    return len(whole.valid) + len(whole.foreign) + len(whole.frozen) + len(whole.problems)


def _stands_alone(part: Findings, whole: Declarations) -> bool:
    is_sound = part.complete and not (part.frozen or part.ciphertexts or part.hidden)
    return is_sound and whole.frozen.isdisjoint(map(_key_of, part.declarations))


def _with_edits(
    whole: Declarations, edits: dict[str, Findings], before: list[Declaration], tree: Tree
) -> Declarations | None:
    """None if a key is now declared twice."""
    after = [each for part in edits.values() for each in part.declarations]
    if [(e.key, e.file) for e in before] == [(e.key, e.file) for e in after]:
        valid = dict(whole.valid)
        valid.update((each.key, each) for each in after)
    else:
        listed = _spliced(whole.valid.values(), edits, attrgetter("declarations"))
        valid = dict(zip(map(_key_of, listed), listed, strict=True))
        if len(valid) < len(listed):
            return None
    files = whole.files
    if toggled := {path for path in edits if (path in tree) != (path in files)}:
        files ^= toggled
    problems = _spliced(whole.problems, edits, lambda e: sorted(e.problems, key=attrgetter("line")))
    foreign = _spliced(whole.foreign, edits, attrgetter("foreign"))
    return replace(whole, valid=valid, problems=(*problems,), foreign=(*foreign,), files=files)


def _spliced(
    items: Iterable[_T], edits: dict[str, Findings], items_of: Callable[[Findings], list[_T]]
) -> list[_T]:
    """The items are in the order of their files, and stay so."""
    spliced = list(items)
    for path, part in edits.items():
        start, end = (find(spliced, path, key=_file_of) for find in (bisect_left, bisect_right))
        spliced[start:end] = items_of(part)
    return spliced
