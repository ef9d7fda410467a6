"""Results as JSON in UTF-8. msgspec takes a fifth of the standard library's time."""

import json
from typing import Any

import msgspec


def compact(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, as in a file's name that is not UTF-8
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def spaced(value: Any) -> bytes:
    """On one line, with a space after each comma and colon."""
    return msgspec.json.format(compact(value), indent=0)
