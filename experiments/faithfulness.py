"""Do the highlighted words matter? Delete a tenth of the words, and see the label's probability fall."""

import math
import random
from functools import partial
from pathlib import Path
from statistics import mean

import mhan
from experiments.harness import Bench, Result, Table, main
from experiments.suites import SUITES, read_split

CORPORA = ["bbc/en", "sanad/ar", "sogou/zh"]
ORDERS = ("strongest evidence", "most attention", "random")
_DOCUMENTS = 150


def _without(
    explanation: mhan.Explanation, spans: list[tuple[int, int]], has_title: bool
) -> dict[str, str | None]:
    characters = list(explanation.text)
    for start, end in spans:
        characters[start:end] = [""] * (end - start)
    title, _, text = "".join(characters).partition("\n") if has_title else ("", "", "".join(characters))
    return {"title": title, "text": text, "lang": explanation.lang}


def _drops(bench: Bench, folder: Path, corpus: str) -> Result:
    model, generator = mhan.load(folder), random.Random(0)
    drops: dict[str, list[float]] = {order: [] for order in ORDERS}
    for row in read_split(bench.data, corpus, "test")[: None if bench.full else _DOCUMENTS]:
        explanation = model.explain(row)
        assert isinstance(explanation, mhan.Explanation)
        label = explanation.labels[0]
        by_evidence = [word[:2] for word in explanation.evidence[label]]
        attention = [
            (-sentence.weight * word.weight, word[:2])
            for sentence in explanation.sentences
            for word in sentence.words
        ]
        count = math.ceil(len(by_evidence) / 10)
        chosen = (
            by_evidence[:count],
            [span for _, span in sorted(attention)[:count]],
            generator.sample(by_evidence, count),
        )
        after = model.predict(
            [_without(explanation, spans, bool(row["title"])) for spans in chosen], top_k=1000
        )
        for order, prediction in zip(ORDERS, after, strict=True):
            drops[order].append(explanation.scores[label] - prediction.scores.get(label, 0))
    return {order: mean(values) for order, values in drops.items()}


def deletion(bench: Bench) -> Table:
    folder = bench.model("news", bench.languages(SUITES["news"]))
    rows = [
        (
            corpus,
            list(bench.remember(f"faithfulness/{corpus}", partial(_drops, bench, folder, corpus)).values()),
        )
        for corpus in CORPORA
    ]
    return Table("faithfulness", ["words deleted", *ORDERS], rows, "fall in probability", digits=3)


if __name__ == "__main__":
    main(__doc__, {"deletion": deletion})
