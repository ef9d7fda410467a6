"""NewsML-G2: each news item, alone or in a message, with its subjects as labels."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from mhan.data.document import Document, Layout, ReadOptions
from mhan.io.formats.xml_items import XML_LANG, items, name_of
from mhan.io.lines import Lines
from mhan.io.rows import documents_from_rows

# A subject of these types is something that the story names, and no topic.
_ENTITY_TYPES = ("person", "organisation", "geoArea", "poi", "event", "object")
# Where the text may be, best first: NITF's body, XHTML's, other markup, plain text, a photo's caption.
_BODIES = ("inlineXML//{*}body.content", "inlineXML//{*}body", "inlineXML", "inlineData", "description")
_BLOCKS = {"p", "br", "div", "li", "td", "th", "dt", "dd", "pre", "hl1", "hl2", "h1", "h2", "h3", "h4"}
_BLOCK_END = "\0"  # XML cannot hold this character


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    rows = ((place, _story(item), None) for place, item in items(lines, ("newsItem",), holders=("itemSet",)))
    return documents_from_rows(rows, options, layout, fixed=False)


def _story(item: Element) -> dict[str, Any]:
    language = item.find("{*}contentMeta/{*}language[@tag]")
    lang = item.get(XML_LANG, "") if language is None else language.get("tag", "")

    def text(parent: Element, path: str) -> str:
        """The text of the first such element, preferring the story's language."""
        found = [each for each in parent.iterfind(path) if "encoding" not in each.attrib]  # as in base64
        found.sort(key=lambda each: each.get(XML_LANG, lang).split("-")[0] != lang.split("-")[0])
        return next(filter(None, map(_plain_text, found)), "")

    subjects = item.iterfind("{*}contentMeta/{*}subject")
    topics = [each for each in subjects if each.get("type", "").rpartition(":")[2] not in _ENTITY_TYPES]
    codes = [topic.get("qcode") or topic.get("uri") or topic.get("literal", "") for topic in topics]
    return {
        "id": item.get("guid"),
        "date": text(item, "{*}itemMeta/{*}firstCreated") or text(item, "{*}itemMeta/{*}versionCreated"),
        "lang": lang,
        "title": text(item, "{*}contentMeta/{*}headline") or text(item, ".//{*}hl1"),
        "text": next(filter(None, (text(item, "*/{*}" + path) for path in _BODIES)), ""),
        "labels": [text(topic, "{*}name") or code for topic, code in zip(topics, codes, strict=True)],
        "qcodes": list(filter(None, codes)),
    }


def _plain_text(element: Element) -> str:
    for block in (inner for inner in element.iter() if name_of(inner) in _BLOCKS):
        block.text, block.tail = _BLOCK_END + (block.text or ""), _BLOCK_END + (block.tail or "")
    paragraphs = "".join(element.itertext()).split(_BLOCK_END)
    return "\n\n".join(filter(None, (" ".join(paragraph.split()) for paragraph in paragraphs)))
