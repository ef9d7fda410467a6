from collections import Counter

from data_prep import splitting
from data_prep.articles import Article, clean
from data_prep.writing import write_corpus

ARTICLES = [Article(f"Story {number}", ["common" if number < 90 else "rare"]) for number in range(100)]


def test_cleaning_keeps_paragraphs_and_what_is_visible():
    text = " Cafe\u0301\x00 open\xa0(https://example.org/a?b=1).\r\n\r\n见www.example.org。 می\u200cرود \n"
    assert clean(text) == "Café open ().\n见。 می\u200cرود"


def test_each_label_is_split_70_10_20_with_nothing_lost():
    splits = splitting.split_anew(ARTICLES)
    counts = {name: Counter(article.labels[0] for article in split) for name, split in splits.items()}
    assert counts == {
        "train": {"common": 63, "rare": 7},
        "dev": {"common": 9, "rare": 1},
        "test": {"common": 18, "rare": 2},
    }
    assert len({article.text for split in splits.values() for article in split}) == 100


def test_a_split_is_capped(monkeypatch):
    monkeypatch.setitem(splitting.CAPS, "train", 30)
    assert [len(split) for split in splitting.split_anew(ARTICLES).values()] == [30, 10, 20]


def test_the_order_of_the_input_changes_no_byte(tmp_path):
    for name, articles in (("a", ARTICLES), ("b", ARTICLES[::-1])):
        write_corpus(tmp_path / name / "toy", {"en": splitting.split_anew(articles)})
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")} for name in "ab"
    )
    assert len(first) == 4
    assert first == second
