"""Tell a file's format by its content, and where that leaves a choice, by its name."""

import re
from pathlib import PurePath
from zipfile import ZipFile

from mhan.data.document import ReadOptions
from mhan.errors import MhanError
from mhan.io.formats.table import FORMATS, SUFFIXES
from mhan.io.lines import Lines
from mhan.io.sources import Source
from mhan.io.structure import known_structure, repeated_structure

_UNREADABLE = {
    rb"%PDF-": "a PDF file; save its text as .txt",
    rb"\{\\rtf": "an RTF file; save its text as .txt",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.){257}ustar[\0 ]": "an archive other than zip; unpack it",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"Obj\x01|ORC[\0\n\x11]|FEA1|\x89HDF|PGDMP": "Avro, ORC or another binary table; save it as Parquet",
    rb"\x80[\x02-\x05][\x95\]}(c]": "a pickle, which could run code; save it as Parquet or CSV",
    rb"x\x9c": "compressed with zlib, as spaCy's DocBin is; write each `doc.to_json()` on a line instead",
    rb"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_CONTROLS = re.compile("[\x00-\x08\x0e-\x19]")
_FEWEST_CONTROLS, _CONTROL_SHARE = 10, 0.05
_SPARK_PART = re.compile(r"part-(\w-)?\d{5}\b")
_OPENING_LINES, _OPENING_WIDTH = 50, 10_000


def binary_format(source: Source, start: bytes) -> str | None:
    """Name the binary format that starts with these bytes, or return None for text."""
    for magic, what in _UNREADABLE.items():
        if re.match(magic, start):
            raise MhanError(f"{source.name}: mhan cannot read this: it is {what}")
    if start.startswith(_ZIP):
        return "zip"
    return next((name for name, each in FORMATS.items() if each.magic and re.match(each.magic, start)), None)


def is_workbook(source: Source, archive: ZipFile) -> bool:
    names = set(archive.namelist())
    if "word/document.xml" in names:
        raise MhanError(f"{source.name}: mhan cannot read a Word file; save its text as .txt")
    return bool(names & {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"})


def text_format(lines: Lines, options: ReadOptions) -> str:
    source = lines.source
    by_name = SUFFIXES.get(source.suffix)
    filled = [line for line in lines.head if line.strip()]
    start = "".join(line[:_OPENING_WIDTH] for line in filled[:_OPENING_LINES]).lstrip()
    if not start:
        is_document = source.in_folder and by_name in (None, "text", "html")
        return "text" if is_document else "lines" if source.live else "csv"
    controls = _CONTROLS.findall(start.replace(options.delimiter or " ", " "))
    if len(controls) > _FEWEST_CONTROLS + _CONTROL_SHARE * len(start):
        raise MhanError(f"{source.name}: is not text; if it is, name its encoding with --encoding")
    if by_name in ("parquet", "arrow", "zip"):
        raise MhanError(f"{source.name}: is damaged, or is not what its name says; export it again")
    fitting = [name for name, each in FORMATS.items() if each.opening and re.match(each.opening, start)]
    if "html" in fitting and by_name in ("excel", "csv", "jsonl", "json"):
        raise MhanError(f"{source.name}: is a web page, despite its name; save the data as CSV or .xlsx")
    if fitting and by_name not in fitting:
        return fitting[0]
    is_text = by_name in (None, "text")
    is_judged = (is_text and not source.in_folder) or (start.startswith("<?xml") and by_name not in fitting)
    if is_judged and by_name != "html" and (what := known_structure(start)):
        raise MhanError(f"{source.name}: mhan cannot read this: it is {what}")
    if by_name and not is_text:
        return "csv" if FORMATS[by_name].magic else by_name
    from mhan.io.formats.delimited import has_header

    if options.delimiter or options.rows_only or has_header(lines, options):
        return "csv"
    if source.live or _SPARK_PART.match(PurePath(source.name).name):
        return "lines"
    if not source.in_folder and not source.side_file:
        _refuse_structure(source, [line[:_OPENING_WIDTH] for line in filled])
    return "text"


def _refuse_structure(source: Source, lines: list[str]) -> None:
    what = repeated_structure(lines)
    if not what and source.suffix not in SUFFIXES and source.suffix[1:].isalpha():
        what = f"in a format that mhan does not know ({source.suffix}); export it as CSV or JSON Lines"
    if what:
        raise MhanError(
            f"{source.name}: seems to be {what}. If it is one document, let its name end in .txt, and give "
            "its folder"
        )
