"""Files and folders by their path from a root, and the symbolic links among them."""

from collections.abc import Collection
from typing import Final, Protocol

from agent.model.declarations import SourceFile, Tree

_MOST_LINKS: Final = 40


class Layout(Protocol):
    def file(self, path: str) -> SourceFile | None:
        """The file, link or submodule at this very path."""

    def names(self, folder: str) -> Collection[str] | None:
        """What the folder holds, or None if there is no such folder."""

    def is_folder(self, path: str) -> bool: ...


class TreeLayout:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._folders: dict[str, set[str]] = {"": set()}
        for path in tree:
            while path:
                path, _, name = path.rpartition("/")
                is_known = path in self._folders
                self._folders.setdefault(path, set()).add(name)
                if is_known:
                    break

    def file(self, path: str) -> SourceFile | None:
        return self._tree.get(path)

    def names(self, folder: str) -> Collection[str] | None:
        return self._folders.get(folder)

    def is_folder(self, path: str) -> bool:
        return path in self._folders


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def resolve(layout: Layout, path: str) -> str | None:
    """The path without links, or None if it leads to nothing or out of the tree.

    A path into a submodule gives the submodule.
    """
    real, links = "", 0
    waiting = path.split("/")[::-1]
    while waiting:
        step = waiting.pop()
        if step in ("", "."):
            continue
        if step == "..":
            if not real:
                return None
            real = real.rpartition("/")[0]
            continue
        candidate = join(real, step)
        file = layout.file(candidate)
        if file and file.is_link:
            links += 1
            target = file.load().decode(errors="surrogateescape")
            if links > _MOST_LINKS or target.startswith("/"):
                return None
            waiting += target.split("/")[::-1]
        elif file:
            return candidate if file.is_submodule or not any(waiting) else None
        elif layout.is_folder(candidate):
            real = candidate
        else:
            return None
    return real
