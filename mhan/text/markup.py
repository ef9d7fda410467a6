"""Take HTML out of a text and keep its length, so that offsets still count in what the user gave."""

import html
import re

_ENTITY = r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,30});"
# Only HTML has these. Plain text has angle brackets too, as in <IBM> or <kim@example.org>.
_SURE_SIGN = re.compile(r"</[a-zA-Z][\w:.-]*>|<(?:br|hr|p|li)\s*/?>|<[a-z\d]+\s+[\w:-]+=[\"']|<!--", re.I)
_MARKUP = re.compile(
    r"<!--(?:(?!<!--).)*?-->|<(script|style)\b(?:(?!<\1).)*?</\1>|<!\[CDATA\[|\]\]>"
    rf"|<[/!?]?(?P<tag>[a-z][\w:.-]*+)(?:[\s/][^<>]*+)?>|(?P<entity>{_ENTITY})",
    re.I | re.S,
)
_ENTITIES = re.compile(f"(?P<entity>{_ENTITY})")
_INLINE = frozenset("a abbr b cite code em font i mark q s small span strong sub sup time u wbr".split())  # noqa: SIM905
_SPACE = re.compile(r"\s")


def without_markup(text: str) -> str:
    """Tags become spaces or paragraph breaks, and entities their characters."""
    if "<" not in text and "&" not in text:
        return text
    # Feeds and databases often escape their HTML twice.
    for _ in range(2):
        before = text
        if (first := text.find("<")) >= 0 and _SURE_SIGN.search(text, first):
            text = _replace(_MARKUP, text)
        elif (first := text.find("&")) >= 0 and _ENTITIES.search(text, first, text.rfind(";") + 1):
            text = _replace(_ENTITIES, text)
        if text == before:
            break
    return text


def _replace(markup: re.Pattern[str], text: str) -> str:
    """Spaces make up for the characters that are removed. They go at the next gap, so no word is split."""
    pieces: list[str] = []
    padding = end = 0

    def add(piece: str) -> None:
        nonlocal padding
        if padding and (not pieces or pieces[-1][-1].isspace()):
            piece, padding = " " * padding + piece, 0
        elif padding and (space := _SPACE.search(piece)):
            piece, padding = piece[: space.start()] + " " * padding + piece[space.start() :], 0
        if piece:
            pieces.append(piece)

    for match in markup.finditer(text):
        add(text[end : match.start()])
        if match["entity"]:
            stand_in = html.unescape(match[0])
        else:
            tag = (match["tag"] or "span").lower()
            stand_in = "" if tag in _INLINE else "\n" if tag == "br" else "\n\n"
        add(stand_in)
        padding, end = padding + len(match[0]) - len(stand_in), match.end()
    add(text[end:])
    return "".join(pieces) + " " * padding
