"""Decide which of a file's columns holds each field."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mhan.data.document import Columns, ReadOptions
from mhan.data.findings import some
from mhan.errors import MhanError
from mhan.io.answer_columns import answer_columns, is_answer
from mhan.io.column_names import LONGEST_NAME, column_key, column_kind, plain_key

_SINGLE_FIELDS = ("title", "id", "lang", "date")
_LISTED_NAMES = 30
_LONGEST_GIVEN_NAME = 240
NO_COLUMN = "none"  # as the column of weights, it says that there is none
SETS_FIELD = "label_sets"  # the field in which a prediction has its label sets
TEXT_ADVICE = "name it with --text-column (in a config, `columns: {text: NAME}`)"
LABEL_ADVICE = "name it with --label-column (in a config, `columns: {labels: NAME}`)"


def resolve_columns(names: Sequence[str], options: ReadOptions, place: str) -> Columns:
    """Columns that the user named come first, then a model's, then those with the usual names.

    A field that is not there stays empty; `missing_columns` says whether that matters.
    """
    named = options.columns
    remembered = max(options.remembered, key=lambda columns: _fit(columns, names), default=Columns())
    text = _present(named.text, names)
    fields = {field: _match(getattr(named, field), names) for field in _SINGLE_FIELDS}
    known_sets = [
        name for each in options.remembered for name in (*each.label_columns, *dict(each.label_sets))
    ]
    labels = answer_columns(names, known_sets) or remembered
    if named.label_columns:
        are_answers = not named.label_sets and all(map(is_answer, named.label_columns))
        labels = (are_answers and answer_columns(named.label_columns, known_sets)) or named
    label_columns = [_match(name, names) or name for name in labels.label_columns]
    if labels is remembered:
        for at, (name, column) in enumerate(labels.label_sets):  # a set's name may stand in for its column
            label_columns[at] = _match(column, names) or _match(name, names) or column
        if not any(name in names for name in label_columns):
            labels, label_columns = Columns(), []

    def free() -> list[str]:
        return [name for name in names if name not in (*text, *fields.values(), *label_columns)]

    if not named.text:
        text = _present(remembered.text, free())
    unnamed = [field for field in _SINGLE_FIELDS if getattr(named, field) is None]
    for field in unnamed:
        fields[field] = _match(getattr(remembered, field), free())
    if not named.text and len(text) < max(len(remembered.text), 1):
        text = list(dict.fromkeys(text + _usual_text(free())))
    for field in unnamed:
        fields[field] = fields[field] or next(iter(_usual(field, free())), None)
    if not named.lang:
        fields["lang"] = _match("mhan_lang", names) or fields["lang"]  # as a review queue found it
    columns = Columns(fields["id"], fields["lang"], fields["date"], fields["title"], tuple(text))
    if not options.need_labels:
        return columns
    weight = named.weight or remembered.weight
    columns = replace(columns, weight=weight if weight == NO_COLUMN else _match(weight, names))
    if labels.label_sets:
        set_names = (name for name, _ in labels.label_sets)
        return replace(columns, label_sets=tuple(zip(set_names, label_columns, strict=True)))
    if not label_columns and len(label_columns := _usual("labels", free())) > 1:
        raise MhanError(
            f"{place}: {list_names(label_columns)} could each hold the labels; {LABEL_ADVICE}, or repeat "
            "the flag to learn several"
        )
    return replace(columns, labels=tuple(label_columns))


def missing_columns(names: Sequence[str], columns: Columns, options: ReadOptions) -> str | None:
    """Say which needed column is missing from `names`, if any."""
    found = f"the columns are {list_names(names)}" if names else "there are no columns"
    has_sets_field = SETS_FIELD in names and options.columns.labels is None
    excused = options.columns.label_columns if has_sets_field or not options.need_labels else ()
    weight = options.columns.weight if options.need_labels and options.columns.weight != NO_COLUMN else None
    for name in filter(None, (*options.columns.names, weight)):
        if _match(name, names) is None and name not in excused:
            return f'there is no column "{name}"; {found}'
    if not columns.text and not columns.title:
        return f"found no column of text: {found}; {TEXT_ADVICE}"
    if options.need_labels and not (options.labels_optional or columns.label_columns or has_sets_field):
        return f"found no column of labels: {found}; {LABEL_ADVICE}"
    return None


def header_score(cells: Sequence[str], options: ReadOptions) -> int:
    """How many cells are the names of known columns."""
    given = {column_key(name) for each in (options.columns, *options.remembered) for name in each.names}
    short = (cell for cell in cells if len(cell) <= _LONGEST_GIVEN_NAME and cell.strip())
    return sum(column_kind(cell) is not None or column_key(cell) in given for cell in short)


def list_names(names: Sequence[str]) -> str:
    return some([f'"{name[:LONGEST_NAME]}"' for name in names], _LISTED_NAMES)


def _usual_text(names: list[str]) -> list[str]:
    kinds = {name: column_kind(name) for name in names}
    outright = [name for name in names if plain_key(name) == "text"]
    body = outright or [name for name in names if kinds[name] == "text"]
    body = body or [name for name in names if kinds[name] == "item"]
    body = [name for name in body if "html" not in name.lower()] or body  # the same text again
    leads = ("teaser",) if outright else ("teaser", "summary")
    return [name for name in names if kinds[name] in leads] + body


def _usual(field: str, names: list[str]) -> list[str]:
    """The columns that may hold a field. One that has the field's own name beats the others."""
    candidates = [name for name in names if column_kind(name) == field]
    return [name for name in candidates if plain_key(name) == field] or candidates


def _fit(columns: Columns, names: Sequence[str]) -> tuple[bool, int]:
    whole_text = bool(columns.text) and len(_present(columns.text, names)) == len(columns.text)
    return whole_text, len(_present(columns.names, names))


def _present(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    return [match for name in wanted if (match := _match(name, names)) is not None]


def _match(wanted: str | None, names: Sequence[str]) -> str | None:
    if wanted is None or wanted in names:
        return wanted
    return next((name for name in names if column_key(name) == column_key(wanted)), None)
