"""Control characters in a user's text must not drive the terminal."""

import re

# These include the marks that reverse the direction of the rest of a line.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line, in which each control character is spelt out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
