"""A web page: its article, without menus and comments, labelled by the folder that holds it."""

from collections.abc import Iterator
from typing import Any

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError, import_extra
from mhan.io.columns import header_score
from mhan.io.formats.plain_text import file_fields, whole_text
from mhan.io.header import Cells, documents_from_grid
from mhan.io.limits import HTML_CHARACTERS, HTML_ELEMENTS
from mhan.io.lines import Lines
from mhan.io.rows import simple_document
from mhan.text.clean import clean
from mhan.text.languages import normalise_language

_TITLES = ("//article//h1", "//meta[@property='og:title']/@content", "//h1", "//title")
_FEWEST_ROWS, _TABLE_SHARE = 2, 0.7


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    trafilatura = import_extra("trafilatura", "html")
    markup = clean(whole_text(lines, HTML_CHARACTERS))
    if markup.count("<") - markup.count("</") > HTML_ELEMENTS:
        raise MhanError(
            f"{layout.path}: has more than the limit of {HTML_ELEMENTS:,} elements; save its text"
        )
    if "<html" not in markup.lower():
        markup = f"<html><body>{markup}</body></html>"
    page = trafilatura.load_html(markup)
    grid = [] if page is None else _table(page, layout.path)
    if grid and (not lines.source.in_folder or header_score(grid[0][1], options) > 1):
        yield from documents_from_grid(grid, options, layout)
        return
    title, text, lang = "", "", None
    if page is not None:
        headings = (page.xpath(f"string({where})") for where in _TITLES)
        title = next((" ".join(heading.split()) for heading in headings if heading.strip()), "")
        lang = normalise_language(str(page.xpath("string(//html/@lang)")))
        text = trafilatura.extract(page, include_comments=False, fast=True) or ""
        if title and text.partition("\n")[0].strip() == title:
            text = text.partition("\n")[2]
    fields = file_fields(lines.source, options, layout)
    yield simple_document(text, layout.path, options, title=clean(title), lang=lang, **fields)


def _table(page: Any, path: str) -> list[Cells]:
    """The rows of a table that is nearly all of the page, as pandas and database tools export it."""
    size = len(page.xpath("normalize-space(//body)"))
    for table in page.xpath("//table[not(.//table)]"):
        rows = [[cell.text_content().strip() for cell in row.xpath("th|td")] for row in table.iter("tr")]
        is_grid = len(rows) > _FEWEST_ROWS and len(rows[-1]) == len(rows[-2]) > 1
        if (is_grid or table.xpath(".//th")) and len(table.xpath("normalize-space()")) > _TABLE_SHARE * size:
            return [(f"{path}: row {number}", row) for number, row in enumerate(rows, 1) if any(row)]
    return []
