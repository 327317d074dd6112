"""A folder on disk, seen as its commit would be."""

import io
import os
import re
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path

from agent.core.read import limits
from agent.core.read.layout import join
from agent.model.declarations import SourceFile
from agent.model.errors import PermanentError


class DiskLayout:
    """The Git working tree around a path or, outside of one, the whole file system."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            path.stat()
            # A pipe, such as /dev/stdin, has no real path.
            real = path.resolve() if path.is_dir() or path.is_file() else path.absolute()
            around = (folder for folder in (real, *real.parents) if (folder / ".git").exists())
            self.root = next(around, Path(real.anchor))
        self.path = "/".join(real.relative_to(self.root).parts)
        # Paths are joined as text, since pathlib takes longer than the disk does.
        self._prefix = str(self.root).removesuffix("/") + "/"
        self._relative = cache(os.path.relpath)

    def shown(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        shown_folder = self._relative(self._prefix + folder)
        if shown_folder.endswith("."):  # The name may lead back to the working directory.
            return os.path.relpath(self._prefix + path)
        return f"{shown_folder}/{name}" if name else shown_folder

    def file(self, path: str) -> SourceFile | None:
        status = self._status(path)
        if status is None or (stat.S_ISDIR(status.st_mode) and not self._is_submodule(path)):
            return None
        is_link = stat.S_ISLNK(status.st_mode)
        return SourceFile(
            f"{status.st_ino}:{status.st_mtime_ns}",  # Enough for the one read that it serves.
            status.st_size,
            partial(_load, self._prefix + path, status.st_size, is_link),
            is_link=is_link,
            is_submodule=stat.S_ISDIR(status.st_mode),
        )

    def names(self, folder: str) -> list[str] | None:
        if not self.is_folder(folder):
            return None
        with reading(self.root / folder), os.scandir(self._prefix + folder) as entries:
            names = [e.name for e in entries if e.is_symlink() or e.is_file() or e.is_dir()]
        return [name for name in names if join(folder, name) not in self._ignored_by_git]

    def is_folder(self, path: str) -> bool:
        status = self._status(path)
        return bool(status and stat.S_ISDIR(status.st_mode) and not self._is_submodule(path))

    def _status(self, path: str) -> os.stat_result | None:
        """None for what a commit would not hold, unless it is what was asked for."""
        if self._leads_to_the_path(path):
            with reading(self.root / path):
                return (self.root / path).stat()
        try:
            status = os.lstat(self._prefix + path)
        except PermissionError as error:
            raise _cannot_read(self.root / path, error) from error
        except (OSError, ValueError):
            return None
        is_ordinary = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return status if is_ordinary and path not in self._ignored_by_git else None

    def _leads_to_the_path(self, path: str) -> bool:
        return not path or f"{self.path}/".startswith(f"{path}/")

    def _is_submodule(self, folder: str) -> bool:
        if self._leads_to_the_path(folder) or not self._is_a_working_tree:
            return False
        return folder in self._submodules or os.path.lexists(self.root / folder / ".git")

    @cached_property
    def _is_a_working_tree(self) -> bool:
        return (self.root / ".git").exists()

    @cached_property
    def _submodules(self) -> frozenset[str]:
        """One that is not checked out is only an empty folder."""
        listing = self._git("ls-files", "-z", "--stage") if self.file(".gitmodules") else ""
        return frozenset(re.findall("(?:^|\0)160000 [^\t]*\t([^\0]*)", listing))

    @cached_property
    def _ignored_by_git(self) -> frozenset[str]:
        listing = self._git("ls-files", "-zoi", "--exclude-standard", "--directory")
        ignored = [path.removesuffix("/") for path in listing.split("\0")]
        # A folder that Git ignores, such as a build's output, is read if it is asked for by name.
        is_asked_for = any(map(self._leads_to_the_path, filter(None, ignored)))
        return frozenset(() if is_asked_for else ignored)

    def _git(self, *arguments: str) -> str:
        """Gives "" where Git cannot tell, and then every file is read."""
        if not self._is_a_working_tree:
            return ""
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        try:
            finished = subprocess.run(command, cwd=self.root, capture_output=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return os.fsdecode(finished.stdout)


def _load(place: str, size: int, is_link: bool) -> bytes:
    try:
        if is_link:
            return os.fsencode(Path(place).readlink())
        with open(place, "rb", buffering=io.DEFAULT_BUFFER_SIZE) as stream:  # noqa: PTH123
            return stream.read(size or limits.FILE_BYTES + 1)
    except OSError as error:
        raise _cannot_read(Path(place), error) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_read(path, error) from error


def _cannot_read(path: Path, error: OSError) -> PermanentError:
    return PermanentError(f"Cannot read {path}: {error.strerror}. Check the path.")
