"""Reads trees, blobs and history from the cache. An answer is whole, or it is an error."""

import hashlib
import posixpath
import subprocess
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, Final

from agent.git.cache import GitCache
from agent.git.processes import CommandError, Deadline, Process
from agent.git.refs import FULL_COMMIT
from agent.model.commits import Commit, FileChange
from agent.model.declarations import SourceFile, Tree
from agent.model.errors import PermanentError, TransientError

_ABSENT: Final = b"000000"
_LINK: Final = b"120000"
_SUBMODULE: Final = b"160000"
_RAW_DIFF: Final = ("-z", "-r", "--raw", "--no-renames", "--no-abbrev")
_DIFF_OPTIONS: Final = ("--stdin", "-c", "--root", *_RAW_DIFF)
_MOST_CHANGES: Final = 200  # The size of each takes a question of its own.


class Objects:
    def __init__(self, cache: GitCache, name: str, timeout: timedelta) -> None:
        self._cache = cache
        self._name = name
        self._timeout = timeout
        # Long-lived `git cat-file` processes, by their option. GitPython's own readers refuse
        # SHA-256 names, and inherit the agent's environment.
        self._readers: dict[str, Process] = {}
        self._readers_lock = threading.RLock()

    def tree(self, sha: str, near: tuple[str, Tree] | None = None) -> Tree:
        """`near` is another commit with its tree, whose unchanged files need not be listed."""
        if near and (tree := self._tree_from(*near, sha)):
            return tree
        files = {}
        with self._reading():
            listing = self._git_at(sha, "ls-tree", "-r", "-l", "-z", "--full-tree")
            for entry in listing.split(b"\0")[:-1]:
                details, _, path = entry.partition(b"\t")
                mode, _, digest, size = details.split()
                # Git succeeds despite a lost blob, but gives it a size that is no number.
                length = 0 if mode == _SUBMODULE else int(size)
                files[_decode_path(path)] = self._file(mode, digest.decode(), length)
        return files

    def _tree_from(self, old: str, tree: Tree, new: str) -> Tree | None:
        """None if a listing is quicker, or if the cache no longer has the old commit."""
        with self._reading():
            try:
                listing = self._git_at(new, "diff-tree", *_RAW_DIFF, _full(old))
            except CommandError:
                return None
            if listing.count(b"\0") > 2 * _MOST_CHANGES:
                return None
            files = dict(tree)
            for change in self._changes_in(listing):
                if change.after:
                    files[change.path] = change.after
                else:
                    files.pop(change.path, None)
            return files

    def ancestry(self, sha: str) -> dict[str, Commit]:
        """The commit and all its ancestors, with their parents."""
        with self._reading():
            listing = self._git_at(sha, "log", "-z", "--format=%H %P%n%ae")
        entries = (entry.partition("\n") for entry in listing.decode(errors="replace").split("\0"))
        graph = ((ids.split(), email) for ids, _, email in entries if ids)
        return {id_: Commit(id_, email, parents=(*parents,)) for (id_, *parents), email in graph}

    def commit_times(self, sha: str) -> dict[str, datetime]:
        """Of the commit and all its ancestors."""
        with self._reading():
            rows = map(
                str.split, self._git_at(sha, "rev-list", "--timestamp").decode().splitlines()
            )
            return {id_: datetime.fromtimestamp(int(time), UTC) for time, id_ in rows}

    def changes(self, old: str, new: str) -> tuple[FileChange, ...]:
        with self._reading():
            return self._changes_in(self._git_at(new, "diff-tree", *_RAW_DIFF, _full(old)))

    def history(self, sha: str, path: str = "") -> Generator[Commit, None, None]:
        """The commits that changed files under `path`, newest first.

        A merge lists only files that differ from all its parents, with the first parent's as
        `before`. Paths are from the repository's root.
        """
        folder = posixpath.normpath(path.strip("/"))
        if folder.partition("/")[0] == "..":
            raise PermanentError(f"The path {path!r} is outside the repository: correct it.")
        command = ["git", "diff-tree", *_DIFF_OPTIONS, "--format=%H %ae", "--", folder]
        with self._reading(), tempfile.TemporaryFile() as commits:
            commits.write(self._git_at(sha, "rev-list", "--date-order"))
            commits.seek(0)
            with closing(Process(command, self._cache.environment(), commits)) as process:
                yield from self._commits(self._fields(process))

    def close(self) -> None:
        with self._readers_lock:
            while self._readers:
                self._readers.popitem()[1].close()

    def _fields(self, process: Process) -> Iterator[bytes]:
        yield from _split_at_nul(process.stdout)
        # Before the last commit is handed out, since a failure may have cut its changes short.
        process.finish(Deadline(self._timeout, self._name))

    def _commits(self, fields: Iterator[bytes]) -> Iterator[Commit]:
        sha = email = ""
        changes: list[FileChange] = []
        for field in fields:
            field = field.lstrip(b"\n")
            if field.startswith(b":"):
                changes.append(self._change(field, next(fields, b"")))
            elif field:
                if changes:
                    yield Commit(sha, email, tuple(changes))
                sha, _, email = field.decode(errors="replace").partition(" ")
                changes = []
        if changes:
            yield Commit(sha, email, tuple(changes))

    def _changes_in(self, listing: bytes) -> tuple[FileChange, ...]:
        fields = iter(listing.split(b"\0")[:-1])
        return tuple(self._change(details, next(fields)) for details in fields)

    def _change(self, details: bytes, path: bytes) -> FileChange:
        """The details are a mode for each parent and for the result, then a digest for each."""
        *words, _status = details.lstrip(b":").split()
        modes, digests = words[: len(words) // 2], words[len(words) // 2 :]
        before, after = (self._version(modes[side], digests[side].decode()) for side in (0, -1))
        return FileChange(_decode_path(path), before, after)

    def _version(self, mode: bytes, digest: str) -> SourceFile | None:
        if mode == _ABSENT:
            return None
        with self._readers_lock:
            size = 0 if mode == _SUBMODULE else self._ask("--batch-check", digest)
        return self._file(mode, digest, size)

    def _file(self, mode: bytes, digest: str, size: int) -> SourceFile:
        if mode == _SUBMODULE:
            return SourceFile(digest, size, bytes, is_submodule=True)
        return SourceFile(digest, size, partial(self._load, digest), is_link=mode == _LINK)

    def _load(self, digest: str) -> bytes:
        with self._readers_lock, self._reading():
            size = self._ask("--batch", digest)
            content = self._readers["--batch"].stdout.read(size + 1)[:-1]
            # Git does not check what it reads against its name.
            algorithm = "sha1" if len(digest) == 40 else "sha256"
            checksum = hashlib.new(algorithm, b"blob %d\0" % size, usedforsecurity=False)
            checksum.update(content)
            if checksum.hexdigest() != digest:
                raise ValueError("a blob does not match its digest")
            return content

    def _ask(self, option: str, digest: str) -> int:
        """Asks a reader about a blob, and returns the size that its answer starts with."""
        if option not in self._readers:
            command = ["git", "cat-file", option]
            self._readers[option] = Process(command, self._cache.environment(), subprocess.PIPE)
        reader = self._readers[option]
        reader.stdin.write(f"{digest}\n".encode())
        reader.stdin.flush()
        _, _, size = reader.stdout.readline().split()
        return int(size)

    def _git_at(self, sha: str, *arguments: str) -> bytes:
        return self._cache.git(Deadline(self._timeout, self._name), *arguments, _full(sha), "--")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (CommandError, OSError, ValueError) as error:
            self.close()
            self._cache.suspect()
            raise TransientError(
                f"The cached copy of {self._name} is damaged or incomplete: "
                "the next fetch repairs it."
            ) from error


def _full(sha: str) -> str:
    if not FULL_COMMIT.fullmatch(sha):
        raise PermanentError(f"{sha!r} is not the full ID of a commit.")
    return sha


def _split_at_nul(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := stream.read(8192):
        *fields, rest = (rest + chunk).split(b"\0")
        yield from fields


def _decode_path(path: bytes) -> str:
    # Names that are not UTF-8 stay distinct, and can still be printed and sent as JSON.
    return path.decode(errors="backslashreplace")
