"""Names in text. All text is model-written."""

import re
import unicodedata

import numpy as np
import pytest
from scipy.sparse import csr_array

from mhan.data.document import Document
from mhan.scorers.tree.names import NameIndex, index_names
from mhan.scorers.tree.names.index import Kind
from mhan.scorers.tree.names.matching import match_names
from mhan.scorers.tree.names.reliability import learn_reliability, reliabilities


@pytest.mark.parametrize(
    ("name", "text", "kind", "span"),
    [
        ("Energie", "Mehr „ENERGIE“!", Kind.EXACT, "ENERGIE"),
        ("Straße", "ﬁx: Strasse zu", Kind.EXACT, "Strasse"),
        ("café", unicodedata.normalize("NFD", "Été au café, ici"), Kind.EXACT, "cafe\u0301"),
        ("Украина", "Новости Украины сегодня", Kind.INFLECTED, "Украины"),
        ("Neuronales Netz", "Mit neuronalen Netzen lernen", Kind.INFLECTED, "neuronalen Netzen"),
        ("Energie", "Die Windenergie wächst", Kind.END_OF_WORD, "energie"),
        ("Energie", "Die Energieversorgung", Kind.INSIDE_WORD, "Energie"),
        ("اقتصاد", "نمو الاقتصاد", Kind.END_OF_WORD, "اقتصاد"),
        ("经济", "中国经济增长", Kind.EXACT, "经济"),
        ("NBA", "今年NBA总决赛", Kind.EXACT, "NBA"),
        ("ฟุตบอล", "ข่าวฟุตบอลวันนี้", Kind.EXACT, "ฟุตบอล"),
        ("Mercury (planet)", "A probe to Mercury.", Kind.EXACT, "Mercury"),
        ("C++", "From C to C++.", Kind.EXACT, "C++"),
        ("climate_change", "A change that alters the climate", Kind.SCATTERED, "climate"),
        ("Angela Merkelson", "Said Merkelson", Kind.SOME_WORDS, "Merkelson"),
    ],
)
def test_a_name_is_found_with_its_place(name, text, kind, span):
    matches = match_names(index_names([["other"], [name]]), [Document(""), Document(text)])
    assert (matches.documents.tolist(), matches.labels.tolist(), matches.kinds.tolist()) == ([1], [1], [kind])
    assert text[matches.starts[0] : matches.ends[0]] == span


@pytest.mark.parametrize(
    ("names", "texts"),
    [([["art"]], ["party arts"]), ([["New York"]], ["New", "York"]), ([["?"], []], ["?"]), ([["a"]], [])],
)
def test_nothing_is_found(names, texts):
    assert len(match_names(index_names(names), list(map(Document, texts))).labels) == 0


def test_the_title_counts_nesting_and_several_names():
    index = index_names([["York"], ["New York", "Nueva York"], ["rain"]])
    matches = match_names(NameIndex(**index.arrays()), [Document("Rain, rain.", "Nueva York")])
    assert matches.labels.tolist() == [0, 1, 2]
    assert matches.in_title.tolist() == [True, True, False]
    assert matches.nested.tolist() == [True, False, False]
    assert matches.counts.tolist() == [1, 1, 2]


def test_exact_matches_are_those_of_a_regular_expression():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abc"), size)) for size in random.integers(1, 9, 40)]
    names = [" ".join(random.choice(words, size)) for size in random.integers(1, 2, 30)]
    texts = [" ".join(random.choice(words, 12)) for _ in range(2100)]
    matches = match_names(index_names([[name] for name in names]), list(map(Document, texts)))
    exact = np.stack([matches.documents, matches.labels, matches.starts], axis=1)[matches.kinds == Kind.EXACT]
    assert exact.tolist() == [
        [document, label, found.start()]
        for document, text in enumerate(texts)
        for label, name in enumerate(names)
        if (found := re.search(rf"\b{name}\b", text))
    ]


def test_reliability_follows_training_and_survives_new_labels():
    names = [["tennis"], ["today"]]
    matches = match_names(index_names(names), [Document("tennis today")] * 100)
    targets = csr_array(np.arange(100)[:, None] < [80, 5])
    index = index_names([*names, ["golf"]], learn_reliability(index_names(names), matches, targets))
    np.testing.assert_allclose(reliabilities(index)[:, 0, Kind.EXACT], [0.8, 0.05, 85 / 200], atol=0.02)
