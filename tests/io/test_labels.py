import csv
import io
import json

import numpy as np
import pytest

from mhan.errors import MhanError
from mhan.io.answer_columns import answer_text
from mhan.io.outputs.queue import Queue, Task, write_queue


@pytest.fixture
def labels(read):
    def labels(*cells, **options):
        file = io.StringIO()
        csv.writer(file).writerows([("text", "tags"), *(("x", cell) for cell in cells)])
        return [document.labels for document in read(file.getvalue(), **options)]

    return labels


@pytest.mark.parametrize(
    ("cell", "separator"),
    [
        *[("a;b", ";"), ("a; b;a;", ";"), ("a | b", "|"), ("a,b", ","), ("a\r\nb", "\n"), ("a؛ b", "؛")],
        *[
            ('["a","b"]', None),
            ("['a', 'b']", None),
            ("['a' 'b']", None),
            ("('a', 'b')", None),
            ("{a,b}", ","),
        ],
    ],
)
def test_a_list_in_any_spelling(labels, read, cell, separator):
    assert labels("c", cell, "", "[]") == [("c",), ("a", "b"), (), ()]
    assert read.layout.label_separator == separator


def test_names_are_kept_as_written(labels):
    names = ["climate change", "Arts, culture", "سياسة", "sport", "TV/Radio", "[video]", "1,5", "3.0"]
    assert labels(*names, "Sport ", "cafe\u0301") == [(name,) for name in [*names, "Sport", "café"]]


def test_a_comma_separates_only_on_evidence(labels, caplog):
    assert labels("golf", "golf, EU", "EU") == [("golf",), ("golf", "EU"), ("EU",)]
    assert labels("Arts, culture;EU", "EU")[0] == ("Arts, culture", "EU")
    assert not caplog.records or "for one label" not in caplog.text
    assert labels("Arts, culture", "culture", "Crime, law")[0] == ("Arts, culture",)
    assert 'took "Arts, culture" for one label; to split it, pass --label-separator' in caplog.text


@pytest.mark.parametrize("cell", ["a|b", "a, b"])
def test_the_first_list_may_come_late(labels, cell):
    assert labels(*["a", "b"] * 1500, cell)[-1] == ("a", "b")


def test_the_separator_can_be_set(labels):
    assert labels("a/b;c", label_separator="/") == [("a", "b;c")]
    assert labels("a;b", label_separator="none") == [("a;b",)]


def test_labels_may_be_objects_with_names(read):
    assert read('{"text": "x", "tags": [{"id": 1, "name": "a"}, null, 2]}', "a.jsonl")[0].labels == ("a", "2")
    with pytest.raises(MhanError, match=r"a.jsonl:1: labels must be names"):
        read('{"text": "x", "tags": [["a"]]}', "a.jsonl")


@pytest.mark.parametrize(
    "cells",
    [
        ("{a}", '{a,"b, c"}', "{NULL}"),
        ("[a]", "[a, 'b, c']", "[]"),
        ("WrappedArray(a)", 'WrappedArray(a, "b, c")', "WrappedArray()"),
        ('"a"', 'c("a", "b, c")', "character(0)"),
        ("{'a'}", "{'a', 'b, c'}", "set()"),
        tuple(repr(np.array(each, object)) for each in (["a"], ["a", "b, c"], [])),
        ("[np.str_('a')]", "['a', 'b, c', nan]", "[None]"),
        ("a", '{"choices": ["a", "b, c"]}', ""),
        ("{'a': 1, 'b, c': 0}", "{'a': True, 'b, c': True}", "{'a': 0.0}"),
        ("[{'id': 1, 'name': 'a'}]", "[{'name': 'a'}, {'name': 'b, c'}]", "[]"),
        ('a:1:{i:0;s:1:"a";}', 'a:2:{i:0;s:1:"a";i:1;s:4:"b, c";}', "a:0:{}"),
        ("a", "a;#b, c", "\\N"),
        ("|a|", "a||b, c", "|"),
    ],
    ids=lambda cells: cells[1],
)
def test_the_notations_of_databases_and_languages(labels, cells):
    assert labels(*cells) == [("a",), ("a", "b, c"), ()]


@pytest.mark.parametrize(
    "cells", [("<a>", "<a><b>"), ("__label__a", "__label__a __label__b"), ("#a", "#a #b", "#b")]
)
def test_notations_for_names_without_spaces(labels, cells):
    assert labels(*cells)[:2] == [("a",), ("a", "b")]


def test_a_hash_inside_a_name_stays(labels):
    for names in (["C", "C#"], ["Topic#1", "Topic#2", "Topic#3"], ["urn://x#a", "urn://x#b", "a", "b"]):
        assert labels(*names) == [(name,) for name in names]


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize(
    "write",
    [
        str,
        lambda row: str(tuple(map(bool, row))),
        lambda row: str(np.array(row)),
        lambda row: str(np.array(row, float)),
        lambda row: "{" + ",".join("ft"[each] for each in row) + "}",
    ],
)
def test_lists_of_zeros_and_ones_give_labels_by_position(labels, read, write, width):
    rows = [[1, 0, 0][:width], [1, 1, 0][:width], [0, 1, 0][:width], [0] * width]
    expected = [("0",), ("0", "1"), ("1",), ()]
    assert labels(*map(write, rows)) == expected
    content = "\n".join(json.dumps({"text": "x", "labels": row}) for row in rows)
    assert [each.labels for each in read(content, "a.jsonl")] == expected


def test_class_numbers_are_not_positions_and_scores_are_not_labels(labels):
    assert labels("[1]", "[0, 1]", "[3 17]") == [("1",), ("0", "1"), ("3", "17")]
    assert labels("0 0 1", "1 1 0") == [("2",), ("0", "1")]
    with pytest.raises(MhanError, match=r"news.csv:2: .*all of one length"):
        labels("[0, 0, 1]", "[1, 0]")
    with pytest.raises(MhanError, match="scores, not labels"):
        labels("[0.1, 0.9]")


@pytest.mark.parametrize(
    "cells",
    [
        ["cs.AI", "cs.AI cs.LG", "hep-th math.CO"],
        ["GSPO", "GSPO GCAT", "ECAT", "ECAT GCAT"],
        ["3", "3 17", "4 9 17"],
    ],
)
def test_spaces_separate_codes(labels, cells):
    assert labels(*cells) == [tuple(cell.split()) for cell in cells]


@pytest.mark.parametrize(
    "names",
    [
        ["WORLD NEWS", "GOOD NEWS", "U.S. NEWS", "SPORTS"],
        ["NORTH KOREA", "SOUTH KOREA", "NORTH AMERICA", "SOUTH AMERICA", "ASIA"],
        ["2023 Q1", "2023 Q2", "2024 Q1", "2024 Q2"],
        ["sport", "sport news", "arts", "arts news"],
    ],
)
def test_spaces_do_not_separate_words(labels, names):
    assert labels(*names) == [(name,) for name in names]


@pytest.mark.parametrize("brackets", ["{}", "[]"])
def test_codes_in_an_array_stay_as_written(labels, brackets):
    rows = [("004.10", "330.10"), ("330.1",), ("1e3",), ("401.0", "401.1"), ("007",)]
    assert labels(*(",".join(row).join(brackets) for row in rows)) == rows


@pytest.mark.parametrize("cells", [("{a,b}", '{"c; d",a}'), ("a,b", '"c; d",a'), ("a;b", '"c; d"; a')])
def test_a_separator_inside_quotes_is_part_of_the_name(labels, cells):
    assert labels(*cells) == [("a", "b"), ("c; d", "a")]


@pytest.mark.parametrize(
    "content",
    [
        '__label__a,One, two\n__label__a,__label__b,"Say ""no""\nnow"\n',
        '__label__a;One, two\n__label__a __label__b;"Say ""no""\nnow"\n',
        '"__label__a","One, two"\n"__label__a __label__b","Say ""no""\nnow"\n',
        '"__label__a One, two "  \n"__label__a __label__b Say ""no""\nnow "\n',
    ],
)
def test_fasttext_lines_from_a_csv_writer(pairs, content):
    assert pairs(content, "a.txt") == [("One, two", "a"), ('Say "no"\nnow', "a", "b")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_a_queue_reads_back_as_it_was_written(read, tmp_path, suffix):
    answers = [
        ("-misc", "=1"), ("Film; TV", "Film"), ("Arts,culture",), ("[a]", "[b]"), ("<a>",), ("a|b", "C#"),
        ('12" \\ 7";',), ("'-x",), ("NULL", 'a "b"'), ("1 0 1",), ("(none)",),
    ]  # fmt: skip
    tasks = [Task({"text": "- One", "mhan_correct": answer_text(labels)}, "", {}, 0) for labels in answers]
    write_queue(Queue(tasks, {}), tmp_path / f"queue{suffix}")
    documents = read(None, f"queue{suffix}", label_separator="|")
    assert [(each.text, each.labels) for each in documents] == [("- One", labels) for labels in answers]
