"""`.gitignore` patterns that cannot hang. Slow to import, and most sources have none."""

from collections.abc import Iterable
from typing import Any, Final

import regex
from pathspec import GitIgnoreSpec
from pathspec.pattern import RegexMatchResult
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

TIMEOUT_SECONDS: Final = 1


class _TimedPattern(GitIgnoreSpecPattern):
    def match_file(self, file: Any) -> RegexMatchResult | None:
        match: Any = self.regex and regex.search(self.regex.pattern, file, timeout=TIMEOUT_SECONDS)
        return RegexMatchResult(match) if match else None


def compile_patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    """Raises ValueError. Matching raises TimeoutError."""
    return GitIgnoreSpec([_TimedPattern(line) for line in lines], backend="simple")
