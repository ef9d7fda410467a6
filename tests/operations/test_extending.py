import numpy as np
import pytest
from helpers import all_scores, languages, quick, sample, write_jsonl

import mhan
from mhan import MhanError
from mhan.data.document import Document
from mhan.decision.scores import softmax
from mhan.model import Route
from mhan.operations.pseudo_labels import fit_mixture, guess_labels
from mhan.storage.layout import network_arrays

OLD = sample("en", "test") + sample("es", "test")
GERMAN_AS_ENGLISH = [
    {**row, "labels": [{"Sport": "sport", "Wirtschaft": "business"}[row["labels"][0]]]}
    for row in sample("de")
    if row["labels"] != ["Kultur"]
]


def score(model, rows):
    return model.evaluate(rows)["results"][0]["micro_f1"]


@pytest.fixture(scope="module", params=["both", "none"])
def base(request):
    return quick(languages("en", "es"), model__share=request.param)


@pytest.fixture(scope="module")
def three_labels():
    return quick([row for row in sample("en") if row["labels"] != ["technology"]])


def test_a_new_language_with_new_labels_changes_no_old_prediction(base):
    before = all_scores(base, OLD), all_scores(base, OLD, label_set="en")
    extended = base.extend(languages("de"))
    for model in (base, extended):
        np.testing.assert_allclose(all_scores(model, OLD), before[0], atol=2e-6)
        np.testing.assert_allclose(all_scores(model, OLD, label_set="en"), before[1], atol=2e-6)
    assert (base.languages, extended.languages) == (["en", "es"], ["en", "es", "de"])
    assert score(extended, sample("de", "test")) > 0.75
    assert {result["lang"] for result in extended.metrics["results"]} == {"en", "es", "de"}


def test_a_new_language_under_old_labels_changes_no_old_prediction(base, tmp_path):
    base.extend(GERMAN_AS_ENGLISH, overrides={"label_set": "en"}).save(tmp_path / "new")
    extended = mhan.load(tmp_path / "new")
    np.testing.assert_allclose(all_scores(extended, OLD), all_scores(base, OLD), atol=2e-6)
    assert (extended.label_sets, extended.predict(GERMAN_AS_ENGLISH)[0].setting) == (
        base.label_sets,
        "supervised",
    )
    assert score(extended, GERMAN_AS_ENGLISH) > 0.9


@pytest.mark.parametrize("update", ["heads", "all"])
def test_a_new_label_is_learnt_and_an_absent_one_is_kept(three_labels, update, caplog):
    newer = [row for row in sample("en") if row["labels"] != ["sport"]]
    extended = three_labels.extend(newer, update=update)
    assert extended.label_sets["en"] == ["business", "politics", "sport", "technology"]
    per_label = extended.evaluate(sample("en", "test"))["results"][0]["per_label"]
    assert min(per_label["sport"]["recall"], per_label["technology"]["recall"]) >= 0.75
    assert "no new document has sport" in caplog.text
    assert score(three_labels, sample("en", "test")) < score(extended, sample("en", "test"))

    old, new = (network_arrays(version._stored.network_with_heads) for version in (three_labels, extended))
    assert np.array_equal(old["heads.0.weight"][2], new["heads.0.weight"][2])
    moved = {name.partition(".")[0] for name in old if not np.array_equal(old[name], new[name])}
    assert moved == ({"heads"} if update == "heads" else {"heads", "encoders", "attention", "residuals"})


def test_the_other_languages_of_a_label_set_gain_its_new_label():
    base = quick(
        [row for row in sample("en") if row["labels"] != ["technology"]] + GERMAN_AS_ENGLISH, label_set="all"
    )
    extended = base.extend(sample("en"), update="heads")
    assert "technology" in extended.predict(GERMAN_AS_ENGLISH)[0].scores
    assert score(extended, GERMAN_AS_ENGLISH) > 0.9


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (sample("en"), {}, "--update heads"),
        (
            [row for row in sample("en") if row["labels"] == ["sport"]],
            {"update": "all"},
            "give it to everything",
        ),
        (sample("de"), {"overrides": {"label_set": "en"}}, "lacks Kultur, Sport, Wirtschaft"),
        (
            [row for row in sample("en") if row["labels"] == ["technology"]],
            {"update": "heads"},
            "add examples of the old ones",
        ),
        (sample("de"), {"overrides": {"model.hidden_size": 3}}, "model.hidden_size"),
        (sample("de"), {"overrides": {"embeddings.width": 5}}, r"are 5 wide and those of .en. 24"),
        (sample("de"), {"update": "head"}, 'did you mean "heads"'),
    ],
)
def test_what_an_extension_refuses(three_labels, rows, options, message):
    with pytest.raises(MhanError, match=message):
        three_labels.extend(rows, **options)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.7, 0.1, 0.1, 0.1], [0.4, 0.3, 0.3, 0]])
def test_a_languages_bias_is_found_whatever_its_classes_shares(shares):
    generator = np.random.default_rng(0)
    classes, means, bias = (
        generator.choice(4, 1000, p=shares),
        4 * (np.eye(4) - 0.25),
        np.array([-1.5, 2, 0, -0.5]),
    )
    logits = bias + 0.8 * means[classes] + generator.normal(size=(1000, 4))
    found, beliefs = fit_mixture(logits, means)
    assert found == pytest.approx(bias, abs=0.2)
    assert softmax(beliefs).mean(axis=0) == pytest.approx(shares, abs=0.04)


@pytest.mark.parametrize("label_set", ["en", "es"])
def test_adapting_reads_no_label_and_leaves_other_languages_alone(model, tmp_path, label_set):
    rows = sample("fr", "test") * 3
    files = [
        write_jsonl(tmp_path / f"{number}.jsonl", file_rows)
        for number, file_rows in enumerate([rows, [{**row, "labels": ["x"]} for row in rows]])
    ]
    first, second = (
        model.extend({"languages": {"fr": {"unlabelled": path, "label_set": label_set}}}) for path in files
    )
    assert all_scores(first, rows) == all_scores(second, rows) != all_scores(model, rows, label_set=label_set)
    assert [first.predict(rows[0], label_set=name)[0].setting for name in (None, "de")] == [
        "adapted",
        "zero_shot",
    ]
    np.testing.assert_allclose(all_scores(first, OLD), all_scores(model, OLD), atol=2e-6)


def test_self_training_gains_on_a_language_whose_logits_are_biased_and_noisy():
    generator = np.random.default_rng(0)
    classes, means = generator.choice(3, 300), 2 * (np.eye(3) - 1 / 3)
    vocabularies = generator.choice(list("abcdefghijklmnop"), (3, 40, 7))
    documents = [
        Document(" ".join(map("".join, generator.choice(vocabularies[label], 15)))) for label in classes
    ]
    logits = np.array([2, -1, -1]) + means[classes] + generator.normal(size=(300, 3))
    trust, bias, guesses = guess_labels(documents, logits, 1, means)
    raw, corrected, voted = (
        (scores.argmax(axis=1) == classes).mean() for scores in (logits, logits - bias, guesses)
    )
    assert trust > 0.5 and raw + 0.1 < corrected < voted - 0.05


def test_a_few_newer_documents_leave_the_calibration_nearly_as_it_was(base):
    extended = base.extend(sample("es", "test"), update="heads")
    old, new = (model._stored.classifier(Route("es", "es")).combiner for model in (base, extended))
    assert new.weights == pytest.approx(old.weights, abs=0.05)
    assert new.bias == pytest.approx(old.bias, abs=0.05)


def test_min_count_is_inherited_but_bans_no_label_and_spares_the_known_ones():
    rows = {
        label: [row for row in sample("en") if row["labels"] == [label]]
        for label in ("sport", "politics", "business")
    }
    base = quick(rows["sport"] + rows["politics"] + rows["business"][:2], labels__min_count=3)
    newer = [
        *rows["sport"][:1],
        *rows["politics"],
        *rows["business"],
        {**rows["sport"][1], "labels": ["typo"]},
    ]
    extended = base.extend(newer, update="heads")
    assert [version.label_sets["en"] for version in (base, extended)] == [
        ["politics", "sport"],
        ["politics", "sport", "business"],
    ]
    assert [
        version.evaluate(sample("en", "test"))["results"][0]["documents"] for version in (base, extended)
    ] == [
        12,
        16,
    ]


def test_newer_documents_reach_a_language_that_the_detector_lacks():
    base = quick([{**row, "lang": "gsw"} for row in sample("de")], training__max_epochs=1)
    assert base.extend([{**row, "lang": ""} for row in sample("de", "test")], update="heads").languages == [
        "gsw"
    ]


def test_an_adapted_language_can_take_labels_of_its_own(model, tmp_path):
    adapted = model.extend(
        {"languages": {"fr": {"unlabelled": write_jsonl(tmp_path / "fr.jsonl", sample("fr", "test") * 3)}}},
        overrides={"label_set": "en"},
    )
    rows = [row for row in sample("fr", "test") if row["labels"][0] in ("sport", "politics")]
    assert score(adapted.extend(rows, overrides={"label_set": "fr"}), rows) == 1


def test_text_that_gives_nothing_to_go_on_changes_no_score(model, tmp_path, caplog):
    words = " ".join(row["text"] for row in sample("en")).split()
    rows = [
        {"text": " ".join(np.random.default_rng(seed).choice(words, 3)), "lang": "fr"} for seed in range(200)
    ]
    adapted = model.extend({"languages": {"fr": {"unlabelled": write_jsonl(tmp_path / "fr.jsonl", rows)}}})
    assert "too little to go on" in caplog.text
    np.testing.assert_allclose(all_scores(adapted, rows[:9]), all_scores(model, rows[:9]), atol=2e-6)
