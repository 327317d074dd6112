"""A model of a repository, read by the real reader."""

import hashlib
import json

from agent.model.commits import Commit, FileChange
from agent.model.declarations import SourceFile
from agent.model.errors import TransientError
from agent.model.kinds import KINDS

_SUFFIXES = {"ServiceInstance": "", "ServiceBinding": "-binding"}


class ModelRepository:
    """Names files as the real harness: `orders.yaml`, `orders-binding.yaml`, `main-broker.yaml`."""

    def __init__(self, chaos, on_push):
        self._chaos, self._on_push = chaos, on_push
        self.files = {}  # Declarations, or text, by path.
        self._history = []
        self._trees = {}

    def commit(self, *changes, remove=(), author="dev@example.com", force=False):
        """A change is a declaration, or `{path: declaration or text}`. `force` drops history."""
        self.files = {k: v for k, v in self.files.items() if k not in map(_file_name, remove)}
        for change in changes:
            self.files |= {path_for(change): change} if "kind" in change else change
        self.files = {path: _in_shop(content) for path, content in self.files.items()}
        if force:
            self._history = []
        before = self._trees[self._history[-1].sha] if self._history else {}
        tree = {path: _file(content) for path, content in self.files.items()}
        changed = [path for path in before | tree if before.get(path) != tree.get(path)]
        edits = tuple(FileChange(path, before.get(path), tree.get(path)) for path in changed)
        sha = hashlib.sha1(str(len(self._trees)).encode()).hexdigest()
        self._trees[sha] = tree
        self._history.append(Commit(sha, author, edits))
        self._on_push()
        return sha

    def remove(self, *names, **options):
        return self.commit(remove=names, **options)

    # What a Mirror offers.

    def fetch(self, ref, access):
        if not self._history or self._chaos.strikes("fetch fails"):
            raise TransientError("Cannot reach the repository")
        self._fetched = list(self._history)
        return Commit(self._history[-1].sha, self._history[-1].author_email)

    def tree(self, sha):
        return self._trees[sha]

    def is_ancestor(self, old, new):
        return any(commit.sha == old for commit in self._fetched)

    def history(self, sha, path=""):
        yield from reversed(self._fetched)

    def interrupt(self):
        pass

    close = interrupt


def path_for(declaration):
    return f"{declaration['metadata']['name']}{_SUFFIXES.get(declaration['kind'], '-broker')}.yaml"


def _file_name(name):
    return name if "." in name else f"{name}.yaml"


def _in_shop(content):
    if isinstance(content, str) or not KINDS[content["kind"]].namespaced:
        return content
    return {**content, "metadata": {"namespace": "shop"} | content["metadata"]}


def _file(content):
    data = (content if isinstance(content, str) else json.dumps(content)).encode()
    return SourceFile(hashlib.sha1(data).hexdigest(), len(data), lambda: data)
