"""Object names and labels of classes and plans, as Service Catalog makes them and svcat expects."""

import hashlib
from functools import lru_cache
from typing import Final

from agent.model import names

_LONGEST_NAME: Final = 63


def object_name(external_id: str) -> str:
    name = ""
    for index, character in enumerate(external_id):
        inside = 0 < index < len(external_id) - 1
        kept = (
            character in "abcdefghijklmnopqrstuvwxy0123456789"
            or (character == "-" and inside and name[-1] != ".")
            or (character == "." and inside and name[-1] not in ".-")
        )
        name += character if kept else f"z{ord(character):x}z"
    if len(name) <= _LONGEST_NAME:
        return name
    checksum = hashlib.md5(external_id.encode(), usedforsecurity=False).hexdigest()
    return f"{name[:30].removesuffix('.')}-{checksum}"


def hashed_labels(fields: dict[str, str]) -> dict[str, str]:
    """One label for each spec field, given by its path."""
    return {
        f"{names.CATALOG_LABEL_PREFIX}spec.{path}": _hash(text) for path, text in fields.items()
    }


@lru_cache(maxsize=1024)
def _hash(text: str) -> str:
    return hashlib.sha224(text.encode()).hexdigest()
