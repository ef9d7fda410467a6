from collections import Counter
from dataclasses import replace

import pytest

from mhan.data.copies import sketch
from mhan.data.dates import parse_dates
from mhan.data.document import Document
from mhan.data.splits import Splitter, sample
from mhan.data.spool import Record
from mhan.errors import MhanError


def record(words, label, name=None, date=None):
    return Record(
        0, 0, words, words, sketch(Document(str(words))), (label,), name, date, f"news.csv:{words}", {}
    )


def test_a_split_is_stratified_and_leaves_each_label_an_example():
    records = [record(number, "common" if number % 5 else "fifth") for number in range(200)] + [
        record(200, "single")
    ]
    for seed in range(10):
        sides = Splitter([records], seed).split(records, {"test": 0.2, "dev": 0.1}, "random")
        assert [len(sides[side]) for side in ("train", "dev", "test")] == [141, 20, 40]
        assert Counter(record.labels[0] for record in sides["test"])["fifth"] == pytest.approx(8, abs=1)
        assert records[-1] in sides["train"]


def test_copies_and_translations_stay_on_one_side():
    english = [record(number // 2, "a", f"story-{number}") for number in range(100)]
    german = [record(1000 + number, "b", f"story-{number}") for number in range(100)]
    splitter = Splitter([english, german], 0)
    first, second = (splitter.split(language, {"dev": 0.2}, "random") for language in (english, german))
    assert not {record.fingerprint for record in first["dev"]} & {
        record.fingerprint for record in first["train"]
    }
    assert [record.id for record in first["dev"]] == [record.id for record in second["dev"]]
    assert len(first["dev"]) == 20


def test_unrelated_files_that_number_their_rows_alike_are_split_apart():
    english = [record(number, "a", str(number)) for number in range(1000)]
    german = [replace(record(5000 + n, "b", str(n)), place=f"de.csv:{n}") for n in range(40)]
    for seed in range(5):
        splitter = Splitter([english, german], seed)
        assert [
            len(splitter.split(language, {"dev": 0.1}, "random")["dev"]) for language in (english, german)
        ] == [
            100,
            4,
        ]


def test_a_split_by_date_holds_out_the_newest():
    records = [record(day, "a", date=f"{day}.03.2024") for day in (3, 10, 1, 21, 2, 9, 4, 8, 5, 7)]
    sides = Splitter([records], 0).split(records, {"test": 0.1, "dev": 0.2}, "date")
    assert [[record.fingerprint for record in sides[side]] for side in ("test", "dev")] == [[21], [10, 9]]


def test_samples_are_seeded_counts_or_fractions():
    records = [record(number, "a") for number in range(50)]
    assert [len(sample(records, size, 0)) for size in (1, 0.1, 1.0, 99)] == [1, 5, 50, 50]
    assert sample(records, 5, 0) == sample(records, 5, 0) != sample(records, 5, 1)


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-01-02", "2024-01-02T09:00:00+02:00", "2024-01-02 08:00:00Z", "2024/02/01"],
        ["02/01/2024", "13/01/2024", "01/02/2024"],
        ["01/02/2024", "01/13/2024", "02/01/2024"],
        ["2.1.2024", "1.2.2024"],
        ["Tue, 02 Jan 2024 10:00:00 GMT", "1 February 2024"],
        ["999999999", "1700000000"],
    ],
)
def test_dates_sort_as_they_are_meant(dates):
    moments = parse_dates([(date, "here") for date in dates])
    assert moments == sorted(set(moments))


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2024", "02/01/2024"], "day or the month"),
        (["13/01/2024", "01/13/2024"], "has the day first"),
        (["soon"], "not a date"),
        ([" "], "no date"),
    ],
)
def test_unclear_dates_are_refused(dates, message):
    with pytest.raises(MhanError, match=f"news.csv:2.*{message}"):
        parse_dates([(date, "news.csv:2") for date in dates])
