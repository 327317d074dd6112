"""Decodes a file, and refuses what is not the text that its author meant to commit."""

import codecs
import re
from typing import Final

from agent.core.read.nodes import UnreadableError

# UTF-32 comes first, because its marks begin like those of UTF-16.
_ENCODINGS: Final = (
    (re.compile(rb"\xff\xfe\0\0|[^\0]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0\0\xfe\xff|\0\0\0[^\0]"), "utf-32-be"),
    (re.compile(rb"\xff\xfe|[^\0]\0"), "utf-16-le"),
    (re.compile(rb"\xfe\xff|\0[^\0]"), "utf-16-be"),
)
_LFS_POINTER: Final = re.compile(r"version https://git-lfs\.github\.com/spec/")
_CONFLICT_MARKER: Final = re.compile(r"\n(<{7}|>{7})\s")
_BOM: Final = codecs.BOM_UTF8.decode()


def decode(data: bytes) -> str:
    """The text, with Unix line ends. Raises UnreadableError."""
    encoding = next((name for start, name in _ENCODINGS if start.match(data)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"the file is not valid {encoding.upper()}"
        raise UnreadableError(line, message, "save it as UTF-8") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined with `cat` keep their byte order marks.
    text = text.lstrip(_BOM).replace(f"\n{_BOM}", "\n")
    if _LFS_POINTER.match(text):
        message = "this is a Git LFS pointer, not the file itself"
        raise UnreadableError(1, message, "commit the file without LFS")
    if marker := _CONFLICT_MARKER.search(f"\n{text}\n"):
        message = "a merge conflict is not resolved"
        raise UnreadableError(line_at(text, marker.start()), message, "keep one of the two sides")
    return text


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
