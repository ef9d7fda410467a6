"""The formats. To add one, write a module with `read(content, options, layout)` and give it a line here."""

import importlib
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    """A binary format's `magic` matches its first bytes, and its module reads a seekable file.

    A text format's `opening` matches its first lines that are not blank, and its module reads `Lines`.
    Where several match, or none, the suffix decides, and then the order below.
    """

    module: str
    suffixes: str = ""
    magic: bytes = b""
    opening: str = ""


_PROLOGUE = r"(?is)(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+"
_ROOT = _PROLOGUE + r"(<!doctype (?!html)[^>]*>\s*)?<(\w+:)?"
_PAGE = _PROLOGUE + r"<(!doctype html|html|head|body|table)\b"
_OBJECT_OR_ARRAY = r"""\{\s*(["'}]|$)|\[\s*(\{|\[\s*"|"(?:[^"\\]|\\.)*+"\s*[,\]]|\]\s*$|$)"""
_TEXT_AND_URIS = r"[^\t\r\n]*+\t[ \t]*+(?:<[^<>\s:]++:[^<>\s]++>[ \t]*+)++(?:[\r\n]|$)"

FORMATS = {
    "excel": Format("excel", ".xlsx .xlsm .xlsb .xls .ods", magic=rb"\xd0\xcf\x11\xe0"),
    "parquet": Format("arrow", ".parquet .pq", magic=rb"PAR1\x15"),
    "arrow": Format("arrow", ".arrow .arrows .feather .ipc", magic=rb"ARROW1\0|\xff\xff\xff\xff"),
    "sqlite": Format("sqlite", magic=rb"SQLite format 3\0"),
    "html": Format("html", ".html .htm .xhtml", opening=_PAGE),
    "feed": Format("feed", ".rss .atom .wxr", opening=_ROOT + r"(rss|feed|RDF(?=[^>]*purl.org/rss))\b"),
    "newsml": Format("newsml", opening=_ROOT + r"(?-i:newsItem|newsMessage)\b(?=[^>]*iptc.org/std/nar)"),
    "jsonl": Format("json_lines", ".jsonl .ndjson .jl", opening=r"""\{[ \t]*["'}]"""),
    "json": Format("json_array", ".json", opening=_OBJECT_OR_ARRAY),
    "fasttext": Format("fasttext", opening=r'("|[^\r\n]*\s)?__label__\S|(?s:.*?\n__label__){2}'),
    "annif": Format("annif", opening=_TEXT_AND_URIS),
    "csv": Format("delimited", ".csv .tsv .tab .psv"),
    "text": Format("plain_text", ".txt .text .md .markdown .rst"),
    "lines": Format("plain_lines"),
}
SUFFIXES = {suffix: name for name, each in FORMATS.items() for suffix in each.suffixes.split()}
SUFFIXES[".zip"] = "zip"


def load_format(name: str) -> ModuleType:
    return importlib.import_module(f"mhan.io.formats.{FORMATS[name].module}")
