"""The classifiers mhan is compared with: a word SVM, a character SVM and fastText.

Each trains one model per corpus on title plus text, with its settings and, for multi-label data,
its threshold chosen on dev. Every document gets at least its best label.

    python -m experiments.peers DATA --out runs/results [--suite news tags africa yelp_stars/en]
"""

import argparse
import re
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import fasttext
import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from experiments.results import remember
from experiments.suites import SUITES, Row, full_text, language_of, read_split

Texts = Sequence[str]
Labels = Sequence[Sequence[str]]
Scores = NDArray[np.float64]

HAN = "\u3400-\u9fff"
WORD = re.compile(rf"[^\W{HAN}]+|[{HAN}]")
# The same words from a text without Han characters, found sooner.
PLAIN_WORD = re.compile(r"\w+")
HAN_CHARACTER = re.compile(f"[{HAN}]")


def words(text: str) -> list[str]:
    """Lower-cased words, a Han character counting as one."""
    return (WORD if HAN_CHARACTER.search(text) else PLAIN_WORD).findall(text.lower())


class Peer(ABC):
    """A classifier with fixed settings, from raw texts to label lists. No threshold means single-label."""

    grid: ClassVar[list[dict[str, Any]]]
    thresholds: ClassVar[list[float]]

    def __init__(self, lang: str, *, threshold: float | None = None) -> None:
        self.lang = lang
        self.threshold = threshold
        self.classes: list[str] = []

    @abstractmethod
    def fit(self, texts: Texts, labels: Labels) -> Self: ...

    @abstractmethod
    def scores(self, texts: Texts) -> Scores:
        """Shape (documents, classes)."""

    def predict(self, texts: Texts) -> list[list[str]]:
        return self.decide(self.scores(texts))

    def decide(self, scores: Scores) -> list[list[str]]:
        """The best label of each row of `scores` (documents, classes), and any other above the threshold."""
        best = scores.argmax(axis=1)
        if self.threshold is None:
            return [[self.classes[column]] for column in best]
        chosen = scores > self.threshold
        chosen[np.arange(len(best)), best] = True
        return [[self.classes[column] for column in np.flatnonzero(row)] for row in chosen]

    @classmethod
    def fit_grid(
        cls, lang: str, threshold: float | None, texts: Texts, labels: Labels
    ) -> Iterator[tuple["Peer", float]]:
        """A fitted peer for each entry of `grid`, with the CPU seconds that one such fit takes."""
        for settings in cls.grid:
            start = time.process_time()
            peer = cls(lang, threshold=threshold, **settings).fit(texts, labels)
            yield peer, time.process_time() - start


class Svm(Peer):
    """One `LinearSVC` per label on sublinear TF-IDF."""

    grid: ClassVar[list[dict[str, Any]]] = [{"C": 1.0}, {"C": 4.0}]
    thresholds: ClassVar[list[float]] = [step / 20 for step in range(-16, 5)]

    def __init__(self, lang: str, *, threshold: float | None = None, C: float = 1.0) -> None:
        super().__init__(lang, threshold=threshold)
        self.C = C
        self.vectoriser = TfidfVectorizer(sublinear_tf=True, min_df=2, **self.features())

    @abstractmethod
    def features(self) -> dict[str, Any]:
        """The arguments of `TfidfVectorizer` that say what a feature is."""

    def fit(self, texts: Texts, labels: Labels) -> Self:
        return self._solve(self.vectoriser.fit_transform(texts), labels)

    def _solve(self, matrix: Any, labels: Labels) -> Self:
        binariser = MultiLabelBinarizer()
        targets = binariser.fit_transform(labels)
        self.classes = list(binariser.classes_)
        self.weights = np.zeros((matrix.shape[1], len(self.classes)))
        # A label that every document has cannot be fitted; it keeps this bias, and so is always given.
        self.biases = np.ones(len(self.classes))
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for column in np.flatnonzero(~targets.all(axis=0)):
                svm = LinearSVC(C=self.C, dual=True, random_state=0).fit(matrix, targets[:, column])
                self.weights[:, column], self.biases[column] = svm.coef_[0], svm.intercept_[0]
        return self

    def scores(self, texts: Texts) -> Scores:
        return np.asarray(self.vectoriser.transform(texts) @ self.weights + self.biases)

    @classmethod
    def fit_grid(
        cls, lang: str, threshold: float | None, texts: Texts, labels: Labels
    ) -> Iterator[tuple[Peer, float]]:
        """Vectorises once for all values of C, and charges each for it."""
        start = time.process_time()
        vectoriser = cls(lang).vectoriser
        matrix = vectoriser.fit_transform(texts)
        vectorising = time.process_time() - start
        for settings in cls.grid:
            peer = cls(lang, threshold=threshold, **settings)
            peer.vectoriser = vectoriser
            start = time.process_time()
            peer._solve(matrix, labels)
            yield peer, vectorising + time.process_time() - start


class WordSvm(Svm):
    def features(self) -> dict[str, Any]:
        return {"tokenizer": words, "token_pattern": None, "lowercase": False, "ngram_range": (1, 2)}


class CharacterSvm(Svm):
    def features(self) -> dict[str, Any]:
        lengths = (1, 3) if self.lang == "zh" else (2, 5)
        return {"analyzer": "char_wb", "ngram_range": lengths, "max_features": 200_000}


class FastText(Peer):
    """Supervised fastText on one thread, with 64 dimensions."""

    grid: ClassVar[list[dict[str, Any]]] = [
        {"epochs": 50, "word_ngrams": 1},
        {"epochs": 100, "word_ngrams": 1},
        {"epochs": 50, "word_ngrams": 2},
    ]
    thresholds: ClassVar[list[float]] = [0.005, 0.01, 0.02, 0.03, *(step / 20 for step in range(1, 15))]
    PREFIX = "__label__"

    def __init__(
        self, lang: str, *, threshold: float | None = None, epochs: int = 50, word_ngrams: int = 1
    ) -> None:
        super().__init__(lang, threshold=threshold)
        self.epochs = epochs
        self.word_ngrams = word_ngrams

    def fit(self, texts: Texts, labels: Labels) -> Self:
        self.classes = sorted({label for row in labels for label in row})
        # Labels are numbered because fastText splits them at spaces.
        tokens = {label: f"{self.PREFIX}{column}" for column, label in enumerate(self.classes)}
        self.columns = {token: column for column, token in enumerate(tokens.values())}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "train.txt"
            with path.open("w", encoding="utf-8") as file:
                for text, row in zip(texts, labels, strict=True):
                    print(*(tokens[label] for label in row), " ".join(words(text)), file=file)
            self.model = fasttext.train_supervised(
                str(path),
                dim=64,
                lr=1.0,
                epoch=self.epochs,
                wordNgrams=self.word_ngrams,
                loss="softmax" if self.threshold is None else "ova",
                thread=1,
                verbose=0,
            )
        return self

    def scores(self, texts: Texts) -> Scores:
        scores = np.zeros((len(texts), len(self.classes)))
        for row, tokens, probabilities in zip(scores, *self._ranked(texts, len(self.classes)), strict=True):
            row[[self.columns[token] for token in tokens]] = probabilities
        return scores

    def predict(self, texts: Texts) -> list[list[str]]:
        if self.threshold is not None:
            return super().predict(texts)
        # Asking for the best label alone is quicker, and prediction is timed.
        return [[self.classes[self.columns[tokens[0]]]] for tokens in self._ranked(texts, 1)[0]]

    def _ranked(self, texts: Texts, count: int) -> Any:
        """The `count` best label tokens of each text, and their probabilities."""
        return self.model.predict([" ".join(words(text)) for text in texts], k=count)


PEERS: dict[str, type[Peer]] = {"word_svm": WordSvm, "char_svm": CharacterSvm, "fasttext": FastText}


def score(gold: Labels, predicted: Labels, multi_label: bool) -> float:
    """Micro-F1 or accuracy, from 0 to 1. Labels unseen in training count as misses."""
    if not multi_label:
        return float(accuracy_score([row[0] for row in gold], [row[0] for row in predicted]))
    binariser = MultiLabelBinarizer(sparse_output=True).fit([*gold, *predicted])
    return float(f1_score(binariser.transform(gold), binariser.transform(predicted), average="micro"))


def tune(
    peer: str, train_docs: Sequence[Row], dev_docs: Sequence[Row], test_docs: Sequence[Row], lang: str
) -> dict[str, Any]:
    """Choose the settings of the peer named `peer` on dev, and score that one model on test.

    `PEERS[peer](lang, **result["settings"])` is the chosen peer again, unfitted.
    """
    kind = PEERS[peer]
    multi_label = any(len(row["labels"]) > 1 for row in (*train_docs, *dev_docs))
    thresholds: Sequence[float | None] = kind.thresholds if multi_label else [None]
    dev_texts, dev_labels = _columns(dev_docs)
    best: dict[str, Any] = {"dev": -1.0}
    fitted = kind.fit_grid(lang, thresholds[0], *_columns(train_docs))
    for settings, (model, seconds) in zip(kind.grid, fitted, strict=True):
        scores = model.scores(dev_texts)
        for threshold in thresholds:
            model.threshold = threshold
            dev = score(dev_labels, model.decide(scores), multi_label)
            if dev > best["dev"]:
                chosen = model
                best = {"dev": dev, "settings": {**settings, "threshold": threshold}, "fit_seconds": seconds}
    chosen.threshold = best["settings"]["threshold"]
    test_texts, test_labels = _columns(test_docs)
    test = score(test_labels, chosen.predict(test_texts), multi_label)
    return {"metric": "micro_f1" if multi_label else "accuracy", "test": test, **best}


def _columns(docs: Sequence[Row]) -> tuple[Texts, Labels]:
    return [full_text(row) for row in docs], [row["labels"] for row in docs]


def tune_on_corpus(peer: str, data: Path, corpus: str) -> dict[str, Any]:
    train, dev, test = (read_split(data, corpus, split) for split in ("train", "dev", "test"))
    return tune(peer, train, dev, test, language_of(corpus))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.peers", description="Tune and score the peers."
    )
    parser.add_argument("data", type=Path, help="the folder that data_prep wrote")
    parser.add_argument("--out", type=Path, default=Path("runs/results"), help="where results are kept")
    parser.add_argument("--suite", nargs="+", default=list(SUITES), help="suites, or corpora like bbc/en")
    arguments = parser.parse_args(argv)
    for name in arguments.suite:
        for corpus in SUITES.get(name, [name]):
            for peer in PEERS:
                compute = partial(tune_on_corpus, peer, arguments.data, corpus)
                result = remember(arguments.out, f"peers/{corpus}/{peer}", compute)
                print(f"{corpus:22} {peer:9} dev {result['dev']:.1%}  test {result['test']:.1%}", flush=True)


if __name__ == "__main__":
    main()
