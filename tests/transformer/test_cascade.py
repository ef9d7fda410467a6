"""In a trained language the fast scorers answer the easy documents, and the transformer reads the rest."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import ROOT, all_scores, quick, sample, write_jsonl
from made_up import articles
from scipy.special import expit

import mhan
from mhan.config.loading import load_config
from mhan.corpus.configuring import configure
from mhan.decision.scores import SKIPPED
from mhan.model import Route
from mhan.operations import cascade, combiners
from mhan.runtime import passages as backend
from mhan.scorers.transformer.reader import PassageReader
from mhan.server.answers import warm_up

KINDS, ENGLISH = ["one label", "several labels", "tree"], Route("en", "en")
FILLER = [row["text"] for row in sample("en")]


def stories(count, seed, kind="one label"):
    """Each has several passages, with words that the tiny transformer knows."""
    return [
        row | {"text": " ".join([FILLER[(seed + 7 * number) % 60], row["text"] + ".", FILLER[number % 59]])}
        for number, row in enumerate(articles(2 * count, seed, tags=kind != "one label"))
        if row["labels"]
    ][:count]


@pytest.fixture(scope="module")
def trained(tiny, own_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascade")

    @cache
    def model(kind, **keys):
        files = {
            split: write_jsonl(folder / f"{split}.jsonl", stories(60, seed, kind))
            for seed, split in enumerate(["train", "dev"])
        }
        with pytest.MonkeyPatch.context() as patch:
            # A random transformer is not worth asking, so the cut is put where it reads half of dev.
            patch.setattr(cascade, "choose_cut", lambda margins, *_: float(np.median(margins)))
            return quick(
                {"languages": {"en": files}},
                model__transformer={"name": tiny, "quantise": False, **keys},
                model__solver="tree" if kind == "tree" else "flat",
            )

    return model


@pytest.fixture
def encoded(monkeypatch):
    """The passages that the transformer is run on."""
    passages, encode = [], PassageReader._encode
    monkeypatch.setattr(PassageReader, "_encode", lambda self, new: passages.extend(new) or encode(self, new))
    return passages


def skipped(model, rows):
    (read,), _ = model._predictor.read(list(model._read(rows, None)))
    return read.scores.signals[SKIPPED][:, 0] > 0


def changed(model, change):
    stored = model._stored
    return mhan.Model(
        replace(stored, classifiers=stored.classifiers | {ENGLISH: change(stored.classifier(ENGLISH))})
    )


@pytest.mark.parametrize("kind", KINDS)
def test_only_unsure_documents_are_read_and_the_others_get_the_fast_scorers_answer(trained, encoded, kind):
    model, rows = trained(kind), stories(16, 5, kind)
    fast = changed(model, lambda classifier: classifier.without_costly(classifier.combiner.fast))
    is_easy = skipped(model, rows)
    assert 0 < is_easy.sum() < len(rows)
    together, by_fast = all_scores(model, rows), all_scores(fast, rows)
    for row, easy, in_batch, without_transformer in zip(rows, is_easy, together, by_fast, strict=True):
        encoded.clear()
        (alone,) = all_scores(model, [row])
        assert len(encoded) == (0 if easy else model._stored.classifier(ENGLISH).cascade.passages)
        np.testing.assert_allclose(alone, in_batch, atol=1e-4)
        assert np.allclose(alone, without_transformer, atol=1e-5) == easy


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_is_that_of_the_scorers_that_answered(trained, kind):
    model, rows = trained(kind), stories(16, 5, kind)
    fast = changed(model, lambda classifier: classifier.without_costly(classifier.combiner.fast))
    is_easy = skipped(model, rows)
    for place in (is_easy.argmin(), is_easy.argmax()):
        found, expected = (
            [word.score for word in sorted(each.explain(rows[place], labels=["arts"]).evidence["arts"])]
            for each in (model, fast)
        )
        assert np.allclose(found, expected, atol=1e-4) == is_easy[place]


def test_it_only_adds_to_the_model_that_reads_everything(trained):
    whole, rows = trained("one label", cascade=False), stories(8, 5)
    assert whole._stored.classifier(ENGLISH).cascade is None
    stripped = changed(trained("one label"), lambda classifier: classifier.without_cascade())
    assert all_scores(stripped, rows) == all_scores(whole, rows)


def test_only_a_cascade_needs_the_fast_network_to_choose_passages(trained, monkeypatch):
    whole, in_turn = (mhan.Model(trained("one label", **keys)._stored) for keys in ({"cascade": False}, {}))
    built, build = [], backend.from_weights
    monkeypatch.setattr(backend, "from_weights", lambda *given: built.append(given) or build(*given))
    whole.predict(stories(20, 5))
    assert not built
    in_turn.predict(stories(20, 5))
    assert len(built) == 1


def test_an_untrained_language_and_one_with_a_tiny_dev_set_have_none(trained, accurate):
    assert trained("one label")._stored.fallback("en").cascade is None
    assert not any(classifier.cascade for classifier in accurate._stored.classifiers.values())


def test_the_passages_that_are_read_have_the_most_attention(trained, encoded):
    model = changed(
        trained("one label"), lambda each: replace(each, cascade=each.cascade._replace(cut=np.inf))
    )
    count, choices = model._stored.classifier(ENGLISH).cascade.passages, set()
    for row in stories(6, 5):
        encoded.clear()
        explanation, passages = model.explain(row), model._explainer._tracer.cut(row["text"])
        words = [(word, sentence.weight) for sentence in explanation.sentences for word in sentence.words]
        shares = np.zeros(len(passages))
        for word, weight in words:
            shares[sum(passage.spans.max() <= word.start for passage in passages)] += weight * word.weight
        choices.add(best := tuple(sorted(np.argsort(-shares)[:count])))
        assert [ids.tolist() for ids in encoded] == [passages[number].ids.tolist() for number in best]
    assert choices != {tuple(range(count))}


def test_label_sets_share_the_passages_that_were_read(trained, encoded):
    model, (row,) = trained("one label"), stories(1, 5)
    classifier = model._stored.classifier(ENGLISH)
    classifier = replace(classifier, cascade=classifier.cascade._replace(cut=np.inf))
    encoded.clear()
    with model._predictor.backend.batch(
        "en", list(model._read([row], None)), model._stored.spec.reading(ENGLISH)
    ) as batch:
        classifier.score(batch), classifier.score(batch)
    assert len(encoded) == classifier.cascade.passages


def test_calibration_refits_both_combiners_and_keeps_who_is_read(trained):
    model, rows = trained("one label"), stories(24, 5)
    calibrated = model.calibrate(articles(100, 6), precision=0.6)
    np.testing.assert_array_equal(skipped(calibrated, rows), skipped(model, rows))
    assert not np.isclose(all_scores(calibrated, rows), all_scores(model, rows), atol=1e-6).all(axis=1).any()


def test_the_gate_goes_by_the_thresholds_that_a_split_by_date_leaves(tiny, monkeypatch):
    monkeypatch.setattr(combiners, "fit_thresholds", lambda *_: np.float32([0.2, 0.4, 0.4, 0.6]))
    rows = [row | {"date": f"{1900 + at}-01-01"} for at, row in enumerate(stories(60, 0, "several labels"))]
    model = quick(
        rows, model__transformer={"name": tiny, "quantise": False}, split={"by": "date", "dev": 0.4}
    )
    classifier = model._stored.classifier(ENGLISH)
    at_zero = expit(classifier.combiner.fast.bias - classifier.cascade.gate.bias)
    np.testing.assert_allclose(at_zero, classifier.thresholds, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_merging_and_retiring_tags_moves_no_other_tags_score(trained, kind):
    model, rows = trained(kind), stories(24, 5, kind)
    edited = model.extend({"labels": {"rename": {"arts": "money"}, "exclude": "state"}}, update="heads")
    before, after = ([each.scores["sport"] for each in one.predict(rows)] for one in (model, edited))
    assert after == before


def test_a_correction_of_an_easy_document_sticks(trained):
    model, rows = trained("one label"), stories(16, 5)
    row = rows[skipped(model, rows).argmax()]
    other = min(scores := model.predict([row])[0].scores, key=scores.get)
    assert model.extend([row | {"labels": [other]}], update="heads").predict([row])[0].labels == [other]


def test_an_extension_that_only_names_the_transformer_keeps_the_bases_choice(trained, tiny):
    stored = trained("one label")._stored
    config = load_config({"model": {"transformer": {"name": tiny, "cascade": False}}})
    base = replace(stored, spec=replace(stored.spec, config=config))
    assert not configure({"model": {"transformer": tiny}}, base=base).model.transformer.cascade


def test_a_server_loads_the_transformer_before_any_document_needs_it(trained, encoded):
    model = changed(trained("one label"), lambda each: replace(each, cascade=each.cascade._replace(cut=0)))
    encoded.clear()
    warm_up(model._predictor)
    assert encoded


def test_a_model_of_format_3_reads_everything_and_so_do_its_extensions():
    model = mhan.load(ROOT / "tests/storage/format-3/accurate")
    transformer = model._stored.spec.config.model.transformer
    repeated = {"model": {"transformer": transformer.model_dump(exclude={"cascade"})}}
    assert not transformer.cascade and not configure(repeated, base=model._stored).model.transformer.cascade
    assert not any(classifier.cascade for classifier in model._stored.classifiers.values())


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_the_cut_loses_as_much_on_new_documents_as_is_tolerated(spread):
    generator, tolerated = np.random.default_rng(0), 0.002

    def documents(count):
        return generator.exponential(3, count), generator.normal(0, spread, count)

    cuts, (margins, moves) = (
        [cascade.choose_cut(*documents(100), tolerated) for _ in range(20)],
        documents(100_000),
    )
    # The informed classifier's probabilities are true, and its choice replaces the fast one.
    is_wrong = generator.random(len(margins)) < expit(moves - margins)
    losses = np.where(moves > margins, np.where(is_wrong, 1, -1), 0)
    assert np.mean([(losses * (margins >= cut)).mean() for cut in cuts]) == pytest.approx(tolerated, rel=0.5)
    assert cascade.choose_cut(margins[:100], np.zeros(100), tolerated) == 0
