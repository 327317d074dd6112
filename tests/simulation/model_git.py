"""A model of a repository, with branches, merges and force pushes, read by the real reader."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache

from agent.model.commits import Commit, FileChange
from agent.model.declarations import SourceFile
from agent.model.errors import PermanentError, TransientError
from agent.model.kinds import KINDS

MAIN = "main"
_AUTHOR = "dev@example.com"
_SUFFIXES = {"ServiceInstance": "", "ServiceBinding": "-binding"}


@dataclass(frozen=True)
class StoredCommit:
    sha: str
    author: str
    parents: tuple
    files: dict  # By path: a declaration, or anything whose `str` is the file's text.
    tree: dict


class ModelRepository:
    """Names files as the real harness: `orders.yaml`, `orders-binding.yaml`, `main-broker.yaml`."""

    def __init__(self, on_push=lambda: None):
        self.on_push = on_push
        self.commits = {}  # By ID, oldest first, also those that no ref leads to.
        self.branches, self.tags = {}, {}

    @property
    def files(self):
        return self.files_at(MAIN)

    def files_at(self, ref):
        sha = self.resolve(ref)
        return self.commits[sha].files if sha else {}

    def resolve(self, ref):
        named = self.branches.get(ref or MAIN) or self.tags.get(ref)
        return named or (ref if ref in self.commits else None)

    # What people do.

    def commit(self, *changes, remove=(), author=_AUTHOR, force=False, branch=MAIN):
        """A change is a declaration, or `{path: declaration or text}`. `force` drops history."""
        files = _edited(self.files_at(branch), changes, remove)
        parents = () if force or branch not in self.branches else (self.branches[branch],)
        return self.reset(self.store(files, parents, author), branch)

    def remove(self, *names, **options):
        return self.commit(remove=names, **options)

    def branch(self, name, start=MAIN):
        self.branches[name] = self.resolve(start)

    def reset(self, sha, branch=MAIN):
        """Pushes a commit to a branch, by force if need be."""
        self.branches[branch] = sha
        self.on_push()
        return sha

    def merge_branch(self, name, *changes, remove=(), into=MAIN, squash=False, author=_AUTHOR):
        """The changes and removals are made in the merge commit, and settle any conflict."""
        ours, theirs = self.branches[into], self.branches[name]
        files = _edited(self._merged(ours, theirs)[0], changes, remove)
        return self.reset(self.store(files, (ours,) if squash else (ours, theirs), author), into)

    def store(self, files, parents, author=_AUTHOR):
        """Makes a commit that no ref leads to yet."""
        tree = {path: source_file(_text_of(content)) for path, content in files.items()}
        digests = sorted((path, file.digest) for path, file in tree.items())
        # The count stands for the time, so that the same change twice gives two commits.
        sha = hashlib.sha1(repr((digests, parents, len(self.commits))).encode()).hexdigest()
        self.commits[sha] = StoredCommit(sha, author, tuple(parents), files, tree)
        return sha

    # What a Mirror offers.

    def fetch(self, ref, access=None):
        if not (sha := self.resolve(ref)):
            raise PermanentError(f"There is no branch, tag or commit {ref!r}: correct the ref.")
        return Commit(sha, self.commits[sha].author)

    def tree(self, sha, near=None):
        return self.commits[sha].tree

    def is_branch(self, ref, access=None):
        return (ref or MAIN) in self.branches

    def ancestry(self, sha):
        """No commit comes before any of its children."""
        found, wanted = {}, {sha}
        for each in reversed(self.commits.values()):
            if each.sha in wanted:
                found[each.sha] = Commit(each.sha, each.author, parents=each.parents)
                wanted.update(each.parents)
        return found

    def changes(self, old, new):
        before, after = self.commits[old].tree if old else {}, self.commits[new].tree
        pairs = ((path, before.get(path), after.get(path)) for path in sorted(before | after))
        return tuple(FileChange(*pair) for pair in pairs if pair[1] != pair[2])

    def history(self, sha, path=""):
        folder = path.strip("/").removeprefix(".")
        for commit in self.ancestry(sha).values():
            first, *others = commit.parents or (None,)
            changes = tuple(
                change
                for change in self.changes(first, commit.sha)
                if not folder or f"{change.path}/".startswith(f"{folder}/")
                if all(
                    self.commits[other].tree.get(change.path) != change.after for other in others
                )
            )
            if changes:
                yield Commit(commit.sha, commit.author_email, changes)

    def merge(self, ours, theirs, *, squash=False):
        files, conflicts = self._merged(ours, theirs)
        if conflicts:
            raise PermanentError(f"The merge has a conflict in {conflicts[0]}: resolve it.")
        return self.store(files, (ours,) if squash else (ours, theirs), self.commits[theirs].author)

    def _merged(self, ours, theirs):
        """File by file. Gives the files, and the paths in conflict, at which ours stay."""
        shared = self.ancestry(theirs)
        base = next((sha for sha in self.ancestry(ours) if sha in shared), None)
        if base is None:
            raise PermanentError("The branches have no history in common.")
        files, conflicts = dict(self.commits[ours].files), []
        for change in self.changes(base, theirs):
            if self.commits[ours].tree.get(change.path) not in (change.before, change.after):
                conflicts.append(change.path)
            elif change.after:
                files[change.path] = self.commits[theirs].files[change.path]
            else:
                files.pop(change.path, None)
        return files, conflicts


class ModelMirror:
    """One checkout's connection to the repository, with the faults that `chaos` deals out."""

    def __init__(self, repo, chaos, on_fetch=lambda sha: None):
        self._repo, self._chaos, self._on_fetch = repo, chaos, on_fetch

    def __getattr__(self, name):
        return getattr(self._repo, name)

    def fetch(self, ref, access=None):
        if self._chaos.strikes("fetch fails"):
            raise TransientError("Cannot reach the repository")
        head = self._repo.fetch(ref, access)
        self._on_fetch(head.sha)
        return head

    def interrupt(self):
        pass

    close = interrupt


def path_for(declaration):
    return f"{declaration['metadata']['name']}{_SUFFIXES.get(declaration['kind'], '-broker')}.yaml"


@lru_cache(4096)
def source_file(text):
    data = text.encode()
    return SourceFile(hashlib.sha1(data).hexdigest(), len(data), lambda: data)


def _edited(files, changes, remove):
    removed = {name if "." in name else f"{name}.yaml" for name in remove}
    files = {path: content for path, content in files.items() if path not in removed}
    for change in changes:
        files |= {path_for(change): change} if "kind" in change else change
    return {path: _in_shop(content) for path, content in files.items()}


def _in_shop(content):
    if not isinstance(content, dict) or not KINDS[content["kind"]].namespaced:
        return content
    return {**content, "metadata": {"namespace": "shop"} | content["metadata"]}


def _text_of(content):
    return json.dumps(content) if isinstance(content, dict) else str(content)
