"""What each part of the default preset is worth, on dev. Without --full, on four small corpora of `news`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np

import mhan
from experiments.harness import Bench, Result, Table, main, mean_row, scores_of
from experiments.suites import SUITES, language_of, read_split
from mhan.corpus.document import Document
from mhan.evaluation.fitting import best_threshold
from mhan.evaluation.outcomes import indicator
from mhan.inference.calibration import sigmoid
from mhan.inference.lexical import LexicalScorer
from mhan.text.vocabulary import Vocabulary
from mhan.training.lexical_fitting import fit_lexical

SMALL = ["gnad10k/de", "spanish_business/es", "farsnews/fa", "sogou/zh"]
NETWORKS: dict[str, dict[str, Any]] = {
    "default": {},
    "no residuals": {"model.residuals": False},
    "nothing shared": {"model.share": "none"},
    "mean pooling": {"model.pooling": "mean"},
    "entmax": {"model.attention": "entmax"},
    "sparsemax": {"model.attention": "sparsemax"},
}
# These are constants, not settings.
LEXICAL_TERMS: dict[str, dict[str, Any]] = {
    "default": {},
    "title counts once": {"mhan.inference.lexical.TITLE_COUNT": 1},
    "no label names": {"mhan.training.lexical_fitting.NAME_WEIGHT": 0},
    "IDF alone as the scale": {"mhan.training.lexical_features._best_log_odds": lambda *arguments: 0.5},
    "no word features": {"mhan.training.lexical_features._WORD_GAIN": 1e-3},
}


def _measure(bench: Bench, corpora: list[str], model: mhan.Model) -> Result:
    dev = [row for corpus in corpora for row in read_split(bench.data, corpus, "dev")]
    alone = mhan.Model(replace(model._stored, lexical={}))
    explanations = model.explain(dev[:: len(dev) // 60])
    assert isinstance(explanations, list)
    weights = [
        word.weight * sentence.weight
        for each in explanations
        for sentence in each.sentences
        for word in sentence.words
    ]
    return {
        "alone": scores_of(alone.evaluate(dev)["results"])["test"],
        "ignored": 100 * weights.count(0) / len(weights),
    }


def network(bench: Bench) -> Table:
    corpora = SUITES["news"] if bench.full else SMALL
    rows = []
    for name, overrides in NETWORKS.items():
        result = bench.train(
            f"ablation/network/{name}", bench.languages(corpora), overrides, partial(_measure, bench, corpora)
        )
        rows.append((name, [mean(result["dev"].values()), mean(result["alone"].values()), result["ignored"]]))
    header = ["variant", "whole model", "without the lexical term", "words with no attention, %"]
    return Table("ablation-network", header, rows, plotted=slice(2))


def _lexical_score(bench: Bench, corpus: str, patches: dict[str, Any]) -> Result:
    rows = [read_split(bench.data, corpus, split) for split in ("train", "dev")]
    labels, lang = sorted({label for row in rows[0] for label in row["labels"]}), language_of(corpus)
    train, dev = ([Document(row["text"], row["title"]) for row in own] for own in rows)
    truth, dev_truth = (indicator([row["labels"] for row in own], labels) for own in rows)
    with ExitStack() as stack:
        for target, value in patches.items():
            stack.enter_context(patch(target, value))
        margins = LexicalScorer(fit_lexical(lang, train, truth, labels, None, 0))(
            dev, Vocabulary(lang).segment(dev)
        )
    if truth.sum(axis=1).max() > 1:
        return {"dev": 100 * best_threshold(sigmoid(2 * margins), dev_truth)[1]}
    return {"dev": 100 * float(dev_truth[np.arange(len(dev)), margins.argmax(axis=1)].mean())}


def lexical(bench: Bench) -> Table:
    """The lexical term by itself, on a corpus of each suite and more."""
    corpora = [
        "gnad10k/de",
        "spanish_business/es",
        "masakhanews/so",
        "masakhanews/ig",
        "masakhanews/om",
        "varzesh3_tags/fa",
    ]
    corpora = [corpus for suite in SUITES.values() for corpus in suite] if bench.full else corpora
    rows = []
    for name, patches in LEXICAL_TERMS.items():
        scores = {
            corpus: bench.remember(
                f"ablation/lexical/{name}/{corpus}", partial(_lexical_score, bench, corpus, patches)
            )["dev"]
            for corpus in corpora
        }
        rows.append(mean_row(name, [scores], corpora))
    return Table("ablation-lexical", ["variant", *corpora, "mean"], rows)


if __name__ == "__main__":
    main(__doc__, {"network": network, "lexical": lexical})
