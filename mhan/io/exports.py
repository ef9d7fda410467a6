"""The records of annotation tools and news formats, as plain fields.

To add one, write a function from a record to an `Export`, and give it a line in `_TOOLS`. What a model
predicted or suggested is never taken for labels.
"""

import logging
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from mhan.data.document import Layout, ReadOptions
from mhan.data.votes import majority
from mhan.errors import MhanError
from mhan.io.answer_columns import is_answer
from mhan.io.column_names import column_key, column_kind
from mhan.io.columns import LABEL_ADVICE, list_names
from mhan.io.notations import label_names, written_value
from mhan.io.values import Rejected, as_flag, as_text, is_missing, plain

logger = logging.getLogger(__name__)

Record = Mapping[str, Any]
# How the names of Argilla's flat columns end, in versions 2 and 1.
_RESPONSES, _SUGGESTED = ".responses", "-suggestion-metadata"
_SUGGESTION = re.compile(r"[.-]suggestion|^suggestions$")
_BOOKKEEPING = {"annotation_id", "annotator", "agreement", "lead_time", "updated_at", "was_cancelled"}
_NINJS_LISTS = ("headlines", "bodies", "descriptions")
_NINJS_BODIES = ("body_text", "body_html", "body_html5", "body_xhtml", "body_nitf")
_NINJS_SUMMARIES = ("description_text", "description_html", "description_xhtml")


class Export(NamedTuple):
    """`answers` has the agreed labels for each question. `is_done` says that somebody saw the task."""

    fields: Record
    answers: Record | None = None
    is_done: bool = False
    per_annotator: bool = False  # the task comes again for each annotator
    may_be_drafts: bool = False  # nothing says whether the answers were submitted


def _label_studio(record: Record, place: str) -> Export | None:
    if is_alone := isinstance(record.get("task"), Mapping):  # cloud storage has a file for each annotation
        record = {**record["task"], "annotations": [record]}
    if not isinstance(record.get("data"), Mapping):
        return None
    annotations = _objects(record.get("annotations") or record.get("completions"))
    annotations = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    answers: dict[str, list[list[str]]] = {}
    for annotation in [each for each in annotations if each.get("ground_truth")] or annotations:
        for result in _objects(annotation.get("result")):
            kind, value = result.get("type"), result.get("value")
            if kind in ("choices", "taxonomy") and isinstance(value, Mapping) and "start" not in value:
                answers.setdefault(str(result.get("from_name")), []).append(label_names(value, place))
    is_done = any(each.get("result") == [] for each in annotations)
    fields = {"id": record.get("id"), **record["data"], "data": record["data"]}
    return Export(fields, _agreed(answers), is_done, is_alone)


def _label_studio_table(record: Record, place: str) -> Export | None:
    """CSV and JSON-MIN mix the answers with what was imported. JSON-MIN has them just before `annotator`."""
    if not record.keys() & {"annotator", "was_cancelled"}:
        return None
    if not as_text(record["annotation_id"]) or as_flag(record.get("was_cancelled")):
        imported = {name: None for name in record if column_kind(name) == "labels"}
        return Export({**record, **imported}, {}, per_annotator=True)
    names = list(record)
    start, end = (names.index(name) if name in record else 0 for name in ("id", "annotator"))
    questions = [
        name
        for name in names[start + 1 : end] or names
        if name not in _BOOKKEEPING and column_kind(name) in (None, "labels") and as_text(record[name])
    ]
    if start < end and [name for name in questions if column_kind(name)] == questions[-1:]:
        questions = questions[-1:]
    return Export(record, {name: record[name] for name in questions}, per_annotator=True)


def _doccano(record: Record, place: str) -> Export | None:
    """Early versions list each annotator's labels, and later ones call the text `data`."""
    if {"id", "text", "Comments"} <= record.keys():
        return Export(record, per_annotator=True)
    if "annotations" in record and "text" in record:
        by_user: dict[str, list[str]] = {}
        for each in _objects(record["annotations"]):
            if "user" not in each or "label" not in each:
                return None
            names = label_names({**each, "label": each.get("label_name", each["label"])}, place)
            by_user.setdefault(as_text(each["user"]), []).extend(names)
        is_doccano = by_user or "annotation_approver" in record
        return Export(record, _agreed({"label": [*by_user.values()]})) if is_doccano else None
    has_text = any(column_kind(name) in ("text", "item", "title") for name in record)
    if has_text or not ({"id", "label"} <= record.keys() and isinstance(record.get("data"), str)):
        return None
    if record["data"].startswith("{"):  # a JSON column of a database
        return None
    return Export({"text" if name == "data" else name: value for name, value in record.items()})


def _argilla(record: Record, place: str) -> Export | None:
    responses: dict[str, list[Record]] = {}
    fields = {name: value for name, value in record.items() if not _SUGGESTION.search(name)}
    if isinstance(record.get("fields"), Mapping) and isinstance(record.get("responses"), Mapping):
        responses = {str(question): _objects(given) for question, given in fields.pop("responses").items()}
        fields |= record["fields"]
    elif questions := [name for name in record if name.endswith(_RESPONSES)]:
        fields |= dict.fromkeys(questions)
        for name in questions:
            responses[name.removesuffix(_RESPONSES)] = _responses(record[name], record.get(f"{name}.status"))
    elif questions := [name.removesuffix(_SUGGESTED) for name in record if name.endswith(_SUGGESTED)]:
        fields |= {"id": record.get("id", record.get("external_id")), **dict.fromkeys(questions)}
        for name in questions:
            cell = _written(record.get(name))
            is_columns = isinstance(cell, Mapping)
            responses[name] = (
                _responses(cell.get("value"), cell.get("status")) if is_columns else _objects(cell)
            )
    else:
        return None
    # Where a response has no status, only the record's says whether it may be a draft.
    submitted = ("submitted",) if record.get("status") in ("pending", "discarded") else (None, "submitted")
    answers = {
        question: [
            label_names(plain(each["value"]), place)
            for each in given
            if each.get("value") is not None
            and each.get("status") in submitted
            and not _objects(each["value"])
        ]
        for question, given in responses.items()
    }
    statuses = [each.get("status") for given in responses.values() for each in given if each.get("value")]
    return Export(fields, _agreed(answers), may_be_drafts=None in statuses and not record.get("status"))


def _responses(values: Any, statuses: Any) -> list[Record]:
    values, statuses = _list(values), _list(statuses)
    return [
        {"value": value, "status": statuses[at] if at < len(statuses) else None}
        for at, value in enumerate(values)
    ]


def _argilla_1(record: Record, place: str) -> Export | None:
    """A record with several `inputs` has no `text`."""
    if "annotation" not in record:
        return None
    inputs = _written(record.get("inputs"))
    parts = inputs.values() if isinstance(inputs, Mapping) else ()
    text = as_text(record.get("text")) or [
        as_text(each) for part in parts for each in (part if isinstance(part, list) else [part])
    ]
    is_valid = as_text(record.get("status")).lower() not in ("discarded", "edited")
    fields = {name: value for name, value in record.items() if name not in ("inputs", "prediction")}
    labels = record["annotation"] if is_valid and not is_missing(record["annotation"]) else None
    return Export({**fields, "text": text, "annotation": labels, "labels": labels})


def _prodigy(record: Record, place: str) -> Export | None:
    answer = record["answer"].strip().lower() if isinstance(record["answer"], str) else None
    names = [name for name in record if column_kind(name) == "labels"]
    if answer not in ("accept", "reject", "ignore") or not (names or "accept" in record):
        return None
    labels = {name: record[name] for name in names}
    if "accept" in record:
        numbered = {
            each["id"]: each["text"]
            for each in _objects(record.get("options"))
            if type(each.get("id")) is int and "text" in each
        }
        chosen = plain(record["accept"])
        if numbered and isinstance(chosen, list):
            chosen = [numbered.get(each, each) if type(each) is int else each for each in chosen]
        labels = dict.fromkeys(["accept", *(names or ["label"])], chosen)
    if answer != "accept":
        is_offer = answer == "reject"
        labels = {
            name: Rejected(cell) if is_offer and isinstance(cell, str) else None
            for name, cell in labels.items()
        }
    # `versions` repeats the task for each annotator whose work was reviewed.
    return Export({**record, **labels, "versions": None})


def _ninjs(record: Record, place: str) -> Export | None:
    """Choose among each field's versions. Without a body, as for a photo, the description is the text."""
    versions = {
        name: [each for each in _objects(record.get(name)) if "value" in each] for name in _NINJS_LISTS
    }
    titles, bodies, descriptions = versions.values()
    # Version 1 has a field for each markup.
    bodies = bodies or [{"value": record[name]} for name in _NINJS_BODIES if record.get(name)]
    descriptions = descriptions or [{"value": record[name]} for name in _NINJS_SUMMARIES if record.get(name)]
    has_text_field = not bodies and any(column_kind(name) in ("text", "item") for name in record)
    if not (titles or versions["bodies"] or ("uri" in record and not has_text_field)):
        return None
    fields = {"id": record.get("uri"), **record}
    if titles:
        fields["title"] = min(titles, key=lambda each: each.get("role", "main") != "main")["value"]
    if bodies:
        fields["text"] = min(bodies, key=_preference)["value"]
    elif descriptions and not has_text_field:
        fields["text"] = max((as_text(each["value"]) for each in descriptions), key=len)
    unread = (*_NINJS_LISTS, *_NINJS_BODIES, *_NINJS_SUMMARIES)
    return Export({name: value for name, value in fields.items() if name not in unread})


def _dspace(record: Record, place: str) -> Export | None:
    """A field has a column for each language, as `dc.subject[en]`, and `||` between its values."""
    fields: dict[str, list[str]] = {}
    for name in (name for name in record if name.startswith("dc.")):
        fields.setdefault(name.partition("[")[0], []).extend(filter(None, as_text(record[name]).split("||")))
    usual = {"title": "dc.title", "abstract": "dc.description.abstract", "labels": "dc.subject"}
    found = {field: fields[name] for field, name in usual.items() if name in fields}
    return Export(found | {**record, **fields}) if fields else None


def _preference(body: Record) -> tuple[bool, bool]:
    return body.get("role") != "main", body.get("contentType", body.get("contenttype")) != "text/plain"


# The fields by which a record may be a tool's, the tool's name, and its reader.
_TOOLS: tuple[tuple[set[str], str, Callable[[Record, str], Export | None]], ...] = (
    ({"annotations", "completions", "predictions", "result"}, "Label Studio", _label_studio),
    ({"annotation_id"}, "Label Studio", _label_studio_table),
    ({"annotations", "data", "Comments"}, "doccano", _doccano),
    ({"responses", _RESPONSES, _SUGGESTED}, "Argilla", _argilla),
    ({"annotation_agent"}, "Argilla", _argilla_1),
    ({"answer"}, "Prodigy", _prodigy),
    ({*_NINJS_LISTS, *_NINJS_BODIES, *_NINJS_SUMMARIES}, "ninjs", _ninjs),
    ({"collection"}, "DSpace", _dspace),
)


class Exports:
    """Reads the records of one file, and notes their tool in its layout."""

    def __init__(self, options: ReadOptions, layout: Layout) -> None:
        self._options, self._layout = options, layout
        self._questions: dict[str, None] = {}
        self._has_assumed = self._has_warned = False
        chosen = (options.columns, *options.remembered)
        self._other_fields = {
            name for each in chosen for name in each.names if name not in each.label_columns
        }
        known = ((*each.label_columns, *dict(each.label_sets)) for each in options.remembered)
        self._remembered = {column_key(name) for names in known for name in names}

    @staticmethod
    def tools(names: Collection[str]) -> list[tuple[str, Callable[[Record, str], Export | None]]]:
        """The tools that a record with these fields may be from."""
        endings = {end for end in (_RESPONSES, _SUGGESTED) if any(name.endswith(end) for name in names)}
        return [(tool, read) for signs, tool, read in _TOOLS if signs & {*names, *endings}]

    def fields(self, record: Record, place: str) -> Record:
        for tool, read in self.tools(record):
            if export := read(record, place):
                if not self._layout.tool:
                    self._layout.tool, self._layout.per_annotator = tool, export.per_annotator
                if export.may_be_drafts and self._options.need_labels and not self._has_warned:
                    logger.warning("%s: drafts cannot be told from answers; export their `status` too", place)
                    self._has_warned = True
                return export.fields if export.answers is None else self._answered(export, place)
        return record

    def _answered(self, export: Export, place: str) -> Record:
        """Give the record with a field for each question's answer. An only question's is also `labels`."""
        answers = {
            name: cell for name, cell in (export.answers or {}).items() if name not in self._other_fields
        }
        self._questions |= dict.fromkeys(answers)
        fields = {**export.fields, **dict.fromkeys(self._questions), **answers}
        for question in answers:  # as Argilla's flat exports call it
            fields[question + _RESPONSES] = answers[question]
        is_known = any(column_key(question) in self._remembered for question in self._questions)
        is_queue = any(map(is_answer, fields))
        if self._options.columns.label_columns or is_queue or (is_known and not self._has_assumed):
            return fields
        self._has_assumed = bool(self._questions)
        if len(self._questions) > 1 and self._options.need_labels:
            raise MhanError(
                f"{place}: the questions {list_names(list(self._questions))} could each hold the labels; "
                f"{LABEL_ADVICE}, or repeat the flag to learn several"
            )
        # What the task was imported with is not what the annotators said.
        fields = {
            name: value for name, value in fields.items() if column_kind(name) != "labels" or name in answers
        }
        return {**fields, "labels": next(iter(answers.values()), [] if export.is_done else None)}


def _agreed(votes: Mapping[str, list[list[str]]]) -> Record:
    """`votes` has each annotator's labels for each question."""
    agreed = {question: majority(answers) for question, answers in votes.items() if answers}
    return {question: None if labels is None else list(labels) for question, labels in agreed.items()}


def _written(value: Any) -> Any:
    """A list or an object, which a CSV file holds as text."""
    return written_value(value) if isinstance(value, str) else plain(value)


def _list(value: Any) -> list[Any]:
    return list(items) if isinstance(items := _written(value), list | tuple) else []


def _objects(value: Any) -> list[Record]:
    return [item for item in _list(value) if isinstance(item, Mapping)]
