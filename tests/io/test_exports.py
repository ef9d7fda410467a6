"""Records shaped as each tool's own exporter writes them."""

import json
import sqlite3
import zipfile

import pandas
import pytest

from mhan.data.document import Columns, ReadOptions
from mhan.errors import MhanError
from mhan.io.reader import read_objects


@pytest.fixture
def labels(read):
    """Each record's labels, or None where they are missing."""

    def labels(*records, **options):
        documents = read(json.dumps(records), "export.json", **options)
        assert {each.text for each in documents} == {"One"}
        return [None if each.labels_missing else each.labels for each in documents]

    return labels


def annotation(*choices, question="topic", kind="choices", **more):
    return {
        "result": [{"from_name": question, "to_name": "text", "type": kind, "value": {kind: choices}}],
        **more,
    }


def task(*annotations):
    data = {"text": "One", "label": "imported"}
    return {"id": 7, "data": data, "annotations": annotations, "predictions": [annotation("guessed")]}


def test_label_studio(labels, read):
    assert labels(
        task(),
        task(annotation("a", "b")),
        task(annotation("a", was_cancelled=True)),
        task({"result": []}),
        task(annotation("a"), annotation("b", ground_truth=True)),
        task(annotation("a"), annotation("a", "b"), annotation("c")),
        task(annotation("a"), annotation("b")),
        task(annotation(["a", "b"], ["c"], kind="taxonomy")),
        {**annotation("a"), "task": {"id": 7, "data": {"text": "One"}}},
    ) == [None, ("a", "b"), None, (), ("b",), ("a",), None, ("a / b", "c"), ("a",)]
    assert read.layout.tool == "Label Studio"


def test_label_studio_with_two_questions_asks_which(labels, read):
    tasks = task(annotation("a")), task(annotation("b"), annotation("x", question="tone"))
    with pytest.raises(MhanError, match=r'"topic", "tone" could each hold the labels.*--label-column'):
        labels(*tasks)
    assert labels(*tasks, columns=Columns(text=("data.text",), labels="tone")) == [None, ("x",)]
    assert labels(*tasks[::-1], remembered=(read.layout.columns,)) == [("x",), None]
    both = read(None, "export.json", columns=Columns(labels=("topic", "tone")))
    assert both[0].label_sets == {"topic": ("b",), "tone": ("x",)}


def test_label_studio_json_min(labels):
    cells = ["a", {"choices": ["a", "b"]}, [{"taxonomy": [["a", "b"]]}]]
    assert labels(*({"text": "One", "topic": cell, "annotator": 1} for cell in cells)) == [
        ("a",),
        ("a", "b"),
        ("a / b",),
    ]
    with pytest.raises(MhanError, match="spans"):
        labels({"text": "One", "label": [{"start": 0, "end": 3, "text": "One", "labels": ["PER"]}]})


def test_label_studios_tables_give_the_annotators_answer_once(labels, read):
    def row(task, answer, annotation=1):
        answered = {"tone": answer} if answer else {}
        return {
            "text": "One",
            "label": "old",
            "id": task,
            **answered,
            "annotator": 1,
            "annotation_id": annotation,
        }

    rows = [row(1, None, None), row(2, "a"), row(2, "b"), row(2, "a"), row(3, "a"), row(3, "b")]
    assert labels(*rows) == [None, ("a",), None]
    assert labels(row(1, None, None), row(2, None)) == [None, ("old",)]  # the question is called "label"
    table = pandas.DataFrame(rows).sort_index(axis=1).to_csv(index=False)
    with pytest.raises(MhanError, match=r'"label", "tone" could each hold the labels.*--label-column'):
        read(table)
    assert [each.labels for each in read(table, columns=Columns(labels="tone"))] == [(), ("a",), ()]


def test_doccanos_file_for_each_member_gives_each_text_once(pairs, tmp_path):
    members = {"admin": ["", ""], "ann": ["ab", "a"], "bob": ["a", ""], "test": ["c", "c"]}
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name, answers in members.items():
            rows = [{"id": n, "text": f"No. {n}", "label": [*answers[n]], "Comments": []} for n in (0, 1)]
            archive.writestr(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
    assert pairs(None, "export.zip") == [("No. 0", "a"), ("No. 1", "a"), ("No. 0", "c"), ("No. 1", "c")]


def test_the_responses_to_a_pending_record_of_argilla_may_be_drafts(labels, caplog):
    record = {"fields": {"text": "One"}, "responses": {"topic": [{"value": "a", "user_id": "u"}]}}
    assert labels(record | {"status": "pending"}, record | {"status": "completed"}) == [None, ("a",)]
    assert "drafts" not in caplog.text
    assert labels(record) == [("a",)] and "drafts cannot be told" in caplog.text


def test_a_flat_export_of_argilla_without_any_status_warns_once(labels, caplog):
    record = {"text": "One", "topic.responses": ["a"]}
    assert labels(record | {"topic.responses.status": ["submitted"]}) == [("a",)]
    assert "drafts" not in caplog.text
    assert labels(record, record) == [("a",), ("a",)] and caplog.text.count("drafts cannot be told") == 1


def test_prodigy(labels):
    def binary(label, answer):
        return {"text": "One", "label": label, "answer": answer, "_task_hash": 1}

    assert labels(binary("a", "accept"), binary("b", "reject"), binary("a", "ignore")) == [("a",), None, None]
    assert labels(binary("a", "accept"), binary("a", "reject")) == [("a",), ()]
    choice = {
        "text": "One",
        "options": [{"id": "a", "text": "A"}, {"id": "b", "text": "B"}],
        "answer": "accept",
    }
    records = (
        {**choice, "accept": ["a", "b"]},
        {**choice, "accept": []},
        {**choice, "accept": ["a"], "answer": "reject"},
    )
    assert labels(*records) == labels(*records, columns=Columns(labels="accept")) == [("a", "b"), (), None]


def test_a_rejected_row_of_a_table_is_no_positive(pairs):
    assert pairs("text,label,answer\nOne,a,accept\nTwo,b,reject\n") == [("One", "a"), ("Two",)]


def test_argilla(labels, pairs):
    suggested = {"topic": {"value": "guessed", "score": 0.9, "agent": None}}
    nested = [
        {
            "id": "1",
            "fields": {"text": "One"},
            "metadata": {},
            "suggestions": suggested,
            "responses": responses,
        }
        for responses in ({}, {"topic": [{"value": ["a", "b"], "user_id": "u"}]})
    ]
    assert labels(*nested) == [None, ("a", "b")]
    flat = [
        {
            "text": "One",
            "topic.responses": values,
            "topic.responses.status": statuses,
            "topic.suggestion": "guessed",
        }
        for values, statuses in ((None, None), (["a", "b"], ["discarded", "submitted"]), (["a"], ["draft"]))
    ]
    assert labels(*flat) == labels(*flat, columns=Columns(labels="topic.responses")) == [None, ("b",), None]
    table = pandas.DataFrame(flat)
    expected = [("One",), ("One", "b"), ("One",)]
    assert pairs(table.to_csv(index=False)) == pairs(table.to_parquet(), "a.parquet") == expected


def test_spacy(labels):
    cats = {"a": 1.0, "b": 0.0, "c": True}
    assert labels({"text": "One", "cats": cats, "tokens": [{"id": 0, "start": 0, "end": 3}]}) == [("a", "c")]
    assert labels(["One", {"cats": cats}]) == [("a", "c")]
    assert labels({"text": "One", "cats": [{"label": "a", "value": 1.0}, {"label": "b", "value": 0.0}]}) == [
        ("a",)
    ]
    with pytest.raises(MhanError, match="scores, not labels"):
        labels({"text": "One", "cats": {"a": 0.8, "b": 0.2}})


def test_doccano(labels, pairs):
    assert labels({"id": 1, "text": "One", "label": ["a", "b"], "Comments": []}) == [("a", "b")]
    rows = pairs("id,text,label,Comments\n1,One,C#,\n2,One,C##Java,\n3,One,Java#Go,ok\n4,One,Go,\n")
    assert [row[1:] for row in rows] == [("C#",), ("C#", "Java"), ("Java", "Go"), ("Go",)]
    assert pairs("__label__a One __comment__too short\n", "all.txt") == [("One", "a")]


def test_earlier_versions_of_doccano(labels, pairs):
    def task(*votes):
        annotations = [{"label": label, "user": user} for label, user in votes]
        return {"id": 1, "text": "One", "annotations": annotations, "annotation_approver": None}

    records = task(), task((3, 1), (4, 1)), task((3, 1), (4, 1), (3, 2))
    assert labels(*records) == [None, ("3", "4"), ("3",)]
    assert labels({"id": 1, "data": "One", "label": ["a"]}) == [("a",)]
    assert pairs("id,data,label\n1,One,a\n2,Two,b\n") == [("One", "a"), ("Two", "b")]
    assert pairs("id,data,texto,label\n1,2024-01-02,One,a\n") == [("One", "a")]
    with pytest.raises(MhanError, match="spans"):
        labels({"id": 1, "text": "One", "label": [[0, 3, "PER"]]})


def test_argilla_1(labels, pairs):
    def record(annotation, status="Validated", text="One", inputs=None):
        guess = [{"label": "guessed", "score": 0.9}]
        fields = {"annotation": annotation, "annotation_agent": None, "status": status, "prediction": guess}
        return {"text": text, "inputs": inputs or {"text": text}, **fields}

    records = record("a"), record(["a", "b"]), record(None, "Default"), record("a", "Discarded")
    assert labels(*records) == [("a",), ("a", "b"), None, None]
    table = pandas.DataFrame([record("a", text=None, inputs={"subject": "Hi", "body": "Two"})])
    assert pairs(table.to_csv()) == pairs(table.to_parquet(), "a.parquet") == [("Hi\nTwo", "a")]
    votes = [{"user_id": "u", "value": label, "status": "submitted"} for label in "aab"]
    columns = {"user_id": ["u", "v"], "value": [["a", "b"], ["c"]], "status": ["submitted", "draft"]}
    suggested = {"text": "One", "label-suggestion": "guessed", "label-suggestion-metadata": {}}
    records = ({**suggested, "label": responses} for responses in ([], votes, columns))
    assert labels(*records) == [None, ("a",), ("a", "b")]


def test_the_training_json_of_spacy_2(pairs):
    cats = [{"label": "a", "value": 1.0}, {"label": "b", "value": 0.0}]
    tokens = [{"tokens": [{"id": 0, "orth": "Hi"}, {"id": 1, "orth": "you"}]}]
    paragraphs = [{"raw": raw, "sentences": tokens, "cats": cats} for raw in ("One", None)]
    record = json.dumps({"id": 0, "paragraphs": paragraphs})
    assert pairs(f"[{record}]", "a.json") == pairs(record, "a.jsonl") == [("One", "a"), ("Hi you", "a")]


def test_numbered_options_of_prodigy_go_by_their_text(labels):
    options = [{"id": 0, "text": "a"}, {"id": 1, "text": "b"}]
    assert labels({"text": "One", "options": options, "accept": [1], "answer": "accept"}) == [("b",)]


def test_a_cancelled_row_of_label_studio_has_no_labels(pairs):
    content = "annotation_id,text,topic,was_cancelled\n1,One,a,False\n2,Two,b,True\n"
    assert pairs(content) == [("One", "a"), ("Two",)]


@pytest.mark.parametrize(
    "fields",
    [
        {"body_xhtml": "<p>Eins</p>", "description_text": "Kurz"},
        {"description_text": "Eins", "description_xhtml": "<i>Eins</i>"},
        {"descriptions": [{"role": "creditline", "value": "AP"}, {"role": "caption", "value": "Eins"}]},
        {"bodies": [{"role": "nitf", "value": "Kopf Eins"}, {"contenttype": "text/plain", "value": "Eins"}]},
    ],
)
def test_the_text_of_ninjs_is_its_plainest_body_or_else_its_description(read, fields):
    (document,) = read(json.dumps({"uri": "urn:1", **fields}), "item.json", need_labels=False)
    assert document.text.split() == ["Eins"]


ROW = {"body": "One", "section": "a"}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(
            [
                {"type": "header", "version": "5.2", "comment": "Export to JSON"},
                {"type": "database", "name": "news"},
                {"type": "table", "name": "articles", "database": "news", "data": [ROW, ROW]},
            ]
        ),
        json.dumps({"results": [{"columns": [{"name": "BODY"}], "items": [ROW, ROW]}]}),
        json.dumps({"select * from articles": [ROW, ROW]}),
        json.dumps({"total_rows": 2, "rows": [{"id": "1", "doc": ROW}] * 2}),
        "\n".join(map(json.dumps, [{"index": {"_id": "1"}}, ROW] * 2)),
    ],
    ids=["phpMyAdmin", "Oracle", "DBeaver", "CouchDB", "Elasticsearch"],
)
def test_what_a_database_writes_around_its_rows_is_no_document(pairs, content):
    assert pairs(content, "dump.json") == [("One", "a")] * 2


def test_labels_that_are_written_with_their_type(labels):
    cells = {"S": "a"}, {"L": [{"S": "a"}, {"S": "b"}]}, {"NULL": True}, {"$numberInt": "3"}
    assert labels(*({"text": "One", "tags": cell} for cell in cells)) == [("a",), ("a", "b"), None, ("3",)]
    assert labels(*({"text": "One", "cats": cats} for cats in ({"S": 1}, {"N": 0}))) == [("S",), ()]
    tags = {"arrayValue": {"values": [{"stringValue": "a"}]}}
    assert labels({"name": "a/1", "fields": {"body": {"stringValue": "One"}, "tags": tags}}) == [("a",)]


def test_annif(labels, pairs):
    subjects = [{"uri": "urn:a", "label": "sport"}, {"label": "golf"}]
    assert labels({"document_id": "1", "text": "One", "subjects": subjects}) == [("urn:a", "golf")]
    content = (
        "text,subject_uris\nOne,<http://x.org/a> <http://x.org/b>\nOne,http://x.org/a#1 http://x.org/b\n"
    )
    assert [row[1:] for row in pairs(content)] == [
        ("http://x.org/a", "http://x.org/b"),
        ("http://x.org/a#1", "http://x.org/b"),
    ]


def test_ninjs(read):
    item = {
        "uri": "urn:1",
        "language": "de-CH",
        "headlines": [{"role": "short", "value": "Kurz"}, {"role": "main", "value": "Sieg"}],
        "bodies": [
            {"contentType": "text/html", "value": "<p>Eins</p>"},
            {"contentType": "text/plain", "value": "Eins"},
        ],
        "subjects": [{"name": "Sport", "uri": "urn:s"}],
        "associations": [{"name": "photo", "headlines": [{"value": "Foto"}]}],
    }
    first = {
        "uri": "urn:1",
        "headline": "Sieg",
        "body_html": "<p>Eins</p>",
        "body_text": "Eins",
        "subject": [{"name": "Sport"}],
    }
    for record in (first, item):
        (document,) = read(json.dumps(record, indent=1), "item.json")
        assert (document.title, document.text.split(), document.labels) == ("Sieg", ["Eins"], ("Sport",))
    assert (document.id, document.lang) == ("urn:1", "de")


@pytest.mark.parametrize(
    "record",
    [
        {"_id": {"$oid": "7"}, "body": "One", "tags": ["a"]},
        {"_index": "news", "_id": "7", "_source": {"content": "One", "category": "a"}},
        {"id": 7, "content": {"rendered": "One", "protected": False}, "categories": ["a"]},
        {"Item": {"id": {"N": "7"}, "text": {"S": "One"}, "label": "a"}},
        {"row_idx": 0, "row": {"id": 7, "text": "One", "label": "a"}},
    ],
    ids=["MongoDB", "Elasticsearch", "WordPress", "DynamoDB", "Hugging Face"],
)
def test_records_of_databases(read, record):
    (document,) = read(json.dumps(record), "dump.jsonl")
    assert (document.id, document.text, document.labels, document.row) == ("7", "One", ("a",), record)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_spark_and_mysql_put_a_backslash_before_a_quote(pairs, end):
    content = 'text,label\n"Say \\"no\\", then",a\n"5\\"",b\n"C:\\",c\n"One\n\\"two\\"",d\n'.replace(
        "\n", end
    )
    assert pairs(content) == [('Say "no", then', "a"), ('5"', "b"), ("C:\\", "c"), (f'One{end}"two"', "d")]


def test_rows_of_a_database_cursor():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    rows = connection.execute("select 7 id, 'One' body, json_array('a', 'b') tags")
    (document,) = read_objects(rows, ReadOptions(need_labels=True))
    assert (document.id, document.text, document.labels) == ("7", "One", ("a", "b"))


def test_what_was_rejected_or_discarded_is_no_positive_in_any_notation(labels):
    assert labels({"text": "One", "cats": {"a": 1}, "answer": "REJECT"}) == [None]
    responses = [
        {"user_id": "u", "value": value, "status": status}
        for value, status in (("a", "discarded"), (["b"], "submitted"))
    ]
    assert labels({"text": "One", "label": responses}) == [("b",)]


@pytest.mark.parametrize(
    "content",
    [
        "text,label\n----,-----\nOne,a\n\n(1 rows affected)\n",
        "text|label\nOne|a\n(1 row)\n",
        "```csv\ntext,label\nOne,a\n```\n",
        "|text|label|\n|:--|--:|\n|One|a|\n",
    ],
)
def test_the_rule_and_the_count_that_clients_print_are_no_rows(pairs, content):
    assert pairs(content) == [("One", "a")]


def test_a_text_of_annif_that_goes_on_in_the_next_line_is_refused(read):
    with pytest.raises(MhanError, match=r"a\.tsv:2: a quoted text"):
        read('One\t<urn:a>\n"Two\nlines"\t<urn:b>\n', "a.tsv")
