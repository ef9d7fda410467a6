"""From text to a label tree's candidates and their signals. All text is model-written."""

from types import SimpleNamespace

import numpy as np
import pytest

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.scorers.base import Labelled, Task
from mhan.scorers.tree.scorer import TreeScorer
from mhan.text.word_cache import WordCache

FILLERS = [f"filler{number}" for number in range(150)]
NAMES = ["tennis", "sport", "weather", "opera", *FILLERS]
TENNIS, SPORT, WEATHER, OPERA = range(4)
# The weather is in the news of late, and opera never was.
TRAIN = [
    *((Document(f"word{name} other{name}", date="2020-01-01"), [name]) for name in FILLERS),
    *[(Document("racket serve volley", "Tennis", date="2019-12-01"), ["tennis", "sport"])] * 8,
    *[(Document("rain clouds storm", date="2020-03-01"), ["weather"])] * 8,
]


def task(examples, names=NAMES, **options):
    label_set, (documents, labels) = LabelSet(names, [], True, "en"), zip(*examples, strict=True)
    return Task(label_set, "en", Labelled(documents, Targets.of(labels, label_set)), **options)


def batch(*texts):
    documents = list(map(Document, texts))
    segmented = WordCache("en").segment(documents)
    return SimpleNamespace(documents=documents, segmented=segmented, once=lambda key, compute: compute())


def signals(scorer, text, label):
    return {name: values.item() for name, values in scorer.score(batch(text), np.array([[label]])).items()}


def best(scorer, text):
    return scorer.score(batch(text), None)["tree"].argmax()


@pytest.fixture(scope="module")
def scorer():
    return TreeScorer.fit(task(TRAIN))


def test_each_signal_says_what_training_showed(scorer):
    tennis, sport, weather = (
        signals(scorer, "racket serve in tennis", label) for label in (TENNIS, SPORT, WEATHER)
    )
    assert min(tennis["rank"], sport["rank"]) == 0 < weather["rank"]
    assert max(tennis["tree_path"], sport["tree_path"]) == pytest.approx(tennis["tree_best"])
    assert tennis["name_chance"] > 0 == sport["name_chance"]
    assert sport["companions"] == pytest.approx(np.sqrt(np.exp(tennis["tree_path"]) * 8 / 10), rel=1e-4)
    assert weather["trend"] > 0 > tennis["trend"]


def test_a_label_without_documents_is_found_by_its_name(scorer):
    assert best(scorer, "a night at the opera") == OPERA


def test_signals_depend_on_neither_the_batch_nor_the_other_candidates(scorer):
    proposed = np.unique(scorer.propose(batch("storm stops tennis")))
    among = scorer.score(batch("opera", "storm stops tennis"), None)
    assert {TENNIS, WEATHER} <= set(proposed) and len(proposed) < len(NAMES)
    for label in proposed:
        expected = {name: values[1, label] for name, values in among.items()}
        assert signals(scorer, "storm stops tennis", label) == pytest.approx(expected)


def test_an_empty_document_and_an_empty_batch(scorer):
    assert np.isfinite(list(scorer.score(batch(""), None).values())).all()
    assert {len(values) for values in scorer.score(batch(), None).values()} == {0}


def test_a_fit_that_resumes_gives_the_same_tree(scorer):
    finished = {}
    TreeScorer.fit(task(TRAIN, finished=finished))
    del finished["node-0"]
    np.testing.assert_equal(TreeScorer.fit(task(TRAIN, finished=finished)).state(), scorer.state())


def test_learning_adds_a_label_and_keeps_the_old(scorer):
    updated = scorer.learn(task([(Document("pawn bishop chess"), ["chess"])] * 3, [*NAMES, "chess"]))
    assert [best(updated, text) for text in ("pawn takes bishop", "rain and storm")] == [len(NAMES), WEATHER]
    assert signals(updated, "chess", len(NAMES))["name_found"] == pytest.approx(np.log1p(3))


def test_no_array_has_a_row_or_an_entry_for_each_document(scorer):
    doubled = TreeScorer.fit(task(TRAIN * 2)).state().arrays
    assert doubled.keys() == scorer.state().arrays.keys()
    assert not any({2 * len(TRAIN), 2 * len(TRAIN) + 1} & set(array.shape) for array in doubled.values())


def test_a_labels_ages_follow_the_dates_and_later_runs(scorer):
    def ages(scorer, label):
        return [signals(scorer, "rain", label)[name] for name in ("since_first_use", "since_last_use")]

    assert ages(scorer, WEATHER)[1] < ages(scorer, WEATHER)[0] < ages(scorer, TENNIS)[1]
    updated = scorer.learn(task([(Document("racket serve"), ["tennis"])] * 4))
    assert ages(updated, TENNIS)[1] < ages(updated, WEATHER)[1] < ages(updated, TENNIS)[0]


def test_replayed_documents_do_not_count_twice(scorer):
    replayed = scorer.learn(task(TRAIN, replayed=np.ones(len(TRAIN), bool)))
    before, after = (
        signals(each, "wordfiller7 otherfiller7", 11)["tree_leaf"] for each in (scorer, replayed)
    )
    assert after == pytest.approx(before, abs=0.03)
