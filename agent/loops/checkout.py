"""The Git side of one source. All of it blocks, so it runs on that source's own thread."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from agent.core.addresses import same_repository
from agent.core.read.selection import KUSTOMIZATION_FILES
from agent.core.source import history
from agent.core.source.survey import Survey
from agent.core.supporting.naming import possible_keys
from agent.git.mirror import Mirror
from agent.loops.reading import Reader
from agent.model import kinds
from agent.model.commits import Commit, GitAccess
from agent.model.declarations import Reading, Tree
from agent.model.errors import PermanentError
from agent.model.objects import Json, Key, key_of
from agent.model.sources import Snapshot, Source, Trace


class Checkout:
    def __init__(self, source: Source, url: str, cache: Path) -> None:
        """`url` is the source's repository, with any credentials that came with it."""
        self._source = source
        self._mirror = Mirror(url, cache)
        self._reader = Reader(source.default_namespace, source.also_kinds)
        self._tree: Tree = {}
        self._traces: dict[Key, Trace] = {}
        self._claims: dict[Source, frozenset[Key]] = {}
        self.head: Commit | None = None
        self.reading = Reading()

    def serves(self, source: Source) -> bool:
        def place(each: Source) -> tuple[object, ...]:
            how_it_is_read = each.default_namespace, each.also_kinds, each.verify_secret
            return each.repository, each.ref, each.path, how_it_is_read

        return place(source) == place(self._source)

    def refresh(self, access: GitAccess) -> bool:
        """Fetches, and reads the commit if it is new. On a failure, the last reading stays."""
        head = self._mirror.fetch(self._source.ref, access)
        if self.head == head and self.reading.complete:
            return False
        tree = self._mirror.tree(head.sha)
        reading = self._reader.read(tree, self._source.path)
        is_new = (head, reading) != (self.head, self.reading)
        self.head, self._tree, self.reading = head, tree, reading
        if is_new:
            self._traces, self._claims = {}, {}
        return is_new

    def snapshot(self, survey: Survey, baseline: Json, others: Iterable[Source]) -> Snapshot:
        """Asks the history only about what the survey has found to differ."""
        assert self.head
        leaving = {key_of(obj) for obj in survey.leaving}
        self._trace(self.head, survey, leaving)
        snapshot = Snapshot(self.reading, self.head.sha, traces=dict(self._traces))
        retained = frozenset(survey.retained if survey.changed else ())
        if not leaving and not retained:
            return snapshot
        snapshot = replace(snapshot, claimed=self._claimed(leaving, others))
        last = baseline.get("revision", self.head.sha)
        if last == self.head.sha:
            return snapshot
        if not self._mirror.is_ancestor(last, self.head.sha):
            return replace(snapshot, rewritten=True, dropped=retained)
        before, after, read = self._mirror.tree(last), self._tree, self.reading.files
        parse, parse_any = self._reader.declarations_in, self._reader.declarations_in_any
        absent = {key: self._traces[key] for key in sorted(leaving)}
        return replace(
            snapshot,
            hidden=history.hidden(before, after, read, lambda _, file: parse_any(file), absent),
            added=history.added(before, after, read, parse, set(map(key_of, survey.owned))),
            dropped=history.dropped(before, after, parse, retained),
        )

    def _trace(self, head: Commit, survey: Survey, leaving: set[Key]) -> None:
        present = {each.key: each for each in survey.changed if each.key not in self._traces}
        absent = leaving - self._traces.keys()
        if not present and not absent:
            return
        path = self._source.path
        inside = all(file == path or file.startswith(f"{path}/") for file in self.reading.files)
        path = path if inside else ""
        with closing(self._mirror.history(head.sha, path)) as commits:
            traces = history.trace(head, commits, self._reader.declarations_in, present, absent)
        instances = {key: traces[key] for key in absent if key.kind == kinds.INSTANCE.name}
        if instances and any(file.endswith(KUSTOMIZATION_FILES) for file in self._tree):
            with closing(self._mirror.history(head.sha, path)) as commits:
                traces |= history.with_rendered_policies(
                    instances,
                    commits,
                    lambda each: _read(self._mirror.tree(each.sha), self._source).declarations,
                )
        self._traces |= traces

    def _claimed(self, leaving: set[Key], others: Iterable[Source]) -> dict[Key, list[Key]]:
        """What this commit declares under other sources' paths, even if they have not seen it."""
        own = self._source
        claimed: dict[Key, list[Key]] = {}
        for other in others if leaving else ():
            if other.ref == own.ref and same_repository(other.repository, own.repository):
                for key in leaving & self._declared_by(other):
                    claimed.setdefault(key, []).append(other.key)
        return claimed

    def _declared_by(self, other: Source) -> frozenset[Key]:
        if other not in self._claims:
            reading = _read(self._tree, other)
            self._claims[other] = reading.frozen.union(
                reading.declarations, possible_keys(reading, other)
            )
        return self._claims[other]

    def interrupt(self) -> None:
        self._mirror.interrupt()

    def close(self) -> None:
        self._mirror.close()


def _read(tree: Tree, source: Source) -> Reading:
    try:
        return Reader(source.default_namespace, source.also_kinds).read(tree, source.path)
    except PermanentError:  # Its path does not exist.
        return Reading()
