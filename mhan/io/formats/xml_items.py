"""Stream the items of an XML file, so that only one is held at a time."""

import re
from collections.abc import Collection, Iterator
from html.entities import name2codepoint
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from mhan.errors import MhanError
from mhan.io.limits import LINE_CHARACTERS
from mhan.io.lines import Lines

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# XML forbids control characters, HTML's entities and a bare &, but exports of pasted text have them all.
_CONTROL = re.compile(
    r"[\0-\x08\x0e-\x1f\ufffe\uffff]|&#(0*([0-8]|1[4-9]|2\d|3[01])|x0*([0-8ef]|1[\da-f]));", re.I
)
_BREAK = re.compile(r"[\v\f]|&#(0*1[12]|x0*[bc]);", re.I)
_ENTITY = re.compile(r"&(?!amp;|lt;|gt;|quot;)(\w+);")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w*+(?:;|\Z))")
_CDATA_MARK = re.compile(r"(<!\[CDATA\[|\]\]>)")


def items(lines: Lines, names: Collection[str], holders: Collection[str]) -> Iterator[tuple[str, Element]]:
    """Yield the place and the element of each item that is the root, or the child of one of the `holders`.

    An item without `xml:lang` is given that of its ancestors, or else its channel's `language`.
    """
    path = lines.source.name
    parser: Any = XMLPullParser(["start", "end"])
    ancestors: list[Element] = []
    number, size, is_started = 1, 0, False
    try:
        for piece in _mended(lines.pieces()):
            piece = piece if is_started else piece.lstrip()
            is_started, size = is_started or bool(piece), size + len(piece)
            if size > LINE_CHARACTERS:
                raise MhanError(f"{path}: item {number} is over the limit of {LINE_CHARACTERS:,} characters")
            parser.feed(piece)
            for event, element in parser.read_events():
                if event == "start":
                    ancestors.append(element)
                    continue
                ancestors.pop()
                if ancestors and name_of(ancestors[-1]) not in holders:
                    continue
                if name_of(element) == "language" and ancestors:
                    ancestors[0].set(XML_LANG, element.text or "")
                elif name_of(element) in names:
                    langs = (each.get(XML_LANG) for each in (element, *reversed(ancestors)))
                    element.set(XML_LANG, next(filter(None, langs), ""))
                    if ancestors:
                        ancestors[-1].remove(element)
                    yield f"{path}: item {number}", element
                    number, size = number + 1, 0
        parser.close()
    except (ParseError, ValueError, RecursionError) as error:
        raise MhanError(f"{path}: is not valid XML, or is cut off ({error}); export it again") from None


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _mended(pieces: Iterator[str]) -> Iterator[str]:
    """Write what XML forbids as it was meant. Inside CDATA, a bare & is allowed."""
    is_in_cdata = False
    for piece in pieces:
        for part in _CDATA_MARK.split(_ENTITY.sub(_character, _CONTROL.sub("", _BREAK.sub(" ", piece)))):
            is_in_cdata = part == "<![CDATA[" or (is_in_cdata and part != "]]>")
            yield part if is_in_cdata else _BARE_AMPERSAND.sub("&amp;", part)


def _character(entity: re.Match[str]) -> str:
    return chr(name2codepoint[entity[1]]) if entity[1] in name2codepoint else entity[0]
