"""What each part of the default preset is worth, on dev.

Without --full, the network learns four small corpora of `news`, and the linear model 2,000 documents of each.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any

import numpy as np

import mhan
from experiments.harness import Bench, Result, Table, main, network_alone
from experiments.suites import SUITES, language_of, read_split
from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.decision.scores import sigmoid
from mhan.decision.thresholds import best_threshold
from mhan.scorers.base import Labelled
from mhan.scorers.linear.design import Selection
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.fitting import Recipe, fit_linear
from mhan.scorers.linear.typesetting import stripped
from mhan.text.word_cache import WordCache

SMALL = ["gnad10k/de", "spanish_business/es", "farsnews/fa", "sogou/zh"]
NETWORKS: dict[str, dict[str, Any]] = {
    "default": {},
    "no residuals": {"model.residuals": False},
    "nothing shared": {"model.share": "none"},
    "mean pooling": {"model.pooling": "mean"},
    "entmax": {"model.attention": "entmax"},
    "sparsemax": {"model.attention": "sparsemax"},
}
_LEXICAL_DOCUMENTS = 2000
_DEFAULT = Recipe(try_style=True, try_pairs=True)
LEXICAL_TERMS = {
    "default": _DEFAULT,
    "no style": replace(_DEFAULT, try_style=False),
    "no word pairs": replace(_DEFAULT, try_pairs=False),
    "style without copies": replace(_DEFAULT, copies=False),
    "title counts once": replace(_DEFAULT, spec=FeatureSpec(title_count=1)),
    "no label names": replace(_DEFAULT, name_weight=0),
    "IDF alone as the scale": replace(_DEFAULT, selection=Selection(by_labels=False)),
    "no word features": replace(_DEFAULT, selection=Selection(word_gain=1e-3)),
}


def _measure(bench: Bench, corpora: list[str], model: mhan.Model) -> Result:
    dev = [row for corpus in corpora for row in read_split(bench.data, corpus, "dev")]
    explanations = model.explain(dev[:: len(dev) // 60])
    assert isinstance(explanations, list)
    weights = [
        word.weight * sentence.weight
        for each in explanations
        for sentence in each.sentences
        for word in sentence.words
    ]
    return {
        "alone": network_alone(model, dev),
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
    header = ["variant", "whole model", "without the linear model", "words with no attention, %"]
    return Table("ablation-network", header, rows, plotted=slice(2))


def _lexical_score(bench: Bench, corpus: str, recipe: Recipe) -> Result:
    """On dev as it is, and in lower case without punctuation. An eighth of the training split stands in
    for dev where the term chooses its settings, since scores on what it chose by would flatter it."""
    rows = read_split(bench.data, corpus, "train")[: None if bench.full else _LEXICAL_DOCUMENTS]
    held, lang = len(rows) // 8, language_of(corpus)
    label_set = LabelSet(sorted({label for row in rows[held:] for label in row["labels"]}), [], False, lang)
    tuning, train, dev = (
        Labelled(
            [Document(row["text"], row["title"]) for row in split],
            Targets.of([row["labels"] for row in split], label_set.columns),
        )
        for split in (rows[:held], rows[held:], read_split(bench.data, corpus, "dev"))
    )
    term, truth = fit_linear(train, label_set.named_documents(), recipe, tuning), dev.targets.dense()[0]

    def score(documents: Sequence[Document]) -> float:
        margins = term.margins(WordCache(lang).segment(documents))
        if train.targets.values.sum(axis=1).max() > 1:
            return 100 * best_threshold(sigmoid(2 * margins), truth, truth.sum())[1]
        return 100 * float(truth[np.arange(len(truth)), margins.argmax(axis=1)].mean())

    bare = [Document(stripped(each.text), stripped(each.title)) for each in dev.documents]
    return {"dev": score(dev.documents), "stripped": score(bare)}


def lexical(bench: Bench) -> Table:
    """The linear model by itself, as each suite's mean."""
    rows = []
    for name, recipe in LEXICAL_TERMS.items():
        results = {
            corpus: bench.remember(
                f"ablation/lexical/{name}/{corpus}",
                partial(_lexical_score, bench, corpus, recipe),
            )
            for corpora in SUITES.values()
            for corpus in corpora
        }
        means = [mean(results[corpus]["dev"] for corpus in corpora) for corpora in SUITES.values()]
        rows.append((name, [*means, mean(results[corpus]["stripped"] for corpus in SUITES["news"])]))
    return Table("ablation-lexical", ["variant", *SUITES, "news, stripped"], rows)


if __name__ == "__main__":
    main(__doc__, {"network": network, "lexical": lexical})
