"""Keys: the strings or integers that name vectors."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError

Key = str | int

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain_keys(keys: Iterable[Any]) -> list[Key]:
    """The keys as Python's own `str` and `int`, whichever NumPy type they came in."""
    keys = list(keys)
    return keys if set(map(type, keys)) <= {str, int} else list(map(_plain, keys))


def _plain(key: Any) -> Key:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return int(key)
    raise EmbedjitError(f"A key must be a string or an integer, but {key!r:.60} is a {type(key).__name__}. Convert it.")


def positions(keys: Sequence[Key]) -> dict[Key, int]:
    return dict(zip(keys, range(len(keys))))


def composed(text: str) -> str:
    """Unicode's composed form (NFC), in which an accent typed either way is the same."""
    return unicodedata.normalize("NFC", text)


def printable(key: Any) -> str:
    """The key with its control characters spelled out, so that it cannot steer a terminal or break a line."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(key))


def preview(keys: Sequence[Any], most: int = 5) -> str:
    """The first few keys, for a repr or a message."""
    return ", ".join(f"{key!r:.40}" for key in keys[:most]) + (", ..." if len(keys) > most else "")
