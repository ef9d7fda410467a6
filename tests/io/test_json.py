import json

import pandas
import pytest

from mhan.data.document import Columns
from mhan.errors import MhanError

RECORDS = [{"text": "One\u2028two\x85, ]", "labels": ["a;b"]}, {"text": "Three", "labels": ["c"]}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


@pytest.mark.parametrize("name", ["news.jsonl", "news.json"])
@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        ",\n".join(LINES),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"total": 2, "articles": RECORDS}),
        pandas.DataFrame(RECORDS).to_json(),
    ],
)
def test_every_shape_gives_the_same_documents(pairs, name, content):
    assert pairs(content, name) == [("One\u2028two\x85, ]", "a;b"), ("Three", "c")]


@pytest.mark.parametrize(
    "odd", ['{"text": "a\tb"}\n', '{"text": "a\\tb"}\r', '{"text": "a\\tb", "n": NaN}\n', '\ufeff"a\\tb"\r\n']
)
def test_a_line_that_needs_care_loses_and_repeats_no_other(read, odd):
    lines = [f'{{"text": "Zeile {number} über", "labels": ["a"]}}\r\n' for number in range(120)]
    documents = read("".join([*lines[:70], odd, *lines[71:]]), "news.jsonl")
    assert [document.text for document in documents] == [
        "a\tb" if number == 70 else f"Zeile {number} über" for number in range(120)
    ]
    assert [int(document.place.rpartition(":")[2]) for document in documents] == [*range(1, 121)]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_array_is_read_in_pieces(read, monkeypatch, indent):
    monkeypatch.setattr("mhan.io.lines.LINE_CHARACTERS", 400_000)
    records = [{"id": n, "text": "é, " * 100, "labels": ["a", "b"]} for n in range(2000)]
    documents = read(json.dumps(records, indent=indent, ensure_ascii=False), "news.json")
    assert [document.row for document in documents] == records


@pytest.mark.parametrize("bad", ['{"text": "cut of', "{'text': 'x'}", "17", '{"text": {"a": 1}}', "{} {}"])
def test_a_bad_line_is_reported(read, bad):
    with pytest.raises(MhanError, match=r"news.jsonl:3: "):
        read(f"{LINES[0]}\n\n{bad}", "news.jsonl")


@pytest.mark.parametrize("cut", [1, 3, 20])
def test_a_cut_off_array_is_reported(read, cut):
    with pytest.raises(MhanError, match=r"news.json: record \d: .*cut off"):
        read(json.dumps(RECORDS, indent=1)[:-cut], "news.json")


def test_an_array_may_hold_the_nan_that_python_writes(read):
    records = [{"text": 'say "a": NaN, twice', "labels": float("nan")}] * 3000
    assert {(d.text, d.labels) for d in read(json.dumps(records), "a.json")} == {(records[0]["text"], ())}


def test_fields_may_be_null_or_absent(read):
    content = '{"id": 17.0}\n{"text": null, "lang": null}\n{"Text": "a", "title": "b", "labels": 0, "id": 0}'
    assert [(d.id, d.full_text, d.labels, d.error) for d in read(content, "news.jsonl")] == [
        ("17", "", (), None),
        (None, "", (), None),
        ("0", "b\na", ("0",), None),
    ]
    assert read.layout.columns == Columns(
        id="id", lang="lang", title="title", text=("text",), labels="labels"
    )


def test_broken_unicode_is_replaced_in_every_field(read):
    (document,) = read(
        r'{"id": "\ud83d", "title": "\u0000", "text": "a\ud83d", "labels": ["\ud83d"]}', "a.jsonl"
    )
    assert (document.id, document.full_text, document.labels) == ("\ufffd", "\ufffd\na\ufffd", ("\ufffd",))


def test_a_field_that_no_row_has_is_refused(read):
    with pytest.raises(MhanError, match=r'no column of text.*"words".*--text-column'):
        read('{"words": "a"}', "news.jsonl")
    with pytest.raises(MhanError, match=r"no column of labels.*--label-column"):
        read('{"text": "a"}', "news.jsonl")
    assert read('{"text": "a"}', "news.jsonl", labels_optional=True)[0].labels == ()
