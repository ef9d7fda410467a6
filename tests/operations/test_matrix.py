"""Every kind of model goes through every operation, and through random sequences of them.

English and German are trained, unless the model is from names alone. French is adapted, Italian is in the
config and untrained, and Dutch is unknown. `Subject` notes what each has been given, apart from the model.
"""

import os
import random
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count, product

import numpy as np
import pytest
from helpers import quick, write_jsonl
from made_up import CLUES, SUBJECTS, articles, shared_table

import mhan
from mhan.embeddings import sources
from mhan.operations import cascade

LANGUAGES = ["en", "de", "fr", "it", "nl"]
SEEDS = count(100)
EVERYTHING = set(product(LANGUAGES, ["desk", "tags"]))


@dataclass(frozen=True)
class Subject:
    """A model under test. `given` has what each pair of a language and a label set has been given."""

    model: mhan.Model
    given: dict
    several: bool = False
    shares_words: bool = False
    added: tuple = ()
    folder: object = None
    may_change: set = field(default_factory=set)

    @property
    def labels(self):
        return self.model.label_sets["desk"]

    def rows(self, number, lang, subjects=range(4)):
        """Their labels have the first names, whatever has become of those."""
        rows = articles(10 + 3 * number, next(SEEDS), lang, subjects, tags=self.several and len(subjects) > 1)
        return [row for row in rows if row["labels"]][:number]

    def untrained(self):
        trained = {lang for (lang, _), given in self.given.items() if given == "documents"}
        return next((lang for lang in ["it", "nl", "fr"] if lang not in trained), None)

    def extended(self, source, may_change=(), given=(), **options):
        model = self.model.extend(source, **options)
        return replace(self, model=model, may_change=set(may_change), given=self.given | dict(given))

    def desk_of(self, *languages):
        return {(lang, "desk") for lang in languages or LANGUAGES}


def dated(rows):
    return [row | {"date": f"{1900 + number}-01-01"} for number, row in enumerate(rows)]


def add_language(subject):
    if lang := subject.untrained():
        options = {"overrides": {"label_set": "desk"}, "given": {(lang, "desk"): "documents"}}
        return subject.extended(subject.rows(30, lang), {(lang, "desk"), (lang, "tags")}, **options)


def add_language_with_its_own_labels(subject):
    if "sv" not in subject.model.languages:
        return subject.extended(
            [row | {"labels": [row["labels"][0].upper()]} for row in subject.rows(30, "sv")]
        )


def add_label_set(subject):
    if "tags" not in subject.model.label_sets and subject.given.get(("en", "desk")) == "documents":
        rows = [
            row | {"labels": [f"on {label}" for label in row["labels"]]} for row in subject.rows(30, "en")
        ]
        return subject.extended(rows, given={("en", "tags"): "documents"}, overrides={"label_set": "tags"})


def correct(subject, lang="en"):
    rows = [row | {"labels": subject.labels[:1]} for row in subject.rows(2, lang)]
    changed = subject.desk_of() if subject.shares_words else subject.desk_of(lang)
    return subject.extended(rows, changed, update="heads", overrides={"label_set": "desk"})


def correct_an_untrained_language(subject):
    return (lang := subject.untrained()) and correct(subject, lang)


def correct_with_replay(subject):
    changed = subject.desk_of() if subject.shares_words else subject.desk_of("en")
    replay = subject.rows(30, "en") + subject.rows(30, "de")
    rows = [row | {"labels": subject.labels[:1]} for row in subject.rows(3, "en")]
    return subject.extended(rows, changed, update="heads", replay=replay, overrides={"label_set": "desk"})


def adapt(subject):
    if lang := subject.untrained():
        path = write_jsonl(subject.folder / f"{next(SEEDS)}.jsonl", subject.rows(60, lang))
        changed = {(lang, "desk"), (lang, "tags")}
        given = {pair: "text" for pair in changed if pair not in subject.given}
        return subject.extended({"languages": {lang: {"unlabelled": path}}}, changed, given)


def add_label_from_examples(subject):
    if not subject.added:
        rows, options = subject.rows(10, "en", [4]), {"update": "heads", "overrides": {"label_set": "desk"}}
        return replace(subject.extended(rows, subject.desk_of(), **options), added=("health",))


def update(subject):
    """A new label beside the old ones makes the heads learn. Under a tree, so few documents are not split."""
    rows = subject.rows(18, "en")
    rows[0]["labels"] = [f"new{next(SEEDS)}"]
    options = {"update": "heads", "overrides": {"label_set": "desk"}, "replay": subject.rows(20, "de")}
    return subject.extended(rows, subject.desk_of(), {("en", "desk"): "documents"}, **options)


def update_all_by_date(subject):
    """Only the newest documents, which are dev, have the second of two new labels."""
    rows, names = dated(subject.rows(40, "en")), [f"new{next(SEEDS)}" for _ in range(2)]
    rows[0]["labels"], rows[-1]["labels"] = names[:1], names[1:]
    overrides = {"label_set": "desk", "split": {"by": "date", "dev": 0.1}}
    options = {"update": "all", "overrides": overrides, "replay": subject.rows(20, "de")}
    updated = subject.extended(rows, EVERYTHING, {("en", "desk"): "documents"}, **options)
    assert set(names) <= set(updated.labels)
    return updated


def edit_labels(subject):
    """Renames the first label, merges the second into it, and retires the last."""
    if len(subject.labels) >= 4:
        (first, second, *_, last), name = subject.labels, f"renamed{next(SEEDS)}"
        edits = {"labels": {"rename": {first: name, second: name}, "exclude": last}}
        edited = subject.extended(edits, subject.desk_of(), update="heads")
        assert edited.labels == [name, *subject.labels[2:-1]]
        return edited


def new_vocabulary(subject):
    name = f"word{next(SEEDS)}"
    lines = [f"{label},{label if number else name}" for number, label in enumerate(subject.labels)]
    (path := subject.folder / f"{name}.csv").write_text("\n".join(["id,name_en", *lines]))
    renamed = subject.extended({"vocabulary": path, "label_set": "desk"}, subject.desk_of(), update="heads")
    assert renamed.model.predict(subject.rows(1, "en"), top_k=99)[0].names[subject.labels[0]] == name
    return renamed


def calibrate(subject):
    model = subject.model.calibrate(subject.rows(60, "en"), precision=0.5, label_set="desk")
    assert len(model.predict(subject.rows(2, "en"), auto=True)) == 2
    return replace(subject, model=model, may_change=subject.desk_of("en"))


def review(subject):
    new = [{"text": row["text"], "lang": "en"} for row in subject.rows(6, "en")]
    for rows in (new, subject.rows(12, "en")):
        assert len(subject.model.review(rows, budget=2, label_set="desk")) == 2
    return replace(subject, may_change=set())


def distil(subject):
    texts = [{"text": row["text"], "lang": lang} for lang in ("en", "nl") for row in subject.rows(20, lang)]
    student = subject.model.distil(texts, overrides=STUDENT)
    assert set(student.label_sets["desk"]) >= set(subject.labels)
    assert {prediction.setting for prediction in student.predict(texts)} == {"supervised"}
    return replace(subject, may_change=set())


OPERATIONS = [
    add_language, add_language_with_its_own_labels, add_label_set, correct, correct_an_untrained_language,
    correct_with_replay, adapt, add_label_from_examples, update, update_all_by_date, edit_labels,
    new_vocabulary, calibrate, review, distil,
]  # fmt: skip
KINDS = [
    "flat",
    "several labels",
    "tree",
    "accurate",
    "from names",
    "fast from names",
    "added label",
    "several sets",
    "unused concepts",
]
# The accurate model has a cascade too. These go through each single operation only under MHAN_TEST_CASCADES.
CASCADES = ["cascade of several labels", "cascade by date of a tree"]
STUDENT = {
    "training.max_epochs": 1,
    "training.min_epoch_steps": 4,
    "training.code_switching": False,
    "model.hidden_size": 16,
}


@pytest.fixture(scope="module")
def subjects(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")

    @cache
    def subject(kind):
        if kind == "added label":
            return add_label_from_examples(subject("flat"))
        if kind == "several sets":
            return add_label_set(subject("flat"))
        is_tree, has_cascade = kind.endswith("tree"), kind in ("accurate", *CASCADES)
        empty = Subject(None, {}, is_tree or kind.endswith("several labels"), is_tree, folder=folder)
        files = {
            lang: write_jsonl(folder / f"{kind}-{lang}.jsonl", dated(empty.rows(60, lang)))
            for lang in LANGUAGES
        }
        config = {"languages": {"fr": {"unlabelled": files["fr"]}, "it": {}}, "label_set": "desk"}
        given = {("fr", "desk"): "text"}
        if kind.endswith("from names"):
            lines = [f"{label},{' '.join(CLUES[0, number, :3])}" for number, label in enumerate(SUBJECTS[:4])]
            (folder / "desks.csv").write_text("\n".join(["id,description", *lines]))
            config["vocabulary"] = folder / "desks.csv"
        else:
            config["languages"] |= {lang: {"train": files[lang]} for lang in ("en", "de")}
            given |= {("en", "desk"): "documents", ("de", "desk"): "documents"}
        # A concept that no document has gets a prototype beside a flat set, and goes by its name beside a
        # tree.
        if kind in ("unused concepts", "tree", "cascade by date of a tree"):
            lines = [f"{label},{label}" for label in SUBJECTS[:4]] + [
                f"u{n},{CLUES[0, 4, n]}" for n in range(3)
            ]
            (folder / "concepts.csv").write_text("\n".join(["id,name", *lines]))
            config["vocabulary"] = folder / "concepts.csv"
        if kind in ("unused concepts", "cascade by date of a tree"):
            config["split"] = {"by": "date", "dev": 0.4}
        elif has_cascade:
            config["languages"]["en"]["dev"] = write_jsonl(folder / f"{kind}-dev.jsonl", empty.rows(24, "en"))
        settings = STUDENT | {
            "preset": "default",
            "embeddings": "multilingual",
            "model.solver": "tree" if is_tree else "flat",
        }
        if has_cascade or kind == "from names":
            settings["model.transformer"] = {"name": tiny, "quantise": False}
        model = quick(config, **settings)
        assert any(classifier.cascade for classifier in model._stored.classifiers.values()) == has_cascade
        return replace(empty, model=model, given=given)

    table = shared_table()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "load_multilingual", lambda: table)
        # A random transformer is not worth asking, so the cut is put where it reads half of dev.
        patch.setattr(cascade, "choose_cut", lambda margins, *_: float(np.median(margins)))
        yield subject


PROBES = {lang: articles(2, 1, lang) for lang in LANGUAGES}


def answers(model):
    """Each pair of a language and a label set that serves it, with its setting and its scores."""
    found = {}
    for lang, rows in PROBES.items():
        (first, _) = model.predict(rows)
        assert first.error is None
        for name in first.label_sets or [first.label_set]:
            predictions = model.predict(rows, label_set=name, top_k=99)
            found[lang, name] = predictions[0].setting, [prediction.scores for prediction in predictions]
    return found


def check(before, after):
    old, new = answers(before.model), answers(after.model)
    assert old.keys() <= new.keys()
    for pair in old.keys() - after.may_change:
        assert new[pair] == old[pair], pair
    trained = {lang for (lang, _), given in after.given.items() if given == "documents"}
    for pair, (setting, scores) in new.items():
        if after.given.get(pair) == "documents":
            assert setting == "supervised", pair
        elif after.given.get(pair) != "text":
            assert setting == ("cross_label_set" if pair[0] in trained else "zero_shot"), pair
        elif before.given.get(pair) is None:
            assert (setting == "adapted") == (scores != old[pair][1]), pair
        else:
            assert setting != "supervised", pair

    after.model.save(folder := after.folder / f"model-{next(SEEDS)}")
    loaded = mhan.load(folder)
    assert answers(loaded) == new
    rows = [PROBES[lang][0] for lang in ("en", "fr", "nl")]
    for explanation, prediction in zip(loaded.explain(rows), loaded.predict(rows), strict=True):
        assert (explanation.labels, explanation.scores) == (prediction.labels, prediction.scores)
        assert all(
            np.isfinite(word.score) for label in prediction.labels for word in explanation.evidence[label]
        )


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.__name__)
@pytest.mark.parametrize("kind", KINDS + (CASCADES if os.environ.get("MHAN_TEST_CASCADES") else []))
def test_every_operation_keeps_what_must_always_hold(subjects, kind, operation):
    if (after := operation(before := subjects(kind))) is None:
        pytest.skip("the model has had this done already, or has no trained language")
    check(before, after)


@pytest.mark.parametrize("seed", range(len(KINDS + CASCADES)))
def test_so_does_any_sequence_of_them(subjects, seed):
    subject = subjects((KINDS + CASCADES)[seed])
    for operation in random.Random(seed).choices(OPERATIONS[:-2], k=6):
        if after := operation(subject):
            check(subject, after)
            subject = after
