"""How right, and how sure, is a model of whole articles on headlines and snippets?"""

from dataclasses import replace

import numpy as np

import mhan
from experiments.harness import Bench, Table, main
from experiments.loop import newer_news
from experiments.suites import Row, read_split
from experiments.trust import TOPICS, topics_model

# Where a corpus has no titles, an article's first words stand in, or in Chinese its first characters.
HEADLINE_WORDS, CHARACTERS_PER_WORD = 8, 2


def _start(row: Row, words: int) -> str:
    if row["lang"] == "zh":
        return row["text"][: CHARACTERS_PER_WORD * words]
    return " ".join(row["text"].split()[:words])


def _accuracy_and_confidence(model: mhan.Model, rows: list[Row], texts: list[str]) -> list[float]:
    predictions = model.predict(texts, lang=rows[0]["lang"])
    right = [prediction.labels == row["labels"] for prediction, row in zip(predictions, rows, strict=True)]
    sure = [max(prediction.scores.values(), default=0) for prediction in predictions]
    return [100 * float(np.mean(values)) for values in (right, sure)]


def compare(bench: Bench, model: mhan.Model, split: str) -> Table:
    plain = {
        route: replace(classifier, combiner=replace(classifier.combiner, short=None))
        for route, classifier in model._stored.classifiers.items()
    }
    models = mhan.Model(replace(model._stored, classifiers=plain)), model
    sources = {corpus: read_split(bench.data, corpus, split) for corpus in TOPICS}
    sources["newer en"] = newer_news(bench, split)
    if split == "test":
        sources["topics5/fr, zero-shot"] = read_split(bench.data, "topics5/fr", split)
    table = []
    for name, rows in sources.items():
        inputs = {
            "headline": [row["title"] or _start(row, HEADLINE_WORDS) for row in rows],
            "25 words": [_start(row, 25) for row in rows],
        }
        for kind, texts in inputs.items():
            figures = [figure for each in models for figure in _accuracy_and_confidence(each, rows, texts)]
            table.append((f"{name}, {kind}", figures))
    header = ["input", "as an article: accuracy", "confidence", "as a short text: accuracy", "confidence"]
    return Table(f"short-texts-{split}", header, table, "percent")


def dev(bench: Bench) -> Table:
    return compare(bench, topics_model(bench), "dev")


def test(bench: Bench) -> Table:
    return compare(bench, topics_model(bench), "test")


if __name__ == "__main__":
    main(__doc__, {experiment.__name__: experiment for experiment in (dev, test)})
