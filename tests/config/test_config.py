import re

import pytest

from mhan.config.loading import load_config, parse_overrides
from mhan.errors import MhanError


def load(tmp_path, text, *assignments, encoding="utf-8"):
    (tmp_path / "run.yaml").write_text(text, encoding=encoding)
    return load_config(tmp_path / "run.yaml", parse_overrides(list(assignments)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  shar: both", 'run.yaml:2: model.shar: unknown key; did you mean "share"?'),
        (
            "languages:\n  de:\n    trian: a.csv",
            'run.yaml:3: languages.de.trian: unknown key; did you mean "train"?',
        ),
        ("languages: {de: {embeddings: {align: {too: en}}}}", 'align.too: unknown key; did you mean "to"?'),
        ("seed: 1", 'run.yaml:1: seed: unknown key; move it under "training"'),
        ("model: {share: all}", "model.share: 'all' will not do: it should be 'none', 'encoders'"),
        ("training: {learning_rate: .nan}", "training.learning_rate: '.nan' will not do"),
        ("training: {devices: many}", "run.yaml:1: training.devices: 'many' will not do"),
        ("languages: {de: a.csv}", "languages.de: expected keys under it"),
        ("sample: 1.5", "give a count such as 500, or a fraction"),
        ("split: {dev: 0.5, test: 0.5}", "leave nothing to train on"),
        ("train: a\ntrain: b", 'run.yaml:2: the key "train" stands twice'),
        ("train: [a\nmodel: b", "run.yaml:2: not valid YAML"),
        ("", "run.yaml: expected keys"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 5000, "nested over"),
        ("k0: &k0 [x]\n" + "".join(f"k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]\n" for n in range(1, 12)), "aliases"),
    ],
    ids=lambda value: value[:25],
)
def test_a_mistake_is_named_with_its_place_and_its_fix(tmp_path, text, message):
    with pytest.raises(MhanError, match=re.escape(message)):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_that_look_like_something_else_stay_strings(tmp_path, encoding):
    text = "labels: {exclude: [007, NA, null, 1.50], rename: {true: é}}\nlanguages: {no: {label_set: no}}"
    config = load(tmp_path, text, encoding=encoding)
    assert config.labels.exclude == ["007", "NA", "null", "1.50"]
    assert config.labels.rename == {"true": "é"}
    assert config.language("no").label_set == "no"


def test_paths_are_relative_to_the_file_and_those_of_overrides_are_not(tmp_path):
    text = "languages: {de: {train: a.csv, embeddings: {source: de.vec, align: {to: en, dictionary: w.tsv}}}}"
    german = load(tmp_path, text, "languages.de.test=b.csv").language("de")
    paths = [*german.train, german.embeddings.source, german.embeddings.align.dictionary]
    assert paths == [str(tmp_path / name) for name in ("a.csv", "de.vec", "w.tsv")]
    assert german.test == ["b.csv"]


def test_a_language_inherits_the_top_level_but_not_its_files(tmp_path):
    text = "train: all.csv\nweight: 2\ncolumns: {text: Body}\n"
    text += "languages: {uk: {sample: 500, columns: {labels: Tags}}}"
    language = load(tmp_path, text).language("uk")
    assert (
        language.train,
        language.weight,
        language.sample,
        language.columns.text,
        language.columns.labels,
    ) == (
        [],
        2,
        500,
        ["Body"],
        "Tags",
    )


def test_overrides_beat_the_file_which_beats_the_preset(tmp_path):
    text = "preset: yang2016\nembeddings: learned\nmodel: {hidden_size: 9, share: none}"
    config = load(tmp_path, text, "model.share=encoders", "training.learning_rate=1e-3", "embeddings.width=5")
    assert (config.model.encoder.name, config.model.hidden_size, config.model.share) == (
        "bigru",
        9,
        "encoders",
    )
    assert (config.training.learning_rate, config.embeddings.source, config.embeddings.width) == (
        0.001,
        "learned",
        5,
    )


def test_anchors_and_merge_keys(tmp_path):
    config = load(
        tmp_path, "languages:\n  en: &usual {weight: 2, label_set: all}\n  de: {<<: *usual, weight: 3}"
    )
    assert (config.language("de").weight, config.language("de").label_set) == (3, "all")
