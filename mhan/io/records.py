"""Find the columns of each record of a file. Records may differ in their fields, and may be nested."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from mhan.data.document import Columns, Layout, ReadOptions, size_of
from mhan.errors import MhanError
from mhan.io.column_names import column_key, column_kind
from mhan.io.columns import missing_columns, resolve_columns
from mhan.io.exports import Exports
from mhan.io.limits import TABLE_COLUMNS, too_many_columns
from mhan.io.nested import ABSENT, is_text, objects_with_body, reach, strings
from mhan.io.values import as_flag
from mhan.io.wrappers import refuse_joining_records

# Where it is, its values, and what is wrong with it, if anything.
Row = tuple[str, Mapping[str, Any], str | None]

_SAMPLE_ROWS = 2000
_SAMPLE_CHARACTERS = 10_000_000
_REMEMBERED_SHAPES = 1000
_REMEMBERED_NAMES = 100


class Record(NamedTuple):
    """`row` is as the user has it. `columns` name `fields`: the row, and what was reached inside it."""

    place: str
    row: Mapping[str, Any]
    fields: Mapping[str, Any]
    columns: Columns
    error: str | None


class ColumnFinder:
    """Notes the columns of the whole file in its layout. With `fixed`, every row has the same ones."""

    def __init__(self, options: ReadOptions, layout: Layout, fixed: bool) -> None:
        self._options, self._layout, self._fixed = options, layout, fixed
        self._exports = Exports(options, layout)
        wanted = (
            name
            for each in (options.columns, *options.remembered)
            for name in (*each.names, each.weight or "")
        )
        self._dotted = {name for name in wanted if "." in name}
        self._searched: set[str] = set()
        self._flat: dict[tuple[str, ...], Columns] = {}
        self._known: dict[tuple[str, ...], Columns] = {}
        self._names: dict[str, str] = {}
        self._first: Mapping[str, Any] = {}

    def record(self, row: Row) -> Record:
        place, values, error = row
        if self._layout.partitions:
            values = {**values, **self._layout.partitions, **values}  # the row's own come first, and win
        if columns := self._flat.get(shape := tuple(values)):
            return Record(place, values, values, columns, error)
        if len(shape) > TABLE_COLUMNS:
            raise too_many_columns(place)
        if len(self._known) >= _REMEMBERED_SHAPES:
            self._known.clear()
            self._flat.clear()
        fields = self._exports.fields(values, place)
        is_flat = self._has_body(fields)
        if not is_flat:
            self._look_inside(fields, place)
            if not self._first:
                refuse_joining_records(fields, self._options, place)
        if dotted := [name for name in sorted(self._dotted) if name not in fields]:
            reached = ((name, reach(fields, name)) for name in dotted)
            fields = {**fields, **{name: value for name, value in reached if value is not ABSENT}}
        if not (columns := self._known.get(names := tuple(fields))):
            columns = self._known[names] = self._resolve(fields, place)
        if is_flat and not dotted and not Exports.tools(shape):
            self._flat[shape] = columns
        return Record(place, values, fields, columns, error)

    def _has_body(self, fields: Mapping[str, Any]) -> bool:
        if named := self._options.columns.text:
            return not any("." in name and name not in fields for name in named)
        chosen = {name for each in self._options.remembered for name in each.text}
        return any(
            (name in chosen or column_kind(name) in ("text", "item")) and is_text(fields[name])
            for name in fields
        )

    def _look_inside(self, fields: Mapping[str, Any], place: str) -> None:
        """Where the text is in one object inside the record, that object's other fields count too."""
        named = {name.rpartition(".")[0] for name in self._options.columns.text}
        paths = list(named or objects_with_body(fields))
        path = paths[0] if len(paths) == 1 else ""
        if not path or path in self._searched or not isinstance(inner := reach(fields, path), Mapping):
            return
        self._searched.add(path)
        outer = {column_kind(name) for name in fields if name != path.partition(".")[0]} - {"text", None}
        names = [name for name in map(str, inner) if column_kind(name) not in outer]
        need_labels = self._options.need_labels and not self._options.columns.label_columns
        found = resolve_columns(names, ReadOptions(need_labels=need_labels), place).inside(path)
        self._dotted.update(found.names)
        self._options = replace(self._options, remembered=(*self._options.remembered, found))
        self._known.clear()

    def _resolve(self, fields: Mapping[str, Any], place: str) -> Columns:
        self._first = self._first or fields
        columns = resolve_columns(list(fields), self._options, place)
        if self._fixed and len(fields) == 1 and not columns.names and not self._options.columns.text:
            ((name, value),) = fields.items()
            if column_kind(name) is None and isinstance(value, str):
                self._options = replace(self._options, remembered=(Columns(text=(name,)),))
                columns = Columns(text=(name,))
        for name in fields:
            if self._fixed or len(self._names) < _REMEMBERED_NAMES or name in columns.names:
                self._names.setdefault(name if self._fixed else column_key(name), name)
        self._layout.columns = resolve_columns(list(self._names.values()), self._options, place)
        return columns

    def look_for_text(self, records: Iterator[Record]) -> list[Record]:
        """Read records until one has text, so that a wrong column is refused before any result is given."""
        ahead = []
        for record in sample(records):
            ahead.append(record)
            # In a flat table the first row shows every column, so those of labels can be judged too.
            may_nest = any(isinstance(value, Mapping) or value is None for value in record.row.values())
            if self._fixed and not (may_nest or self._dotted or self._layout.tool):
                self.check()
            if not self.lacks_text():
                return ahead
        if ahead:
            self.check()
        return ahead

    def lacks_text(self) -> bool:
        columns = self._layout.columns
        return not columns.text and (bool(self._options.columns.text) or not columns.title)

    def problem(self) -> str | None:
        problem = missing_columns(list(self._names.values()), self._layout.columns, self._options)
        if problem and self.lacks_text():
            sizes: Counter[str] = Counter()
            for name, value in strings(self._first):
                sizes[name] += len(value)
            return problem + "".join(f'. The longest is "{name}"' for name, _ in sizes.most_common(1))
        flags = [
            name
            for name, value in self._first.items()
            if as_flag(value) is not None and not column_kind(name)
        ]
        if problem and len(flags) > 1 and not self._options.columns.label_columns:
            example = " ".join(f"--label-column {name}" for name in flags[:2])
            return f"{problem}. If each label has a column of 0 and 1, name them all: {example} …"
        return problem

    def check(self) -> None:
        if self._names and (problem := self.problem()):
            raise MhanError(f"{self._layout.path}: {problem}")


def sample(records: Iterator[Record]) -> Iterator[Record]:
    """The next records, as many as are safe to hold."""
    size = 0
    for count, record in enumerate(records, 1):
        yield record
        size += size_of(record.row)
        if count >= _SAMPLE_ROWS or size > _SAMPLE_CHARACTERS:
            return
