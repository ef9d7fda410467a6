import math
import multiprocessing
import os
import pickle
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, all_scores, languages, quick, sample
from hypothesis import given, settings
from hypothesis import strategies as st

import mhan
from mhan.data.document import Document
from mhan.model import Route
from mhan.runtime import backend, locks
from mhan.runtime.backend import Backend
from mhan.runtime.folded import can_fold

MIXED = [row for lang in ("en", "ar", "es", "zh", "de") for row in sample(lang, "test")[:3]]
VARIANTS = {
    "default": {},
    "mean": {"model__pooling": "mean", "model__share": "none", "model__layer_norm": False},
    "relu": {
        "model__activation": "relu",
        "model__rectified_scores": True,
        "model__share": "encoders",
        "model__residuals": False,
    },
    "yang2016": {"preset": "yang2016"},
    "pappas2017": {"preset": "pappas2017"},
    "entmax": {"model__attention": "entmax", "model__sentence_encoder": "gru"},
    "sparsemax": {"model__attention": "sparsemax", "model__word_encoder": "gru", "model__share": "attention"},
    "max": {"model__pooling": "max", "model__encoder": "identity", "model__flat": True},
}


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return quick(languages("en", "es"), training__max_epochs=1, **VARIANTS[request.param])


def test_a_prediction_is_the_same_alone_and_in_any_batch(variant):
    documents = [*sample("en", "test")[:3], {"text": "Goal", "lang": "en"}, *sample("es", "test")[:3]]
    together = all_scores(variant, documents)
    np.testing.assert_allclose(all_scores(variant, documents[::-1])[::-1], together, atol=1e-5)
    fresh = pickle.loads(pickle.dumps(variant))
    np.testing.assert_allclose(
        [all_scores(fresh, [document])[0] for document in documents], together, atol=1e-5
    )


def test_earlier_calls_change_not_even_a_last_digit(model):
    stored, documents = model._stored, [Document(row["text"]) for row in sample("en", "test")]
    classifiers = {"en": stored.classifiers[Route("en", "en")]}
    fresh, used = (Backend(stored.spec, stored.network) for _ in range(2))
    for document in documents[::-1]:
        used.score("en", [document], classifiers)
    first, second = (
        backend.score("en", documents, classifiers).scores["en"].signals for backend in (fresh, used)
    )
    np.testing.assert_equal(first, second)


def test_save_move_and_load_changes_no_score(variant, tmp_path):
    variant.save(tmp_path / "first")
    loaded = mhan.load((tmp_path / "first").rename(tmp_path / "second"))
    documents = sample("en", "test") + sample("es", "test")
    np.testing.assert_allclose(all_scores(loaded, documents), all_scores(variant, documents), atol=2e-6)


@pytest.mark.parametrize("variant", ["default", "mean", "relu"], indirect=True)
@pytest.mark.parametrize("lang", ["en", "es"])
def test_the_compiled_path_and_torch_give_the_same_logits(variant, lang):
    documents, stored = [Document(row["text"], row["title"]) for row in sample(lang, "test")], variant._stored
    assert can_fold(stored.spec.config.model)
    fast, slow = (
        Backend(stored.spec, stored.network, fold=fold)
        .score(lang, documents, {"en": stored.fallback("en")})
        .scores["en"]
        for fold in (True, False)
    )
    np.testing.assert_allclose(fast.signals["network"], slow.signals["network"], atol=2e-4)


def test_any_label_set_applies_to_any_language_and_says_so(variant):
    default, other = (variant.predict(sample("es", "test")[:1], label_set=name)[0] for name in (None, "en"))
    assert (default.label_set, default.setting, other.label_set, other.setting) == (
        "es",
        "supervised",
        "en",
        "cross_label_set",
    )
    assert set(other.scores) == set(variant.label_sets["en"])


def test_every_network_explains_itself(variant):
    explanation = variant.explain(sample("en", "test")[0])
    assert sum(sentence.weight for sentence in explanation.sentences) == pytest.approx(1, abs=1e-3)
    for sentence in explanation.sentences:
        assert sum(word.weight for word in sentence.words) == pytest.approx(1, abs=1e-3)
    assert any(word.score for word in explanation.evidence[explanation.labels[0]])


def test_the_model_has_learnt_the_sample(model):
    trained = [
        result
        for result in model.metrics["results"]
        if result["split"] == "test" and result["setting"] == "supervised"
    ]
    assert [result["lang"] for result in trained] == ["en", "de", "es", "ar"]
    assert min(result["micro_f1"] for result in trained) > 0.75


def test_languages_are_detected_and_a_declared_one_wins(model):
    texts = [row["text"] for row in MIXED]
    assert [prediction.lang for prediction in model.predict(texts)] == [row["lang"] for row in MIXED]
    declared = model.predict([{"text": texts[0], "lang": "DEU"}, {"text": texts[0]}], lang="es_MX")
    assert [prediction.lang for prediction in declared] == ["de", "es"]


@pytest.mark.parametrize("text", ["", "  \n", "\u200b", "<p></p>"])
def test_an_empty_document_keeps_its_place(model, text):
    before, empty, after = model.predict(["A goal.", text, "A vote."], lang="en")
    assert (empty.labels, empty.scores, empty.error) == ([], {}, "the document is empty")
    assert before.labels and after.labels and "error" not in after.to_dict()


def test_a_language_without_embeddings_is_flagged(model):
    assert 'no embeddings for the language "fi"' in model.predict("Joukkue voitti.", lang="fi")[0].error


def test_scores_hold_the_best_and_every_decided_label(model):
    (prediction,) = model.predict(sample("es", "test")[:1], top_k=1, threshold=0)
    assert (
        prediction.labels
        == list(prediction.scores)
        == sorted(prediction.scores, key=prediction.scores.get)[::-1]
    )
    assert len(prediction.labels) == 4
    (abstaining,) = model.predict("The", lang="en", top_k=2, threshold=1)
    assert (abstaining.labels, len(abstaining.scores), abstaining.error) == ([], 2, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_set": "enn"}, 'did you mean "en"'),
        ({"top_k": 0}, "1 or more"),
        ({"top_k": None}, "1 or more"),
        ({"threshold": 2}, "between 0 and 1"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(mhan.MhanError, match=message):
        model.predict("A goal.", **options)


def test_equivalent_unicode_forms_score_the_same(model):
    text = sample("es", "test")[0]["text"]
    composed, decomposed = all_scores(model, [text, unicodedata.normalize("NFD", text)], lang="es")
    np.testing.assert_allclose(composed, decomposed, atol=1e-5)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text(st.one_of(st.characters(), st.sampled_from("\ud83d\0 \n。a中.İﷺ")), max_size=300),
    st.sampled_from(["en", "zh"]),
)
def test_any_string_gives_finite_scores_and_spans_within_it(model, text, lang):
    explanation = model.explain(text, lang=lang)
    assert len(explanation.text) == len(text)
    assert bool(explanation.error) != bool(explanation.scores)
    assert all(map(math.isfinite, explanation.scores.values()))
    for words in explanation.evidence.values():
        assert all(0 <= word.start < word.end <= len(text) and math.isfinite(word.score) for word in words)


def test_a_very_long_document_is_read_to_its_end(model):
    filler = "It was so. " * 34_000
    plain, ending = all_scores(model, [filler, filler + "The striker scored a goal in the final."], lang="en")
    assert plain != ending


@pytest.mark.parametrize(
    ("limit", "size", "most"), [("CACHE_WORDS", "size", 60), ("CACHE_BYTES", "nbytes", 100_000)]
)
def test_a_full_cache_is_emptied_without_changing_a_score(
    model, model_folder, monkeypatch, limit, size, most
):
    monkeypatch.setattr(backend, limit, most)
    small = mhan.load(model_folder)
    for row in MIXED:
        np.testing.assert_allclose(all_scores(small, [row]), all_scores(model, [row]), atol=1e-5)
        assert sum(getattr(cache, size) for cache in small._predictor.backend._caches.values()) <= most


def test_untrained_languages_share_their_caches():
    model = mhan.load(ROOT / "tests/storage/format-2/style")
    stored = model._stored
    universal = replace(stored.spec, embeddings=[replace(stored.spec.embeddings[0], source="multilingual")])
    model = mhan.Model(replace(stored, spec=universal))
    codes = [f"q{first}{second}" for first in "abcd" for second in "abcdefghij"]
    predictions = model.predict([{"text": "A goal.", "lang": code} for code in codes], label_set="en")
    assert {prediction.setting for prediction in predictions} == {"zero_shot"}
    assert len(model._predictor.backend._caches) == len(model._predictor.backend._readers) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_process_that_forks_while_a_thread_predicts_can_predict(model):
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(lambda: [model.predict(MIXED * 20) for _ in range(5)])
        child = multiprocessing.get_context("fork").Process(target=model.predict, args=(MIXED,), daemon=True)
        while not (locks._LOCKS[0].locked() or busy.done()):
            time.sleep(0.001)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_threads_share_a_model(model, model_folder):
    shared = mhan.load(model_folder)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda row: all_scores(shared, [row])[0], MIXED * 8))
    for ours, expected in zip(results, all_scores(model, MIXED * 8), strict=True):
        assert ours == pytest.approx(expected, abs=1e-5)


def test_frames_and_paths_are_documents_too(model, tmp_path):
    rows = sample("de", "test")
    frame = pd.DataFrame(rows).drop(columns="labels")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for source in (frame, tmp_path / "rows.csv"):
        assert [(prediction.id, prediction.labels) for prediction in model.predict(source)] == [
            (prediction.id, prediction.labels) for prediction in model.predict(rows)
        ]
