"""The peers for thousands of labels, which rank a few for each document. Both run on one thread.

Omikuji is the label tree behind Annif's strongest single projects. It needs the `peers` extra.
"""

import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

from experiments.harness import Result
from experiments.peers import words
from experiments.suites import Row, full_text

# A document's best labels with their scores, best first.
Ranking = dict[str, float]

# For each language: Snowball's name for it, and the fewest documents that a feature needs.
_ANNIF_PROJECTS = {"de": ("german", 2), "en": ("english", 5)}
_SHORTEST_WORD, _FULL_STOP = 3, re.compile(r"\.(?=\s)")
_SUGGESTIONS, _NDCG_RANKS = 20, 5
# Without a project of Annif's to follow, a feature needs this many documents.
_FEWEST_DOCUMENTS = 2


class RankingPeer(Protocol):
    def rank(self, rows: Sequence[Row]) -> list[Ranking]: ...


def run_peer(
    kind: Callable[[Sequence[Row]], RankingPeer],
    train: Sequence[Row],
    dev: Sequence[Row],
    test: Sequence[Row],
) -> Result:
    """One threshold is chosen on dev. Both times are CPU time, and include vectorising."""
    began = time.process_time()
    peer = kind(train)
    seconds = time.process_time() - began
    threshold = _best_threshold(peer.rank(dev), dev)
    began = time.process_time()
    rankings = peer.rank(test)
    rate = len(test) / (time.process_time() - began)
    decided = [[label for label, score in ranking.items() if score >= threshold] for ranking in rankings]
    return measure(rankings, decided, test) | {"cpu_seconds": seconds, "documents_a_second": rate}


def measure(rankings: Sequence[Ranking], decided: Sequence[Sequence[str]], rows: Sequence[Row]) -> Result:
    """From 0 to 100, over all languages together. A label that train lacks counts as missed."""
    truths, discounts = [set(row["labels"]) for row in rows], 1 / np.log2(np.arange(_NDCG_RANKS) + 2)
    hits = sum(len(truth.intersection(assigned)) for assigned, truth in zip(decided, truths, strict=True))
    gains = [
        sum(gain * (label in truth) for gain, label in zip(discounts, ranking, strict=False))
        / discounts[: len(truth)].sum()
        for ranking, truth in zip(rankings, truths, strict=True)
    ]
    return {"micro_f1": 200 * hits / sum(map(len, [*decided, *truths])), "ndcg": 100 * float(np.mean(gains))}


class Omikuji:
    """A Bonsai model for each language, set up as Annif's own projects for this corpus are.

    Those are in `projects.toml` of NatLibFi/Annif-LLMs4Subjects. They have three shallow, unbalanced trees
    over the TF-IDF of Snowball stems and pairs of stems.
    """

    def __init__(self, train: Sequence[Row]) -> None:
        self._projects = {
            lang: _bonsai(lang, [row for row in train if row["lang"] == lang])
            for lang in {row["lang"] for row in train}
        }

    def rank(self, rows: Sequence[Row]) -> list[Ranking]:
        rankings = {
            lang: iter(self._projects[lang].rank([row for row in rows if row["lang"] == lang]))
            for lang in {row["lang"] for row in rows}
        }
        return [next(rankings[row["lang"]]) for row in rows]


def snowball_analyser(language: str) -> Callable[[str], list[str]]:
    """Make a function that does what Annif's `snowball` analyser does: it stems all but the shortest words.

    Annif finds sentences with a model that NLTK must download. Here any stop before a space ends one.
    """
    from nltk import NLTKWordTokenizer, SnowballStemmer

    stem, tokenizer = cache(SnowballStemmer(language).stem), NLTKWordTokenizer()
    return lambda text: [
        stem(word)
        for word in tokenizer.tokenize(_FULL_STOP.sub(" .", text))
        if len(word) >= _SHORTEST_WORD and any(map(str.isalpha, word))
    ]


def quick_omikuji(train: Sequence[Row]) -> RankingPeer:
    """Train Omikuji with its default settings, but one tree in place of three."""
    return _Trees(train, words, _FEWEST_DOCUMENTS, n_trees=1)


def _bonsai(lang: str, train: Sequence[Row]) -> RankingPeer:
    language, fewest_documents = _ANNIF_PROJECTS[lang]
    return _Trees(
        train,
        snowball_analyser(language),
        fewest_documents,
        cluster_balanced=False,
        cluster_k=100,
        max_depth=3,
    )


class _Trees:
    """Omikuji on the TF-IDF of tokens and their pairs. `changes` replace its default settings."""

    def __init__(
        self,
        train: Sequence[Row],
        tokenizer: Callable[[str], list[str]],
        fewest_documents: int,
        **changes: int,
    ) -> None:
        import omikuji

        self._labels = sorted({label for row in train for label in row["labels"]})
        self._vectorizer = TfidfVectorizer(
            tokenizer=tokenizer,
            token_pattern=None,
            ngram_range=(1, 2),
            min_df=fewest_documents,
            dtype=np.float32,
        )
        vectors = self._vectorizer.fit_transform(map(full_text, train))
        settings = omikuji.Model.default_hyper_param()
        for name, value in changes.items():
            setattr(settings, name, value)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            self._write(path, vectors, train)
            self._model = omikuji.Model.train_on_data(str(path), settings, n_threads=1)

    def rank(self, rows: Sequence[Row]) -> list[Ranking]:
        vectors = self._vectorizer.transform(map(full_text, rows))
        best = (self._model.predict(_pairs(vectors, index), top_k=_SUGGESTIONS) for index in range(len(rows)))
        return [{self._labels[column]: score for column, score in pairs} for pairs in best]

    def _write(self, path: Path, vectors: csr_matrix, rows: Sequence[Row]) -> None:
        """In the text format of the Extreme Classification Repository."""
        columns = {label: column for column, label in enumerate(self._labels)}
        with path.open("w", encoding="ascii") as file:
            print(*vectors.shape, len(columns), file=file)
            for index, row in enumerate(rows):
                labels = ",".join(str(columns[label]) for label in dict.fromkeys(row["labels"]))
                features = [f"{feature}:{value:.6g}" for feature, value in _pairs(vectors, index)]
                file.write(" ".join([labels, *features]) + "\n")


class HierarchicalFastText:
    """With the hierarchical softmax, the only loss that it can train on so many labels. It is not tuned."""

    def __init__(self, train: Sequence[Row]) -> None:
        import fasttext

        labels = sorted({label for row in train for label in row["labels"]})
        tokens = {label: f"__label__{column}" for column, label in enumerate(labels)}
        self._labels = {token: label for label, token in tokens.items()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            with path.open("w", encoding="utf-8") as file:
                for row in train:
                    print(*map(tokens.get, row["labels"]), *words(full_text(row)), file=file)
            # At a rate of 1 it diverges on titles.
            self._model = fasttext.train_supervised(
                str(path), dim=100, lr=0.5, epoch=50, loss="hs", minCount=2, thread=1, verbose=0
            )

    def rank(self, rows: Sequence[Row]) -> list[Ranking]:
        tokens, scores = self._model.predict(
            [" ".join(words(full_text(row))) for row in rows], k=_SUGGESTIONS
        )
        return [
            dict(zip(map(self._labels.__getitem__, row_tokens), map(float, each), strict=True))
            for row_tokens, each in zip(tokens, scores, strict=True)
        ]


def _pairs(vectors: csr_matrix, index: int) -> list[tuple[int, float]]:
    span = slice(*vectors.indptr[index : index + 2])
    return sorted(zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True))


def _best_threshold(rankings: Sequence[Ranking], rows: Sequence[Row]) -> float:
    pairs = [
        (score, label in row["labels"])
        for ranking, row in zip(rankings, rows, strict=True)
        for label, score in ranking.items()
    ]
    scores, hits = np.array(sorted(pairs, reverse=True)).T
    f1 = np.cumsum(hits) / (np.arange(1, len(hits) + 1) + sum(len(row["labels"]) for row in rows))
    return float(scores[f1.argmax()])
