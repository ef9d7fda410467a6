import csv
import json

import pyarrow.parquet
import pytest

from mhan.data.document import Columns, Document, ReadOptions
from mhan.errors import MhanError
from mhan.io.reader import read_objects
from mhan.io.writer import open_writer

CMS = 'text,Section,Tags\nOne,"Arts, culture",a;b\nTwo,Sport,\nThree,,b\n'
SETS = Columns(label_sets=[["section", "section"], ["tags", "Tags"]])


def test_each_column_fills_its_set_with_its_own_separator(read):
    documents = read(CMS, columns=SETS)
    assert [each.label_sets for each in documents] == [
        {"section": ("Arts, culture",), "tags": ("a", "b")},
        {"section": ("Sport",), "tags": ()},
        {"section": (), "tags": ("b",)},
    ]
    assert [each.labels for each in documents] == [("Arts, culture",), ("Sport",), ()]
    assert read(CMS, remembered=(read.layout.columns,)) == documents
    assert (
        read(CMS, columns=Columns(labels=["Section", "Tags"]), remembered=(read.layout.columns,)) == documents
    )


def test_repeated_columns_are_sets_of_their_names(read):
    first = read(CMS, columns=Columns(labels=["section", "Tags"]))[0]
    assert first.label_sets == {"Section": ("Arts, culture",), "Tags": ("a", "b")}
    with pytest.raises(MhanError, match='no column "Desk"'):
        read(CMS, columns=Columns(labels=["Section", "Desk"]))


def test_a_later_file_may_have_only_some_of_the_sets(read):
    (document,) = read("text,Tags\nOne,a\n", remembered=(SETS,))
    assert (document.labels, document.labels_missing, document.label_sets) == ((), True, {"tags": ("a",)})


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("f", "t"), ("0E+00", "１"), ("", "1")]
)
def test_columns_of_zeros_and_ones_are_one_set(read, no, yes):
    content = f"text,desk,sport,money\nOne,x,{yes},{no}\nTwo,y,{yes},{yes}\nThree,x,{no},{no}\n"
    documents = read(content, columns=Columns(labels=["sport", "money"]))
    assert [(each.labels, each.label_sets, each.labels_missing) for each in documents] == [
        (("sport",), None, False),
        (("sport", "money"), None, False),
        ((), None, False),
    ]
    assert read(content, remembered=(read.layout.columns,)) == documents
    mixed = read(content, columns=Columns(labels=["desk", "sport", "money"]))
    assert mixed[1].label_sets == {"desk": ("y",), "labels": ("sport", "money")}


@pytest.mark.parametrize("slip", ["2", "#DIV/0!", "about 1"])
def test_a_slip_among_zeros_and_ones_is_named(read, slip):
    both = Columns(labels=["a", "b"])
    with pytest.raises(MhanError, match=r'news.csv:5: "a" holds 0 or 1'):
        read("text,a,b\n" + "x,0,1\n" * 3 + f"x,{slip},1\n", columns=both)
    assert read("text,a,b\n" + "x,0,1\nx,1,0\nx,2,0\n" * 2, columns=both)[2].label_sets == {
        "a": ("2",),
        "b": ("0",),
    }


def test_columns_of_zeros_and_ones_are_not_guessed(read):
    with pytest.raises(MhanError, match="--label-column sport --label-column money"):
        read("id,comment_text,sport,money\n1,One,1,0\n")
    with pytest.raises(MhanError, match=r'news.csv:2502: "a" holds 0 or 1'):
        read("text,a,b\n" + "x,0,1\n" * 2500 + "x,2,1\n", columns=Columns(labels=["a", "b"]))


@pytest.mark.parametrize("columns", [Columns(), SETS])
@pytest.mark.parametrize("section", [["Sport"], "Sport", {"labels": ["Sport"], "scores": {"Sport": 0.9}}])
def test_a_record_may_bring_its_sets(read, section, columns):
    record = {"text": "One", "label_sets": {"section": section, "tags": []}}
    for documents in (
        read(json.dumps(record), "a.jsonl", columns=columns),
        read_objects([record], ReadOptions(columns, need_labels=True)),
    ):
        assert [(d.labels, d.label_sets) for d in documents] == [
            (("Sport",), {"section": ("Sport",), "tags": ()})
        ]


def test_labels_that_contradict_the_first_set_are_refused(read):
    record = {"text": "One", "labels": ["b"], "label_sets": {"section": {"labels": ["a"]}}}
    with pytest.raises(MhanError, match='"labels" differs from the first'):
        read(json.dumps(record), "a.jsonl")
    assert read(json.dumps(record), "a.jsonl", columns=Columns(labels="labels"))[0].labels == ("b",)


def test_absent_labels_differ_from_empty_ones(read):
    fields = [{"labels": ["a"]}, {"labels": []}, {"labels": ""}, {"labels": None}, {}]
    content = "\n".join(json.dumps({"text": "One", **each}) for each in fields)
    assert [each.labels_missing for each in read(content, "a.jsonl")] == [False, False, False, True, True]
    assert [each.labels_missing for each in read("text,label\nOne,\nTwo,\\N\n")] == [False, True]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_gains_columns_for_sets_and_names(tmp_path, suffix):
    first = {"labels": ["s1"], "scores": {"s1": 0.5}}
    sets = {"section": first, "tags": {"labels": ["t1", "t2"], "scores": {"t1": 0.75}}}
    path = tmp_path / f"out{suffix}"
    with open_writer(path) as writer:
        writer.write(Document("One"), {"labels": [], "error": "no text"})
        writer.write(
            Document("Two"),
            {**first, "label_sets": sets, "names": {"t2": "Golf", "s1": "Sport", "s2": "Arts"}},
        )
    if suffix == ".csv":
        row = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))[1]
        assert (row["mhan_tags_labels"], row["mhan_tags_scores"]) == ("t1; t2", '{"t1": 0.75}')
        assert (row["mhan_names"], row["mhan_section_labels"], row["mhan_tags_names"]) == (
            "Sport",
            "s1",
            "t1; Golf",
        )
    else:
        row = pyarrow.parquet.read_table(path).to_pylist()[1]
        assert (row["mhan_tags_labels"], row["mhan_tags_scores"]) == (["t1", "t2"], [("t1", 0.75)])
    assert list(row)[-2:] == ["mhan_error", "mhan_model"]
