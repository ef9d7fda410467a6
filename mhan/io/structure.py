"""Tell a table in a format that mhan does not know from prose, so that it is not read as one text."""

import re
from collections import Counter

from mhan.io.column_names import column_kind

_AS_CSV = "export it as CSV or JSON Lines"
_OTHER_XML = "XML that is neither a feed nor a news item of NewsML-G2"
_SQL = r"(?im)^[ \t]*+(INSERT INTO \S+.*\bVALUES\b|CREATE TABLE .+\(|COPY .*FROM stdin|-- MySQL dump)"
_HTML_TAG = r"(?:p|div|span|a|b|i|em|strong|h\d|br|img|ul|ol|figure|article|section|blockquote)\b"
_RULE = r"[ \t:+|]*+-{2,}+[ \t:]*+[+|][ \t:]*+--"
_OPENINGS = {
    _SQL: "an SQL dump",
    r"(?im)^@relation\s": "an ARFF file",
    rf"\A(<\?xml|<(?!{_HTML_TAG})[a-zA-Z][\w:.-]*(\s[^<>]*)?>\s*<[a-zA-Z])": _OTHER_XML,
    r"\A(%.*\n)*@[a-zA-Z]+\{[^\s,]+,": "a BibTeX file",
    r"\A(TY  - |PMID- |=LDR  |\d{5}[a-z ]{4}.22\d{5})": "a file of catalogue records",
    r"\A\\begin\{(tabular|table|longtable)": "a LaTeX table",
    rf"\A(.*\n)?{_RULE}|\A[┌╭┏╔]": "a table drawn in characters",
}
_SEPARATORS = ("\t", "|", ";", "^", "~", "\x01", "\x1f", "::", "¦")
_KEY_AND_COMMA = re.compile(r"[!-+\-.-~]{1,40},\S|.*\S,[!-+\-.-~]{1,40}\s*$")
_KEYED_LINE = re.compile(r"\s*(?:- )?\"?([^\W\d][\w -]{0,30})\"?\s*[:=]")
_FEWEST_ROWS, _EVEN_SHARE = 3, 0.9


def known_structure(start: str) -> str | None:
    """If a text opens as a format that mhan cannot read, name the format and the fix."""
    return next(
        (f"{what}; {_AS_CSV}" for opening, what in _OPENINGS.items() if re.search(opening, start)), None
    )


def repeated_structure(lines: list[str]) -> str | None:
    """If the lines repeat one structure, as a table's rows do, name the structure and the fix."""
    if len(lines) < _FEWEST_ROWS:
        return None
    for separator in _SEPARATORS:
        cells = [line.strip().split(separator) for line in lines]
        widths = Counter(
            len(row)
            for row in cells
            if " " not in row[0].strip() or " " not in row[-1].strip() or separator == "\t"
        )
        for width, count in widths.most_common(1):
            if width > 1 and count >= _EVEN_SHARE * len(lines):
                return f"a table; give its delimiter, as in --delimiter {separator!r}"
    if sum(bool(_KEY_AND_COMMA.match(line)) for line in lines) >= _EVEN_SHARE * len(lines):
        return "a table; give its delimiter, as in --delimiter ','"
    keys = Counter(column_kind(match[1]) for line in lines if (match := _KEYED_LINE.match(line)))
    if keys["text"] > 1 or min(keys["title"], keys["labels"]) > 1:
        return f"a list of records, as in YAML; {_AS_CSV}"
    names = [column_kind(name) for name in lines[0].split()]
    if "text" in names and sum(map(bool, names)) > max(len(names) / 2, 1):
        return f"a table with columns of fixed width; {_AS_CSV}"
    return None
