"""Make any Python string safe for ICU, SentencePiece and UTF-8."""

import re

_BROKEN = re.compile("[\x00\ud800-\udfff]")


def clean(text: str) -> str:
    """Replace lone surrogates and NUL with U+FFFD. The length, and so every offset, stays the same."""
    if "\x00" not in text:
        if text.isascii():
            return text
        try:
            # This is the quickest way to look for a surrogate.
            text.encode("utf-32")
        except UnicodeEncodeError:
            pass
        else:
            return text
    return _BROKEN.sub("\ufffd", text)
