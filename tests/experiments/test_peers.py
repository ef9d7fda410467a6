"""The peers, on model-written and model-labelled sentences."""

import gzip
import json
import random

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from experiments import peers
from experiments.results import remember
from experiments.suites import full_text

TOPICS = {
    "ball games": ["goal", "striker", "referee", "league", "penalty"],
    "money": ["shares", "profit", "inflation", "bank", "market"],
    "weather": ["storm", "sunshine", "frost", "rainfall", "clouds"],
}


def documents(count, seed, most_labels=1):
    generator = random.Random(seed)
    rows = []
    for number in range(count):
        labels = sorted(generator.sample(sorted(TOPICS), generator.randint(1, most_labels)))
        words = [word for label in labels for word in generator.choices(TOPICS[label], k=6)]
        rows.append(
            {"id": str(number), "lang": "en", "title": "Today", "text": " ".join(words), "labels": labels}
        )
    return rows


def columns(rows):
    return [full_text(row) for row in rows], [row["labels"] for row in rows]


@pytest.fixture(autouse=True)
def no_bigram_table(monkeypatch):
    """fastText's bigrams take half a gigabyte."""
    monkeypatch.setattr(peers.FastText, "grid", peers.FastText.grid[:2])


def test_a_han_character_is_a_word():
    assert peers.words("Go, 北京2008队!") == ["go", "北", "京", "2008", "队"]
    assert peers.words("Él dijo:\nsí") == ["él", "dijo", "sí"]


@pytest.mark.parametrize("name", peers.PEERS)
@pytest.mark.parametrize(("most_labels", "metric"), [(1, "accuracy"), (2, "micro_f1")])
def test_the_chosen_settings_give_the_reported_score_again(name, most_labels, metric):
    train, dev, test = (documents(count, count, most_labels) for count in (50, 30, 20))
    result = peers.tune(name, train, dev, test, "en")
    assert result["metric"] == metric
    assert result["test"] > 0.9

    peer = peers.PEERS[name]("en", **result["settings"]).fit(*columns(train))
    texts, labels = columns(test)
    assert peers.score(labels, peer.predict(texts), most_labels > 1) == result["test"]
    assert all(peer.predict(["", "unheard of"]))


def test_test_documents_have_no_say_in_the_settings():
    train, dev, test = (documents(count, count, 2) for count in (50, 30, 20))
    wrong = [{**row, "labels": ["money"]} for row in test]
    first, second = (peers.tune("word_svm", train, dev, rows, "en") for rows in (test, wrong))
    assert first["settings"] == second["settings"]
    assert first["test"] > second["test"]


def test_the_svm_equals_scikit_learns_one_against_the_rest():
    texts, labels = columns(documents(40, 0))
    peer = peers.CharacterSvm("en", C=4).fit(texts, labels)
    matrix = peer.vectoriser.transform(texts)
    reference = LinearSVC(C=4).fit(matrix, [row[0] for row in labels])
    np.testing.assert_allclose(peer.scores(texts), reference.decision_function(matrix), atol=1e-3)


def test_a_label_on_every_document_is_always_given():
    texts, labels = columns(documents(20, 0))
    peer = peers.WordSvm("en", threshold=0.0).fit(texts, [[*row, "news"] for row in labels])
    assert peer.predict(["Today storm frost clouds"]) == [["news", "weather"]]


def test_a_label_never_predicted_counts_as_missed():
    assert peers.score([["a", "new"], ["b"]], [["a"], ["b"]], True) == pytest.approx(0.8)


def test_the_command_stores_results_and_resumes_from_them(tmp_path, capsys):
    corpus = tmp_path / "toy" / "en"
    corpus.mkdir(parents=True)
    for seed, split in enumerate(("train", "dev", "test")):
        lines = "".join(json.dumps(row) + "\n" for row in documents(20, seed))
        (corpus / f"{split}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    command = [str(tmp_path), "--out", str(tmp_path / "results"), "--suite", "toy/en"]
    peers.main(command)
    first = capsys.readouterr().out
    assert {path.stem for path in (tmp_path / "results/peers/toy/en").iterdir()} == set(peers.PEERS)

    (corpus / "train.jsonl.gz").unlink()
    peers.main(command)
    assert capsys.readouterr().out == first


def test_a_failed_computation_is_not_remembered(tmp_path):
    with pytest.raises(ZeroDivisionError):
        remember(tmp_path, "a/0.5", lambda: {"score": 1 / 0})
    assert remember(tmp_path, "a/0.5", lambda: {"score": 1}) == {"score": 1}
    assert remember(tmp_path, "a/0.5", lambda: {"score": 2}) == {"score": 1}
    assert remember(tmp_path, "a/0.1", lambda: {"score": 3}) == {"score": 3}
