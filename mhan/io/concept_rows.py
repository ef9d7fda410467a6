"""The concepts of one file, as it gives them: a table, records, Annif's subjects, or SKOS."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mhan.data.document import Columns, Layout, ReadOptions
from mhan.data.vocabulary import ANY_LANGUAGE, Concept
from mhan.errors import MhanError, import_extra
from mhan.io.column_names import column_key
from mhan.io.columns import list_names
from mhan.io.labels import tidy_labels
from mhan.io.lines import Lines
from mhan.io.notations import label_names, written_value
from mhan.io.reader import read_files
from mhan.io.rows import Row
from mhan.io.sources import Source
from mhan.io.values import as_text
from mhan.text.language_names import CODE_OF_NAME
from mhan.text.languages import normalise_language

_SKOS_SYNTAXES = {".ttl": "turtle", ".n3": "turtle", ".nt": "nt"}
_SKOS_SYNTAXES |= dict.fromkeys([".rdf", ".xml", ".owl", ".skos"], "xml")
# The columns that may hold each field, best first. Ids and names after the first become aliases.
_COLUMNS = {
    "id": "id uri newscodeuri qcode newscodeqcodeflat code identifier notation",
    "parents": "parent parents parentid parentids broader",
    "name": "name names label labels preflabel title",
    "description": "description descriptions definition definitions scopenote",
    "aliases": "altlabel altlabels hiddenlabel alias aliases synonym synonyms",
    "retired": "deprecated retired retireddate",
    "successors": "replacedby isreplacedby",
}
_FIELDS = {key: field for field, keys in _COLUMNS.items() for key in keys.split()}
_WITH_LANGUAGE = re.compile(r"(.+?)[\s_.:@(\[-]+([a-z]{2,3}(?:[-_][a-z\d]+)*|[^\W\d_]+)[)\]]?", re.I)
_INNER_LISTS = ("conceptSet", "concepts", "children")
_LEVEL = re.compile(r"Level(\d)/NewsCode")
_YES_OR_DATE = re.compile(r"1|true|y|yes|x|.*\d{4}.*", re.I)
_ANNIF_LINE = re.compile(r"<[^<>\s]+>\s*($|\t)|https?://[^\s,;]+\t")


@dataclass
class Entry:
    """A concept with its links as they are written. `successors` are the concepts that replace it."""

    place: str
    concept: Concept
    parents: list[str]
    successors: list[str]
    is_retired: bool
    is_skos: bool


def entries_of(source: Source) -> list[Entry]:
    if source.suffix in _SKOS_SYNTAXES:
        return [_entry(source.name, row, is_skos=True) for row in _skos(source)]
    rows = list(_rows(source))
    entries = [_entry(place, row, is_skos=False) for place, row, _ in rows]
    # Annif deprecates a subject by taking its names away.
    if any(entry.concept.names for entry in entries):
        for entry, (_, row, _) in zip(entries, rows, strict=True):
            is_annif = all(key in ("uri", "notation") or key.startswith("label") for key in row)
            entry.is_retired |= is_annif and not entry.concept.names
    return entries


def _rows(source: Source) -> Iterator[Row]:
    if source.suffix in (".tsv", ".txt", ""):
        with source.open() as stream:
            lines = Lines(source, stream, ReadOptions(), Layout(source.name))
            if _ANNIF_LINE.match("".join(lines.head).lstrip().partition("\n")[0]):
                yield from _annif(lines)
                return
    options = ReadOptions(remembered=(Columns(text=tuple(_FIELDS)),), rows_only=True)
    outline: list[Any] = []  # in IPTC's workbook, a row follows its parent, one column further in
    for document in read_files([source.name], options, quiet=True):
        place, row = document.place, document.row or {}
        if document.error:
            raise MhanError(f"{place}: {document.error}")
        if "@id" in row or "@graph" in row:
            raise MhanError(f"{source.name}: is JSON-LD; export the vocabulary as Turtle or RDF/XML")
        for column in row:
            if row[column] and (level := _LEVEL.fullmatch(column)):
                outline[int(level[1]) - 1 :] = [row[column]]
                row = {"parent": outline[-2:-1], **row}
        yield from _with_inner_rows(place, row)


def _with_inner_rows(place: str, row: Mapping[str, Any]) -> Iterator[Row]:
    """A record may be a list of concepts, as IPTC's `conceptSet` is, or a concept that holds its children."""
    key = next((key for key in _INNER_LISTS if isinstance(row.get(key), list)), "")
    if is_concept := key in ("", "children"):
        yield place, row, None
    parent = {"parent": _entry(place, row, is_skos=False).concept.id} if key and is_concept else {}
    for at, inner in enumerate(row[key] if key else ()):
        if isinstance(inner, Mapping):
            yield from _with_inner_rows(f"{place} {key}[{at}]", {**inner, **parent})


def _annif(lines: Lines) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        place, cells = f"{lines.source.name}:{number}", [cell.strip() for cell in line.split("\t")]
        if _ANNIF_LINE.match(f"{cells[0]}\t"):
            yield place, dict(zip(("uri", "label", "notation"), cells, strict=False)), None
        elif any(cells):
            raise MhanError(
                f'{place}: starts with "{cells[0][:60]}", and not with a <uri>; correct or remove it'
            )


def _skos(source: Source) -> Iterator[dict[str, Any]]:
    """Give each concept of an RDF file as a table's row, so that both are read alike."""
    rdflib = import_extra("rdflib", "skos")
    skos, terms, graph = rdflib.SKOS, rdflib.DCTERMS, rdflib.Graph()
    xl = rdflib.Namespace("http://www.w3.org/2008/05/skos-xl#")
    with source.open() as stream:
        data = stream.read()
    try:
        graph.parse(data=data, format=_SKOS_SYNTAXES[source.suffix], publicID="")
    except Exception as error:  # each of rdflib's parsers has errors of its own
        reason = " ".join(str(error).split())[:200]
        raise MhanError(f"{source.name}: is not valid RDF ({reason}); export it again") from None
    replaced_by = terms.isReplacedBy | ~terms.replaces
    paths = {
        "prefLabel": skos.prefLabel | xl.prefLabel / xl.literalForm,
        "altLabel": skos.altLabel | skos.hiddenLabel | (xl.altLabel | xl.hiddenLabel) / xl.literalForm,
        "title": rdflib.RDFS.label,
        "definition": skos.definition | skos.definition / rdflib.RDF.value,
        "scopeNote": skos.scopeNote,
        "notation": skos.notation,
        "retired": rdflib.OWL.deprecated | rdflib.URIRef("http://cv.iptc.org/newscodes/ikos/retired"),
        "broader": skos.broader | ~skos.narrower,
        "replacedBy": replaced_by,
    }
    kinds = graph.transitive_subjects(rdflib.RDFS.subClassOf, skos.Concept)
    nodes = {node for kind in kinds for node in graph.subjects(rdflib.RDF.type, kind)}
    nodes |= set(graph.subjects(replaced_by))
    rows: dict[Any, dict[str, Any]] = {node: {"uri": str(node)} for node in sorted(nodes, key=str)}
    for column, path in paths.items():
        for node, value in sorted(graph.subject_objects(path), key=lambda pair: str(pair[1])):
            if node in rows and isinstance(value, rdflib.Literal) != (column in ("broader", "replacedBy")):
                lang = getattr(value, "language", None) or ANY_LANGUAGE
                rows[node].setdefault(column, {}).setdefault(lang, []).append(str(value))
    return iter(rows.values())


def _entry(place: str, row: Mapping[str, Any], *, is_skos: bool) -> Entry:
    texts: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for column, field, lang in _known_columns(tuple(row)):
        is_by_language = isinstance(row[column], Mapping) and (
            is_skos or field not in ("parents", "successors")
        )
        for code, value in row[column].items() if is_by_language else [(lang, row[column])]:
            code = normalise_language(str(code)) or ANY_LANGUAGE
            texts[field] += [(code, text) for text in _texts(value, field, place)]
    if "id" not in texts:
        found = f"; the columns are {list_names(list(row))}" if row else ""
        raise MhanError(f'{place}: a vocabulary needs a header with a column "id"{found}')
    if not texts["id"]:
        raise MhanError(f"{place}: has no id; give it one, or remove the row")
    label, names = texts["id"][0][1], _first_of_each(texts["name"])
    others = (text for field in ("id", "name", "aliases") for _, text in texts[field])
    aliases = dict.fromkeys(text for text in others if text != label and text not in names.values())
    concept = Concept(label, (), names, _first_of_each(texts["description"]), tuple(aliases))
    parents, successors = ([text for _, text in texts[field]] for field in ("parents", "successors"))
    is_retired = bool(successors) or any(_YES_OR_DATE.fullmatch(text) for _, text in texts["retired"])
    return Entry(place, concept, parents, successors, is_retired, is_skos)


@lru_cache
def _known_columns(columns: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """Each column that holds a field, best first, with that field and its language, as in `name_de`."""
    found = []
    for column in columns:
        key, lang, match = column_key(column), ANY_LANGUAGE, _WITH_LANGUAGE.fullmatch(column.strip())
        if (
            key not in _FIELDS
            and match
            and (match[2] in CODE_OF_NAME or len(normalise_language(match[2]) or "") <= 3)
        ):
            key, lang = column_key(match[1]), match[2]
        if key in _FIELDS and (not lang or _FIELDS[key] in ("name", "description", "aliases")):
            found.append((key, column, lang))
    found.sort(key=lambda each: list(_FIELDS).index(each[0]))
    return [(column, _FIELDS[key], lang) for key, column, lang in found]


def _texts(cell: Any, field: str, place: str) -> Iterable[str]:
    """Split a cell into values, and tidy them as labels are tidied, so that the two match."""
    if isinstance(cell, str) and field in ("parents", "successors", "aliases"):
        written = written_value(cell.strip())
        cell = re.split(r"[;|\n]", cell) if written is None else written
    texts = label_names(cell, place) if isinstance(cell, list | tuple | set | Mapping) else [as_text(cell)]
    if field in ("name", "description"):
        return tidy_labels(" ".join(text.split()) for text in texts)
    return [text[1:-1] if text[0] + text[-1] == "<>" else text for text in tidy_labels(texts)]


def _first_of_each(texts: list[tuple[str, str]]) -> dict[str, str]:
    return dict(texts) | dict(reversed(texts))
