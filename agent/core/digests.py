"""Comparing and fingerprinting JSON values."""

import hashlib
import hmac
import json
from typing import Any, Final

_encode: Final = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def canonical(value: Any) -> bytes:
    text = _encode(value)
    may_hold_whole_float = ".0" in text or "e+" in text
    return (_encode(_as_stored(value)) if may_hold_whole_float else text).encode()


def _as_stored(value: Any) -> Any:
    # The API server gives 1.0 back as 1.
    if isinstance(value, dict):
        return {key: _as_stored(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_stored(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def same_json(left: Any, right: Any) -> bool:
    """Like `==`, except that true is not 1."""
    return bool(left == right) and canonical(left) == canonical(right)


def digest(value: Any, length: int = 16) -> str:
    """Only for values that are no secret."""
    return hashlib.sha256(canonical(value)).hexdigest()[:length]


def keyed_digest(key: bytes, salt: str, value: Any) -> str:
    """`KEY-ID:MAC`. The salt keeps two objects with equal secrets from showing it."""
    key_id = hashlib.sha256(key).hexdigest()[:8]
    return f"{key_id}:{hmac.digest(key, canonical([salt, value]), 'sha256').hex()[:32]}"


def secret_changed(before: str, after: str) -> bool:
    """Digests under different keys say nothing, and so report no change."""
    return before != after and before.partition(":")[0] == after.partition(":")[0]
