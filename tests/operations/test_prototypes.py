"""A new label reaches languages that have no document of it."""

import numpy as np
import pytest
from helpers import all_scores, quick
from made_up import CLUES, SUBJECTS, articles
from scipy.stats import norm

import mhan
from mhan.decision.statistics import EmbeddingStatistics
from mhan.embeddings import sources
from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.subwords import SubwordEmbedding, learn_subwords
from mhan.scorers.prototypes import PrototypeScorer

HEALTH = [4]


def on_topic(count, seed, lang):
    """Health articles with more of their own words, as real ones have."""
    pairs = zip(
        articles(count, seed, lang, HEALTH),
        np.random.default_rng(seed).choice(CLUES[0, 4], (count, 12)),
        strict=True,
    )
    return [row | {"text": " ".join([row["text"], *more])} for row, more in pairs]


def share_of_health(model, rows):
    return np.mean([prediction.labels == ["health"] for prediction in model.predict(rows)])


@pytest.fixture(scope="module")
def base():
    """Its two languages have the same words, and so the same vectors."""
    learnt = learn_subwords(
        [row["text"] for row in articles(2000, 9, subjects=range(5))], size=1500, width=128, seed=0
    )
    table = SubwordEmbedding(learnt.pieces, Table.quantise(unit_rows(learnt.table[:])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "load_multilingual", lambda: table)
        rows = articles(300, 0) + articles(300, 1, "de")
        return quick(
            rows, embeddings={"source": "multilingual", "width": None, "size": None}, label_set="desk"
        )


@pytest.mark.parametrize("by", ["examples", "description"])
def test_a_new_label_reaches_the_other_language(base, tmp_path, by):
    names = "".join(f"{subject},\n" for subject in SUBJECTS[:4])
    (path := tmp_path / "desks.csv").write_text(f"id,description\n{names}health,{' '.join(CLUES[0, 4])}\n")
    source = on_topic(10, 2, "en") if by == "examples" else {"vocabulary": path}
    base.extend(source, update="heads").save(tmp_path / "model")
    model = mhan.load(tmp_path / "model")
    for lang in ("en", "de"):
        assert share_of_health(model, on_topic(100, 3, lang)) > 0.6
        assert share_of_health(model, articles(300, 4, lang)) < 0.04
    row = next(
        candidate for candidate in on_topic(10, 3, "de") if model.predict([candidate])[0].labels == ["health"]
    )
    start, end, _ = max(model.explain(row).evidence["health"], key=lambda span: span[2])
    assert row["text"][start:end] in CLUES[0, 4]


def test_a_label_that_is_given_wrongly_can_be_corrected(base):
    model = base.extend(on_topic(10, 2, "en"), update="heads")
    rows = [row | {"labels": ["arts"]} for row in on_topic(20, 3, "de")]
    wrong = [row for row in rows if model.predict([row])[0].labels == ["health"]][:3]
    corrected = model.extend(wrong, update="heads")
    assert len(wrong) == 3 and share_of_health(corrected, wrong) == 0
    english = on_topic(50, 3, "en")
    assert all_scores(corrected, english) == all_scores(model, english)


def test_a_prototype_applies_to_the_share_of_ordinary_documents_that_its_threshold_says():
    generator = np.random.default_rng(0)
    means = unit_rows(
        3 + generator.normal(size=(40_000, 64)) * np.geomspace(2, 1, 64) ** (np.arange(64) < 16)
    )
    scorer = PrototypeScorer.of(
        np.array([0]), generator.normal(size=(1, 64)), 1, EmbeddingStatistics.of(means), borrowed=False
    )
    assert (scorer.head(means) > 0).mean() == pytest.approx(norm.sf(2.75), abs=0.002)
