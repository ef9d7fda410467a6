"""Say in one line how a file was read."""

from mhan.data.document import Layout
from mhan.data.findings import counted, some


def describe(layout: Layout) -> str:
    kind = layout.format + (f" of {layout.tool}" if layout.tool else "")
    parts = [kind + " (one document)" * layout.is_one_document, layout.encoding]
    for key in ("delimiter", "quote", "sheet", "label_separator"):
        if value := getattr(layout, key):
            parts.append(f"{key.replace('_', ' ')} {value!r}")
    if layout.escapes:
        parts.append("backslash escapes")
    if layout.skipped_rows:
        parts.append(f"header after {counted(layout.skipped_rows, 'title row')}")
    if layout.label_notation:
        parts.append(f"labels {layout.label_notation}")
    columns = layout.columns
    named = {
        **{field: getattr(columns, field) for field in ("id", "lang", "date", "title")},
        "text": " + ".join(columns.text),
        "labels": "" if columns.label_sets else some(list(columns.label_columns)),
        **dict(columns.label_sets),
    }
    listed = ", ".join(f"{field} = {name}" for field, name in named.items() if name)
    return ", ".join(filter(None, parts)) + (f"; columns: {listed}" if listed else "")


def is_plain(layout: Layout) -> bool:
    """Whether nothing had to be found out: JSON Lines with mhan's own field names, or lines of text."""
    has_plain_names = set(layout.columns.names) <= {"id", "lang", "date", "title", "text", "labels"}
    is_notable = layout.tool or layout.label_separator or layout.label_notation
    return layout.format in ("jsonl", "lines") and has_plain_names and not is_notable
