"""RSS, Atom, and the exports of WordPress and Blogger: each post, with its categories as labels."""

import html
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, tostring

from mhan.data.document import Document, Layout, ReadOptions
from mhan.io.formats.xml_items import XML_LANG, items, name_of
from mhan.io.lines import Lines
from mhan.io.rows import documents_from_rows

# The elements of these namespaces have a title, a content or a category that is not the post's.
_FOREIGN = ("search.yahoo.com/mrss", "itunes.com", "/excerpt/")
_NOT_POSTS = re.compile(
    r"attachment|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|user_request"
    r"|(wp|wpcf7|acf|polylang|elementor)[_-].*|comment|settings|template"
)
_DISCARDED = ("trash", "auto-draft", "soft_trashed")
_BLOGGER_TYPE, _BLOGGER_KIND = (
    "{http://schemas.google.com/blogger/2018}type",
    "http://schemas.google.com/g/2005#kind",
)
# WordPress gives such a name to a post that has no category, in its export and in its feeds.
_UNCATEGORISED = re.compile(
    "uncategori[sz]ed|unkategorisiert|non classé|sin categoría|sem categoria|senza categoria|geen categorie"
    "|bez kategorii|okategoriserade|без рубрики|غير مصنف|未分类|未分類|미분류",
    re.I,
)
_ENTITY = re.compile(r"&#?\w+;")
# The elements that hold each field, best first.
_FIELDS = {
    "id": ("guid", "id", "link"),
    "date": ("post_date", "pubDate", "published", "date", "updated"),
    "lang": ("language",),
    "title": ("title",),
    "text": ("encoded", "content", "description", "summary"),
}


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    found = items(lines, ("item", "entry"), holders=("channel", "feed", "RDF"))
    rows = ((place, row, None) for place, item in found if (row := _post(item)))
    return documents_from_rows(rows, options, layout, fixed=False)


def _post(item: Element) -> dict[str, Any] | None:
    """The fields of an item, or None if it is a setting, a comment or the like."""
    children = [child for child in item if not any(space in child.tag for space in _FOREIGN)]
    texts = {name_of(child): markup for child in reversed(children) if (markup := _markup(child))}
    is_wordpress, kind = "post_type" in texts, texts.get("post_type") or item.findtext(_BLOGGER_TYPE, "")
    row: dict[str, Any] = {
        field: next((texts[name] for name in names if name in texts), None)
        for field, names in _FIELDS.items()
    }
    terms: dict[str, list[str]] = {"category": []}  # by taxonomy
    for child in (child for child in children if name_of(child) in ("category", "subject")):
        term = _ENTITY.sub(lambda entity: html.unescape(entity[0]), child.get("term") or child.text or "")
        taxonomy = child.get("domain", "category") if is_wordpress else "category"
        if child.get("scheme") == _BLOGGER_KIND:
            kind = term.rpartition("#")[2]
        elif taxonomy == "language":  # as Polylang writes it
            row["lang"] = child.get("nicename") or term
        elif not _UNCATEGORISED.fullmatch(term.strip()):
            terms.setdefault(taxonomy, []).append(term)
    if _NOT_POSTS.fullmatch(kind.lower()) or texts.get("status", "").lower() in _DISCARDED:
        return None
    row |= {"lang": row["lang"] or item.get(XML_LANG) or None, "labels": terms.pop("category")}
    if is_wordpress:
        row["tags"] = terms.pop("post_tag", []) + terms.pop("tag", [])
    return row | ({"taxonomies": terms} if terms else {})


def _markup(element: Element) -> str:
    """What an element holds, with no namespace on the XHTML inside it."""
    for inner in element.iterfind(".//*"):
        inner.tag = name_of(inner)
    return ((element.text or "") + "".join(tostring(child, encoding="unicode") for child in element)).strip()
