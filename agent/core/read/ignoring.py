"""`.brokersyncignore` files, which work as `.gitignore` files do."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Self

from agent.core.read.nodes import UnreadableError
from agent.core.read.text import decode

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE: Final = ".brokersyncignore"


@dataclass(frozen=True, slots=True)
class IgnoreFile:
    folder: str
    patterns: tuple[str, ...]
    _spec: "GitIgnoreSpec"

    @classmethod
    def parse(cls, folder: str, data: bytes) -> Self:
        """Raises UnreadableError."""
        from agent.core.read.patterns import compile_patterns

        patterns = []
        for number, line in enumerate(decode(data).split("\n"), start=1):
            if line.strip() and not line.startswith("#"):
                try:
                    compile_patterns([line])
                except (ValueError, re.error) as error:
                    advice = "write it as in a .gitignore file"
                    raise UnreadableError(number, "the pattern is not valid", advice) from error
                patterns.append(line)
        return cls(folder, tuple(patterns), compile_patterns(patterns))

    def verdict(self, path: str) -> bool | None:
        return self._spec.check_file(path.removeprefix(self.folder).lstrip("/")).include


def is_ignored(files: tuple[IgnoreFile, ...], path: str, *, is_folder: bool) -> bool:
    """The file nearest to the path decides, of those that have something to say about it."""
    verdicts = (file.verdict(path + "/" * is_folder) for file in reversed(files))
    return next((verdict for verdict in verdicts if verdict is not None), False)
