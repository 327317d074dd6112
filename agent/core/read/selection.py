"""Chooses what is read under a path."""

import hashlib
from collections.abc import Callable
from typing import Final, TypeAlias

from agent.core.read import limits
from agent.core.read.ignoring import IGNORE_FILE, IgnoreFile, is_ignored
from agent.core.read.layout import Layout, join, resolve
from agent.core.read.nodes import UnreadableError
from agent.model.declarations import SourceFile

KUSTOMIZATION_FILES: Final = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART_FILE: Final = "Chart.yaml"
_PARTS_OF_CHARTS: Final = (CHART_FILE, "templates", "charts")
_SUFFIXES: Final = (".yaml", ".yml", ".json")
_STEERING: Final = (*KUSTOMIZATION_FILES, CHART_FILE, IGNORE_FILE)

_Rules: TypeAlias = tuple[IgnoreFile, ...]


def has_a_readable_name(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def is_plain(file: SourceFile) -> bool:
    return not (file.is_link or file.is_submodule) and file.size <= limits.FILE_BYTES


def chart_of(path: str, exists: Callable[[str], object]) -> str | None:
    """The folder of the outermost chart to which this file belongs as a template or a subchart."""
    steps = path.split("/")
    folders = ("/".join(steps[:at]) for at, step in enumerate(steps) if step in _PARTS_OF_CHARTS)
    return next((folder for folder in folders if exists(join(folder, CHART_FILE))), None)


def is_a_template(path: str, file: SourceFile) -> bool:
    """Of a file that belongs to a chart."""
    return "/templates/" in f"/{path}" and b"{{" in file.load()


def too_large() -> UnreadableError:
    message = f"the file is larger than {limits.FILE_BYTES // limits.MIB} MiB"
    return UnreadableError(1, message, f"split it, or list it in {IGNORE_FILE}")


class Selection:
    """Every path here is free of links, so a file that is reached in two ways is read once."""

    def __init__(self, layout: Layout, path: str, *, renders_charts: bool = False) -> None:
        """`path` has been resolved."""
        self.files: dict[str, SourceFile] = {}
        self.kustomizations: list[str] = []
        self.charts: list[str] = []  # By the paths of their Chart.yaml.
        self.errors: dict[str, UnreadableError] = {}
        self.is_ignored = False  # The path itself.
        self._layout = layout
        self._ignore_files: dict[str, IgnoreFile | None] = {}
        self._entered: dict[str, _Rules] = {}
        self._path, self._follows_links = path, False
        self._waiting: list[tuple[str, str, _Rules]] = []
        try:
            self._start(path)
            while self._waiting:
                self._enter(*self._waiting.pop())
        except TimeoutError:
            message = "a pattern here or in a folder below takes too long to match"
            self.errors[IGNORE_FILE] = UnreadableError(1, message, "use fewer wildcards")
        if any(path.endswith(IGNORE_FILE) for path in self.errors):
            # What it was meant to keep out must not be applied.
            self.files, self.kustomizations = {}, []
        self._set_charts_apart(renders_charts)

    @property
    def ignore_digest(self) -> str:
        found = (file for file in self._ignore_files.values() if file and file.patterns)
        rules = sorted((file.folder, file.patterns) for file in found)
        return hashlib.sha256(ascii(rules).encode()).hexdigest()[:16] if rules else ""

    def stays_valid(self, path: str, *versions: SourceFile | None) -> bool:
        """Whether a change between these versions of a file leaves the choice of all others."""
        folder, _, name = path.rpartition("/")
        is_simple = not (self.kustomizations or self.charts or self.errors or self._follows_links)
        return (
            is_simple
            and self._path in self._entered
            and self._layout.is_folder(folder)
            and name not in _STEERING
            and chart_of(path, self._layout.file) is None
            and all(is_plain(each) for each in versions if each)
        )

    def would_take(self, path: str) -> bool:
        """For a file whose change leaves the selection valid."""
        folder, _, name = path.rpartition("/")
        is_seen = folder in self._entered and name[:1] != "." and has_a_readable_name(name)
        return is_seen and not is_ignored(self._entered[folder], path, is_folder=False)

    def _set_charts_apart(self, are_rendered: bool) -> None:
        members: dict[str, list[str]] = {}
        for path in self.files:
            if (folder := chart_of(path, self._layout.file)) is not None:
                members.setdefault(folder, []).append(path)
        for folder, paths in members.items():
            inside = join(folder, "")
            if are_rendered:
                self.charts.append(join(folder, CHART_FILE))
                self.files = {p: each for p, each in self.files.items() if not p.startswith(inside)}
                self.kustomizations = [p for p in self.kustomizations if not p.startswith(inside)]
            elif any(is_a_template(p, self.files[p]) for p in paths if p in self.files):
                message = "this is a Helm chart, whose templates are not read as they stand"
                advice = f"pass --helm to render it, or list its folder in {IGNORE_FILE}"
                self.errors[join(folder, CHART_FILE)] = UnreadableError(1, message, advice)
                for path, file in list(self.files.items()):  # `tpl` makes a template of any file.
                    if path in paths or (path.startswith(inside) and b"{{" in file.load()):
                        del self.files[path]

    def _start(self, path: str) -> None:
        rules: _Rules = ()
        reached = ""
        for step in filter(None, path.split("/")):
            rules = self._with_rules_of(reached, reached, rules)
            reached = join(reached, step)
            if is_ignored(rules, reached, is_folder=self._layout.is_folder(reached)):
                self.is_ignored = True
                return
        if path.rpartition("/")[2] in KUSTOMIZATION_FILES:
            self.kustomizations.append(path)
        else:
            self._take(path, path, rules)

    def _take(self, path: str, real: str, rules: _Rules) -> None:
        file = self._layout.file(real)
        if file is None:
            self._waiting.append((path, real, rules))
        elif file.is_submodule:
            advice = f"make it a source of its own, or list it in {IGNORE_FILE}"
            self.errors[real] = UnreadableError(1, "a submodule is not read", advice)
        elif file.size > limits.FILE_BYTES:
            self.errors[real] = too_large()
        else:
            self.files[real] = file

    def _enter(self, folder: str, real: str, rules: _Rules) -> None:
        """`folder` is the way by which `real` was reached, which is what patterns match."""
        if real in self._entered:
            return
        rules = self._entered[real] = self._with_rules_of(folder, real, rules)
        names = sorted(name for name in self._layout.names(real) or () if name[:1] != ".")
        for name in names:
            path = join(folder, name)
            if name in KUSTOMIZATION_FILES and not is_ignored(rules, path, is_folder=False):
                self.kustomizations.append(join(real, name))
                return
        for name in names:
            self._consider(join(folder, name), join(real, name), rules)

    def _consider(self, path: str, entry: str, rules: _Rules) -> None:
        file = self._layout.file(entry)
        real = self._resolve(entry) if file and file.is_link else entry
        target = file if real == entry or real is None else self._layout.file(real)
        is_folder = real is None or target is None or target.is_submodule
        if not (is_folder or has_a_readable_name(path)):
            return
        if is_ignored(rules, path, is_folder=is_folder):
            return
        if real is None:
            self.errors[entry] = broken_link()
        else:
            self._take(path, real, rules)

    def _resolve(self, path: str) -> str | None:
        real = resolve(self._layout, path)
        self._follows_links |= real != path
        return real

    def _with_rules_of(self, folder: str, real: str, rules: _Rules) -> _Rules:
        if folder not in self._ignore_files:
            path = join(real, IGNORE_FILE)
            try:
                self._ignore_files[folder] = self._ignore_file(folder, path)
            except UnreadableError as error:
                self._ignore_files[folder] = None
                self.errors[path] = error
        found = self._ignore_files[folder]
        return (*rules, found) if found else rules

    def _ignore_file(self, folder: str, path: str) -> IgnoreFile | None:
        if self._layout.file(path) is None:
            return None
        file = self._layout.file(self._resolve(path) or "")
        if file is None or file.is_submodule:
            raise broken_link()
        if file.size > limits.FILE_BYTES:
            raise too_large()
        return IgnoreFile.parse(folder, file.load())


def broken_link() -> UnreadableError:
    message = "the symbolic link leads to nothing, or out of the repository"
    return UnreadableError(1, message, f"give it a relative target, or list it in {IGNORE_FILE}")
