import gzip
import itertools
import json
import tracemalloc

import pytest

from mhan.batch.streaming import live_batches
from mhan.data.batching import BATCH_CHARACTERS, batches
from mhan.data.document import Document, ReadOptions
from mhan.errors import MhanError
from mhan.io import limits
from mhan.io.reader import read_files, read_objects

TOO_LONG = "a" * (limits.DOCUMENT_CHARACTERS + 1)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.csv", "text,label\n{},a"),
        ("a.jsonl", '{{"text": "{}"}}'),
        ("a.txt", "{}"),
        ("a.ft", "__label__a {}"),
    ],
)
def test_the_longest_document(read, name, form):
    assert len(read(form.format(TOO_LONG[1:]), name, need_labels=False)[0].text) == len(TOO_LONG) - 1
    with pytest.raises(MhanError, match=f"{name}.*limit of 5,000,000 characters"):
        read(form.format(TOO_LONG), name)


def test_objects_have_the_same_limit():
    with pytest.raises(MhanError, match=r"document 2: .*limit"):
        list(read_objects(["a", TOO_LONG], ReadOptions()))


@pytest.mark.parametrize(("name", "start"), [("a.csv.gz", b"text,label\n"), ("a.json.gz", b'[\n{"text": "')])
def test_an_endless_line_is_refused_without_unpacking_it_all(read, name, start):
    bomb = gzip.compress(start) + gzip.compress(b"a" * 1_000_000) * 5000
    with pytest.raises(MhanError, match=f"{name}:(2| record 1): .* the limit of 32,"):
        read(bomb, name)


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "{}"), ("a.json", "[{}]")])
def test_json_nesting(read, name, form):
    def nested(depth):
        return form.format('{"text": "a", "labels": "b", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")

    assert read(nested(limits.JSON_DEPTH), name)[0].text == "a"
    for depth in (limits.JSON_DEPTH + 1, 100_000):
        with pytest.raises(MhanError, match=f"{name}:( record )?1: JSON is nested deeper"):
            read(nested(depth), name)


def test_too_many_brackets_or_labels(read):
    with pytest.raises(MhanError, match=r"a.jsonl:1: .*1,000,000 brackets"):
        read('{"text": "a", "x": [' + "[]," * limits.JSON_BRACKETS + "1]}", "a.jsonl")
    with pytest.raises(MhanError, match=r"news.csv:2: the labels are longer"):
        read("text,label\na," + "b;" * limits.LABEL_CHARACTERS)


def test_too_many_columns(read):
    with pytest.raises(MhanError, match="16,384 columns"):
        read("text,label" + ",x" * limits.TABLE_COLUMNS + "\na,b")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    record = json.dumps({"text": "word " * 2000})
    forms = {
        "a.jsonl": ("", record + "\n", ""),
        "a.json": ("[", record + ",", "{}]"),
        "a.csv": ("text\n", "word " * 2000 + "\n", ""),
    }
    start, row, end = forms[name]
    (tmp_path / name).write_text(start + row * 2000 + end)
    next(read_files([tmp_path / name], ReadOptions()))  # libraries load their own tables once
    tracemalloc.start()
    count = sum(bool(each.text) for each in read_files([tmp_path / name], ReadOptions()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < (tmp_path / name).stat().st_size / 4


@pytest.mark.parametrize("unused", ["x" * 400_000, {"image": ["x" * 400_000]}], ids=["flat", "nested"])
def test_batches_are_bounded_by_the_fields_that_nothing_reads(unused):
    documents = read_objects([{"text": "One", "raw": unused}] * 9, ReadOptions())
    assert [len(batch) for batch in batches(documents)] == [3, 3, 3]


def test_a_pipe_is_not_read_far_ahead_of_large_documents():
    document, made = Document("One", row={"raw": "x" * BATCH_CHARACTERS}), []
    stream = live_batches(made.append(1) or document for _ in range(50))
    for taken in itertools.accumulate(map(len, stream)):
        assert len(made) <= taken + 1
    assert taken == 50
