"""Makes untrusted text safe to print."""

import re
from typing import Final

_UNSAFE: Final = re.compile(
    "["
    "\x00-\x1f\x7f-\x9f\u2028\u2029"  # Controls and line breaks.
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # They reorder what follows.
    "\u200b\u2060\ufeff"  # They cannot be seen.
    "\ud800-\udfff"  # From file names that are not UTF-8. They cannot be encoded.
    "]"
)


def plain(text: str) -> str:
    r"""One line, in which what a terminal would act on is spelt out, as in `\x1b`."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
