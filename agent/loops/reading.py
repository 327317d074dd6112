"""Reads the declarations of a commit, or of files on disk."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Final, Self

from agent.core.read.amending import Reading, amended
from agent.core.read.counting import EarlyCount
from agent.core.read.decryption import with_unidentified
from agent.core.read.files import Grammar
from agent.core.read.findings import Findings, add_up, refusal, too_many
from agent.core.read.ignoring import IGNORE_FILE
from agent.core.read.layout import TreeLayout, resolve
from agent.core.read.metadata import NAMESPACE_NAME
from agent.core.read.nodes import RefusedError
from agent.core.read.selection import (
    CHART_FILE,
    Selection,
    has_a_readable_name,
    is_plain,
)
from agent.core.read.shape import Shape
from agent.core.text.wording import quoted
from agent.files.disk import DiskLayout
from agent.files.shipped import schema_of
from agent.loops.decrypting import Decrypter
from agent.loops.parsing import parse_file, parse_files
from agent.loops.renderers import Chart, Kustomization, Renderer, Root
from agent.model.declarations import Declaration, Declarations, Problem, Severity, SourceFile, Tree
from agent.model.errors import PermanentError
from agent.model.kinds import Kind
from agent.model.sources import Decryption, HelmSpec, Source

_NO_KEY: Final = Decryption()


class Reader:
    """Parses a file once for as long as it stays the same. It blocks, and serves one thread."""

    def __init__(
        self,
        default_namespace: str = "default",
        also_kinds: Sequence[str] = (),
        ignore_kinds: Sequence[str] = (),
        helm: HelmSpec | None = None,
        processes: int = 1,  # More may fork, which is safe only in a program without threads.
    ) -> None:
        if not NAMESPACE_NAME.fullmatch(default_namespace):
            raise PermanentError(
                f"The default namespace {quoted(default_namespace)} is not valid. "
                "Use up to 63 lower-case letters, digits and '-'."
            )
        self._grammar = Grammar(
            _shape_of, default_namespace, tuple(also_kinds), tuple(ignore_kinds), helm
        )
        self._processes = processes
        self._cache: dict[Hashable, list[Findings]] = {}
        self._aside: set[tuple[str, str]] = set()  # Keys of the cache.
        self._last: Reading | None = None
        self._last_asked = "", _NO_KEY
        self._decrypter = Decrypter(self._grammar, _NO_KEY)
        self._early_count = EarlyCount()

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(source.default_namespace, source.also_kinds, source.ignore_kinds, source.helm)

    def read(self, tree: Tree, path: str = "", decryption: Decryption = _NO_KEY) -> Declarations:
        """Reads a folder or a file of the tree. Raises PermanentError if there is none."""
        last = self._last if self._last_asked == (path, decryption) else None
        if last and (reading := amended(last, tree, self._parse_aside)):
            self._last = reading
            self._forget_aside(tree)
            return reading.declarations
        layout = TreeLayout(tree)
        real = resolve(layout, path)
        if real is None:
            raise PermanentError(f"The repository has no {quoted(path)}. Correct the path.")
        used: set[Hashable] = set()
        [(_, selection)] = selections = self._select([Root(layout, real, str)])
        declarations = self._read(selections, decryption, used)
        self._cache = {key: parts for key, parts in self._cache.items() if key in used}
        self._last = Reading(tree, selection, declarations) if real == path else None
        self._last_asked = path, decryption
        self._aside.clear()
        return declarations

    def read_paths(
        self, paths: Sequence[Path], decryption: Decryption = _NO_KEY, skipped: Collection[str] = ()
    ) -> Declarations:
        """Reads files and folders as one source. Raises PermanentError if one cannot be opened."""
        return self._read(self._select(roots_of(paths)), decryption, set(), skipped)

    def declarations_in(self, path: str, file: SourceFile) -> tuple[Declaration, ...]:
        """The valid declarations in some version of a file, if a file of that name is read."""
        if not (is_plain(file) and has_a_readable_name(path)):
            return ()
        findings = self._parse_aside(path, file)
        return (*findings.declarations, *findings.foreign)

    def _parse_aside(self, path: str, file: SourceFile) -> Findings:
        """Outside a whole read, which alone knows all that is still needed."""
        self._aside.add(key := (path, file.digest))
        if key not in self._cache:
            self._cache[key] = [parse_file(path, file, self._grammar)]
        return self._cache[key][0]

    def _forget_aside(self, tree: Tree) -> None:
        while self._aside:
            path, digest = self._aside.pop()
            if path not in tree or tree[path].digest != digest:
                self._cache.pop((path, digest), None)

    def _select(self, roots: list[Root]) -> list[tuple[Root, Selection]]:
        select = partial(Selection, renders_charts=self._grammar.helm is not None)
        return [(root, select(root.layout, root.path)) for root in roots]

    def _read(
        self,
        selections: list[tuple[Root, Selection]],
        decryption: Decryption,
        used: set[Hashable],
        skipped: Collection[str] = (),
    ) -> Declarations:
        files: set[str] = set()
        self._decrypter = Decrypter(self._grammar, decryption, self._decrypter)
        declarations = add_up(self._parts(selections, set(skipped), files, used))
        declarations = with_unidentified(declarations, decryption)
        digests = dict.fromkeys(selection.ignore_digest for _, selection in selections)
        return replace(declarations, files=frozenset(files), ignore_digest="".join(digests))

    def _parts(
        self,
        selections: list[tuple[Root, Selection]],
        taken: set[str],
        files: set[str],
        used: set[Hashable],
    ) -> Iterator[Findings]:
        def is_new(name: str) -> bool:
            known = name in taken
            taken.add(name)
            return not known

        plain = _plain_files(selections, taken)
        if name := self._early_count.file_past_the_limit(plain):
            yield too_many(name)
            return
        for root, selection in selections:
            if selection.is_ignored:
                yield _ignored(root.show(root.path))
            for path in sorted(selection.kustomizations):
                if is_new(root.show(path)):
                    yield from self._rendered(Kustomization, root, path, files, used)
            taken |= _charts_among(files) if selection.kustomizations else set()
            for path, error in selection.errors.items():
                if is_new(name := root.show(path)):
                    yield refusal(name, error)
            for path in sorted(selection.charts):
                if is_new(root.show(path)):
                    yield from self._rendered(Chart, root, path, files, used)
            named = ((root.show(path), file) for path, file in sorted(selection.files.items()))
            yield from self._files({n: file for n, file in named if is_new(n)}, files, used)

    def _files(self, wanted: Tree, files: set[str], used: set[Hashable]) -> Iterator[Findings]:
        unread = {n: file for n, file in wanted.items() if (n, file.digest) not in self._cache}
        with closing(parse_files(unread, self._grammar, self._processes)) as parsed:
            for name, file in wanted.items():
                files.add(name)
                used.add(key := (name, file.digest))
                if name in unread:
                    self._cache[key] = [next(parsed)]
                yield from self._decrypter.finish(self._cache[key], [file])

    def _rendered(
        self,
        make: Callable[[Root, str, Grammar], Renderer],
        root: Root,
        path: str,
        files: set[str],
        used: set[Hashable],
    ) -> Iterable[Findings]:
        try:
            renderer = make(root, path, self._grammar)
            files.update(map(root.show, renderer.files))
            key = (root.show(path), tuple((at, file.digest) for at, file in renderer.files.items()))
            used.add(key)
            if key not in self._cache:
                self._cache[key] = renderer.render()
        except RefusedError as refused:  # Not cached: the cause may be the machine's.
            hints = Findings(problems=list(refused.hints))
            return [refusal(root.show(refused.file), refused.cause), hints]
        return self._decrypter.finish(self._cache[key], renderer.files.values())


def read_paths(
    paths: Sequence[Path], default_namespace: str = "default", also_kinds: Sequence[str] = ()
) -> Declarations:
    return Reader(default_namespace, also_kinds).read_paths(paths)


def roots_of(paths: Sequence[Path]) -> list[Root]:
    return [Root(each, each.path, each.shown) for each in map(DiskLayout, paths)]


def _plain_files(selections: list[tuple[Root, Selection]], skipped: set[str]) -> Tree:
    named = ((root.show(at), file) for root, each in selections for at, file in each.files.items())
    return {name: file for name, file in named if name not in skipped}


def _charts_among(files: set[str]) -> set[str]:
    """What a kustomization has rendered needs no --helm, and is not rendered twice with it."""
    return {name for name in files if name.endswith(CHART_FILE)}


@cache
def _shape_of(kind: Kind) -> Shape:
    return Shape(schema_of(kind))


def _ignored(name: str) -> Findings:
    message, advice = "this path is not read", f"to read it, take it out of {IGNORE_FILE}"
    problem = Problem(Severity.WARNING, name, 1, message, suggestion=advice)
    return Findings(problems=[problem], complete=False)
