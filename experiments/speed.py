"""Prediction speed, raw text in to labels out, on one thread and on documents that the process has not seen.

mhan is timed twice: after it has classified 100 training documents, and after all of them. The language
is given.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

from threadpoolctl import threadpool_limits

import mhan
from experiments.harness import Bench, Result, Table, main
from experiments.peers import CharacterSvm, FastText, WordSvm
from experiments.suites import SUITES, full_text, language_of, read_split

CORPORA = {"bbc/en": "news", "rt_tags/ru": "tags", "sanad/ar": "news", "sogou/zh": "news"}
_REPEATS = 3
_DOCUMENTS = 600
# A peer's speed hardly depends on how well it was fitted, and fitting is what takes long.
_FASTTEXT_EPOCHS, _SVM_DOCUMENTS = 1, 150


def _rate(predict: Callable[[Sequence[str]], Any], texts: Sequence[str]) -> float:
    started = time.process_time()
    predict(texts)
    return len(texts) / (time.process_time() - started)


def _measure(bench: Bench, corpus: str) -> Result:
    lang, train = language_of(corpus), read_split(bench.data, corpus, "train")
    seen, labels = [full_text(row) for row in train], [row["labels"] for row in train]
    unseen = [full_text(row) for split in ("test", "dev") for row in read_split(bench.data, corpus, split)]
    unseen, few = unseen[: None if bench.full else _DOCUMENTS], None if bench.full else _SVM_DOCUMENTS
    threshold = 0.5 if any(own[1:] for own in labels) else None
    peers = {
        "fastText": FastText(lang, threshold=threshold, epochs=_FASTTEXT_EPOCHS).fit(seen, labels),
        "fastText, bigrams": FastText(lang, threshold=threshold, epochs=_FASTTEXT_EPOCHS, word_ngrams=2).fit(
            seen, labels
        ),
        "word SVM": WordSvm(lang, threshold=threshold).fit(seen[:few], labels[:few]),
        "character SVM": CharacterSvm(lang, threshold=threshold).fit(seen[:few], labels[:few]),
    }
    folder = bench.model(CORPORA[corpus], bench.languages(SUITES[CORPORA[corpus]]))
    rates: dict[str, list[float]] = {}
    for _ in range(_REPEATS):
        for name, peer in peers.items():
            rates.setdefault(name, []).append(_rate(peer.predict, unseen[:50] if "SVM" in name else unseen))
        for name, warm_up in (("mhan, early", seen[:100]), ("mhan, later", seen)):
            predict = partial(mhan.load(folder).predict, lang=lang)
            predict(warm_up)
            rates.setdefault(name, []).append(_rate(predict, unseen))
    return {name: median(own) for name, own in rates.items()}


def documents_a_second(bench: Bench) -> Table:
    with threadpool_limits(1):
        results = {
            corpus: bench.remember(f"speed/{corpus}", partial(_measure, bench, corpus)) for corpus in CORPORA
        }
    rows = [
        (
            corpus,
            [
                *own.values(),
                *(100 * own[f"mhan, {when}"] / own["fastText, bigrams"] for when in ("early", "later")),
            ],
        )
        for corpus, own in results.items()
    ]
    header = ["corpus", *results["bbc/en"], "early, % of bigrams", "later, % of bigrams"]
    return Table("speed", header, rows, "documents a second", digits=0, plotted=slice(6))


if __name__ == "__main__":
    main(__doc__, {"documents_a_second": documents_a_second})
