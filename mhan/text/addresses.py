"""Take web addresses out of a text. Their words name a site and its sections, and are not the author's."""

import re
from collections.abc import Iterator

_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
# An address ends at a space, a quotation mark, a lone bracket, or a script that puts no space after it.
_CHARACTER = rf"[^\s<>\"()\[\]«»“”\u3000-\u303f\uff00-\uffef{_UNSPACED}]"
# Such a script can stand in a path too, but then it follows a separator.
_PART = rf"(?:{_CHARACTER}|\({_CHARACTER}*+\)|(?<=[/=_-])[{_UNSPACED}]++)"
_DOMAIN = "com|org|net|edu|gov|int|info|biz|news|blog|site|app|dev|xyz|(?!js|py)[a-z]{2}"
# Without a scheme or "www.", only a path tells an address from a name such as Amazon.com. Its last label
# must have a letter and its domain be in lower case, since "3.5.km/h" and "U.S./China" are words.
_START = (
    r"(?i:(?:https?|ftp)://|(?<![a-z\d.@-])www\.(?=\w))"
    rf"|(?<![A-Za-z\d.@/-])(?:[A-Za-z\d-]++\.){{1,8}}(?<![ .\d]\d\.)(?:{_DOMAIN})/"
)
_ADDRESS = rf"(?:{_START}){_PART}*(?<![.,;:!?'’…،؟।።])"
_ADDRESSES = re.compile(rf"[(\[<（]{_ADDRESS}[)\]>）]|{_ADDRESS}")
# The slash of an address. A pattern that starts with a literal is searched for far more quickly.
_SLASH = re.compile(r"/(?:(?<=:/)/|(?<=\.[a-z]{2}/)|(?<=\.[a-z]{3}/)|(?<=\.[a-z]{4}/))")
# Every address holds one of these.
_SIGNS = _SLASH, re.compile(r"ww\."), re.compile(r"WW\.")


def without_addresses(text: str) -> str:
    """The text as if its addresses had never been written, so that they add nothing even to its length."""
    return "".join(piece for _, piece in _kept_pieces(text)) if _may_have_address(text) else text


def kept_places(text: str) -> list[int]:
    """Where each character of `without_addresses(text)` stands in `text`."""
    pieces = _kept_pieces(text) if _may_have_address(text) else [(0, text)]
    return [place for start, piece in pieces for place in range(start, start + len(piece))]


def _may_have_address(text: str) -> bool:
    # A single character is far quicker to look for than three.
    has_www = ("w" in text and "ww." in text) or ("W" in text and "WW." in text)
    return has_www or bool("/" in text and _SLASH.search(text))


def _address_edges(text: str) -> Iterator[int]:
    """The start and the end of each address. Only the words that have a sign of one are searched."""
    end = 0
    for place in sorted(match.start() for sign in _SIGNS for match in sign.finditer(text)):
        if place >= end:
            start, space = text.rfind(" ", end, place) + 1, text.find(" ", place)
            end = len(text) if space < 0 else space
            for match in _ADDRESSES.finditer(text, start, end):
                yield from match.span()


def _kept_pieces(text: str) -> Iterator[tuple[int, str]]:
    """The words between the addresses, and one gap between each two such runs, with where they start.

    Of the gaps around an address, the one with the most line breaks stays, since it may end a paragraph.
    """
    edges = [0, *_address_edges(text), len(text)]
    gaps: list[tuple[int, str]] = []
    has_begun = False
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        piece = text[start:end]
        first = end - len(piece.lstrip()) if start else 0
        words = text[first:end].rstrip() if end < len(text) else text[first:]
        gaps.append((start, text[start:first]))
        if words:
            if has_begun:
                place, gap = max(gaps, key=lambda pair: (pair[1].count("\n"), bool(pair[1])))
                yield place, gap or " "
            yield first, words
            has_begun, gaps = True, [(first + len(words), text[first + len(words) : end])]
