"""Texts that are keys, paths or features, and not what the user meant to classify."""

import json

import pytest

from mhan.data.checks import Checker
from mhan.data.document import Columns
from mhan.data.prose import FEATURES, KEYS, PATHS, kind_of_non_prose
from mhan.errors import MhanError

NON_PROSE = {
    KEYS: [
        "xK9mQ2vLp0RtYw",
        "qWeRtYuIoPaSdF",
        "0b9c6a1e-77d2-4c1f-9a55-3f0e2d8b6c41",
        "kim@example.org",
        "VGhlIHNpZGUgd29uIHRoZSBj\ndXAgZmluYWw=",
    ],
    PATHS: [
        "/upload/7/a.txt",
        "s3://news/2024/1",
        "C:\\My Files\\one.docx",
        "scans/page 1.png",
        "one.txt",
        "Minutes of the board.pdf",
    ],
    FEATURES: [
        "1,4 2:0.5 17:1e-3",
        "[0.12, -0.4, 0.9]",
        "101 2023 2003 102",
        "+1 qid:3 1:0.2",
        "2024-03-01 10:00",
    ],
}
PROSE = [
    "Donaudampfschifffahrt",
    "Leeds 2 York 1",
    "2024年の予算案が成立",
    "See a/b.txt",
    "The side won. More in report.pdf",
    "Won 3-1",
    "COVID-19",
    "...",
    "",
]


def test_each_kind_is_told_from_prose():
    for kind, texts in {**NON_PROSE, None: PROSE}.items():
        assert list(map(kind_of_non_prose, texts)) == [kind] * len(texts)


@pytest.mark.parametrize("kind", NON_PROSE)
@pytest.mark.parametrize("need_labels", [False, True])
def test_a_file_of_them_is_refused_and_a_few_among_prose_are_a_finding(read, kind, need_labels):
    rows = [{"text": text, "label": "a"} for text in NON_PROSE[kind] * 2]
    with pytest.raises(MhanError, match=f"a.json.*: the texts are {kind}"):
        read(json.dumps(rows), "a.json", need_labels=need_labels)
    checker, mixed = Checker(), [*rows, {"text": "The side won.", "label": "b"}]
    documents = read(json.dumps(mixed), "a.json")
    assert [document.text for document in documents] == [row["text"] for row in mixed]
    for document in documents:
        checker.add(document, "train", "en")
    assert any(finding.kind == "no_prose" and finding.serious for finding in checker.findings())


def test_a_named_column_may_hold_keys_but_no_file_may_hold_features(read):
    assert len(read("key,label\n" + "xK9mQ2vLp0RtYw,a\n" * 5, columns=Columns(text=("key",)))) == 5
    with pytest.raises(MhanError, match=FEATURES):
        read("20 9 2\n" + "1 2:0.5 7:0.25\n" * 20, "train.txt", need_labels=False)


@pytest.mark.parametrize("text", [(), ("site.pages.copy",)])
def test_a_dotted_name_never_joins_documents(read, text):
    pages = [{"id": n, "title": "Hi", "copy": "The side won the cup."} for n in range(2)]
    with pytest.raises(MhanError, match=r'"site\.pages" holds several documents'):
        read(json.dumps({"site": {"pages": pages}}), "a.json", columns=Columns(text=text), need_labels=False)
