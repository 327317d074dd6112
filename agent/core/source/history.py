"""Who last changed a declaration, and how a removed one was last declared."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import islice, pairwise
from typing import Final, TypeAlias

from agent.core.source.lineage import moved_from
from agent.core.supporting.naming import short_name
from agent.model import names
from agent.model.commits import Commit
from agent.model.declarations import Declaration, SourceFile, Tree
from agent.model.journal import Author
from agent.model.objects import Key, annotations_of
from agent.model.sources import Trace

Parse: TypeAlias = Callable[[str, SourceFile], Iterable[Declaration]]

_DEEPEST: Final = 1000  # Commits.
_MOST_RENDERED: Final = 20  # Commits.
_LARGEST_HIDDEN_FILE: Final = 4 << 20
_FIELD: Final = re.compile(rb"""\b(kind|name)["']?\s*:\s*["']?([\w.-]+)""")


def trace(
    head: Commit,
    commits: Iterable[Commit],
    parse: Parse,
    present: Mapping[Key, Declaration],
    absent: Collection[Key],
) -> dict[Key, Trace]:
    """Walks back from the head only as far as it must."""
    traces: dict[Key, Trace] = {}
    touched_by: dict[str, Author] = {}
    ended: dict[Key, Declaration] = {}
    moves: dict[Key, Key] = {}
    for commit in islice(commits, _DEEPEST):
        author = Author(commit.author_email, commit.sha)
        before = _declared(parse, ((change.path, change.before) for change in commit.changes))
        after = _declared(parse, ((change.path, change.after) for change in commit.changes))
        for key in after.keys() & present.keys():
            body = present[key].body
            if after[key].body == body and (key not in before or before[key].body != body):
                traces.setdefault(key, Trace(author))
        removed = [before[key] for key in before.keys() - after.keys()]
        if absent:
            ended = {each.key: each for each in removed} | ended
            moves |= {
                old: new.key for new in (*removed, *after.values()) if (old := moved_from(new))
            }
        for key, last in _matching(removed, absent).items():
            traces.setdefault(key, Trace(author, last, _heirs(key, moves, ended)))
        touched_by = {change.path: author for change in commit.changes} | touched_by
        if len(traces) == len(present) + len(absent):
            return traces
    # What kustomize renders stands in no file as it is. The file's last author is the best guess.
    latest = Author(head.author_email, head.sha)
    guessed = {key: Trace(touched_by.get(each.file, latest)) for key, each in present.items()}
    return dict.fromkeys(absent, Trace(latest)) | guessed | traces


def _heirs(
    key: Key, moves: Mapping[Key, Key], ended: Mapping[Key, Declaration]
) -> tuple[Declaration, ...]:
    later: list[Key] = []
    while key in moves and (key := moves[key]) not in later:
        later.append(key)
    return tuple(ended[each] for each in later if each in ended)


def with_rendered_policies(
    traces: Mapping[Key, Trace],
    commits: Iterable[Commit],
    render: Callable[[Commit], Mapping[Key, Declaration]],
) -> dict[Key, Trace]:
    """For removed instances: a deletion policy that kustomize adds may stand in no file."""
    revised, sought = dict(traces), set(traces)
    for commit in islice(commits, _MOST_RENDERED):
        declarations = render(commit)
        for key in sought & declarations.keys():
            last = declarations[key]
            if traces[key].last is None or names.DELETION_POLICY in annotations_of(last.body):
                revised[key] = replace(traces[key], last=last)
        if not (sought := sought - declarations.keys()):
            break
    return revised


def _declared(
    parse: Parse, files: Iterable[tuple[str, SourceFile | None]]
) -> dict[Key, Declaration]:
    return {each.key: each for path, file in files if file for each in parse(path, file)}


def _matching(declarations: list[Declaration], keys: Collection[Key]) -> dict[Key, Declaration]:
    """A file that names no namespace may have got one from a kustomization."""
    exact = {each.key: each for each in declarations}
    loose = {
        (each.key.kind, each.key.name): each
        for each in declarations
        if ("metadata", "namespace") not in each.lines
    }
    found = ((key, exact.get(key) or loose.get((key.kind, key.name))) for key in keys if exact)
    return {key: declaration for key, declaration in found if declaration}


def added(
    before: Tree, after: Tree, read: Collection[str], parse: Parse, present: Collection[Key]
) -> frozenset[Key]:
    """Declarations that the first tree has in no file."""
    changed = _changed(before, after)
    earlier = _declared(parse, ((path, before.get(path)) for path in changed))
    later = _declared(parse, ((path, after.get(path)) for path in changed if path in read))
    return frozenset(
        _matching([each for key, each in later.items() if key not in earlier], present)
    )


def dropped(before: Tree, after: Tree, parse: Parse, retained: Collection[Key]) -> frozenset[Key]:
    """What the first tree declared, or was moving from, in a file that has changed."""
    earlier = _declared(parse, ((path, before.get(path)) for path in _changed(before, after)))
    moving = (old for each in earlier.values() if (old := moved_from(each)) and old in retained)
    return added(after, before, before, parse, retained).union(moving)


def _changed(before: Tree, after: Tree) -> list[str]:
    return [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]


def hidden(
    before: Tree, after: Tree, read: Collection[str], parse: Parse, absent: Mapping[Key, Trace]
) -> dict[Key, str]:
    """Removed declarations that turned up in a file that is not read, such as `db.yaml.bak`."""
    found: dict[Key, str] = {}
    aliases = {heir.key: key for key, trace in absent.items() for heir in trace.heirs}
    aliases |= {key: key for key in absent}
    for path, file in after.items():
        old = before.get(path)
        if path not in read and file != old and file.size <= _LARGEST_HIDDEN_FILE:
            earlier, later = _declared(parse, [(path, old)]), _declared(parse, [(path, file)])
            new = [each for key, each in later.items() if key not in earlier]
            # It may have been broken on the way, for instance into another source's folder.
            garbled = _mentioned(file) - _mentioned(old) - set(map(_as_typed, later))
            suspects = [key for key in aliases if _as_typed(key) in garbled] if garbled else []
            named = (*_matching(new, aliases), *suspects, *filter(None, map(moved_from, new)))
            found |= {aliases[key]: path for key in named if key in aliases}
    return found


def _as_typed(key: Key) -> tuple[str, str]:
    return short_name(key.kind), key.name


def _mentioned(file: SourceFile | None) -> set[tuple[str, str]]:
    """Each kind in the text with the first name after it, whether or not the text parses."""
    if file is None or file.is_submodule or file.size > _LARGEST_HIDDEN_FILE:
        return set()
    fields = pairwise(_FIELD.findall(file.load()))
    return {(a.decode(), b.decode()) for (x, a), (y, b) in fields if (x, y) == (b"kind", b"name")}
