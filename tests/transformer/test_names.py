"""Labels from their names, with the real default transformer."""

import pytest
from helpers import SAMPLE, quick, sample

import mhan
from mhan import MhanError

TOPICS = "id,name\n" + "".join(
    f"{label},{label}\n" for label in sorted({row["labels"][0] for row in sample("en")})
)
WEATHER = "Morgen ziehen Gewitter und Sturmböen auf, die Temperaturen sinken auf zwölf Grad."


@pytest.fixture(scope="module")
def named(downloaded, tmp_path_factory):
    downloaded()
    (path := tmp_path_factory.mktemp("names") / "topics.csv").write_text(TOPICS)
    return mhan.train({"vocabulary": path})


@pytest.mark.parametrize("lang", ["en", "fr", "zh"])
def test_a_vocabulary_alone_classifies_every_language(named, lang):
    (result,) = named.evaluate(sample(lang, "test"))["results"]
    assert (result["label_set"], result["setting"]) == ("topics", "zero_shot")
    assert result["accuracy"] >= 0.7


def test_the_evidence_is_in_the_words_of_the_topic(named):
    text = "On Tuesday afternoon she watched the football championship with her aunt."
    explanation = named.explain(text)
    start, end, _ = max(explanation.evidence[explanation.labels[0]], key=lambda span: span[2])
    assert text[start:end] in ("football", "championship")


def test_a_concept_is_added_by_its_name_and_kept_on_disk(named, tmp_path):
    (path := tmp_path / "more.csv").write_text(TOPICS + "w,weather forecast\n")
    with pytest.raises(MhanError, match="--update heads"):
        named.extend({"vocabulary": path})
    named.extend({"vocabulary": path}, update="heads").save(tmp_path / "model")
    assert mhan.load(tmp_path / "model").predict([WEATHER])[0].labels == ["w"]


def test_unlabelled_text_adapts_it_and_documents_teach_it(named):
    adapted = named.extend({"languages": {"fr": {"unlabelled": SAMPLE / "fr.test.jsonl"}}})
    taught = named.extend(sample("en"), update="all", overrides={"training.max_epochs": 2})
    for model, lang, setting in ((adapted, "fr", "adapted"), (taught, "en", "supervised")):
        (result,) = model.evaluate(sample(lang, "test"))["results"]
        assert result["setting"] == setting and result["accuracy"] >= 0.7


def test_a_child_brings_its_parent(downloaded, tmp_path):
    downloaded()
    rows = ["id,parent,name", "n,,nature", "w,n,weather", "a,n,animals", "s,,sport", "t,s,tennis", "g,s,golf"]
    (path := tmp_path / "tree.csv").write_text("\n".join(rows))
    assert set(mhan.train({"vocabulary": path}).predict([WEATHER])[0].labels) == {"n", "w"}


def test_the_fast_preset_needs_no_transformer_for_names(downloaded, tmp_path):
    downloaded()
    (path := tmp_path / "topics.csv").write_text(TOPICS)
    fast = mhan.train({"vocabulary": path, "preset": "default"})
    assert fast._stored.spec.transformer is None
    adapted = fast.extend({"languages": {"fr": {"unlabelled": SAMPLE / "fr.test.jsonl"}}})
    for version, lang in ((fast, "en"), (fast, "zh"), (fast, "fr"), (adapted, "fr")):
        assert version.evaluate(sample(lang, "test"))["results"][0]["accuracy"] >= 0.7


def test_a_model_without_label_vectors_cannot_gain_a_set_by_names(tmp_path):
    (path := tmp_path / "topics.csv").write_text(TOPICS)
    with pytest.raises(MhanError, match="label_vectors"):
        quick(sample("en"), model__label_vectors=False).extend({"vocabulary": path, "label_set": "topics"})


def test_one_correction_leaves_the_names_at_work(named):
    test = sample("en", "test")
    corrected = named.extend(sample("en")[:1], update="heads")
    assert [prediction.labels for prediction in corrected.predict(test)] == [
        prediction.labels for prediction in named.predict(test)
    ]


def test_a_further_set_stands_beside_the_named_one(named, tmp_path):
    (path := tmp_path / "sky.csv").write_text("id,name\nw,weather\nf,football\n")
    spanish = [row | {"labels": [row["labels"][0] + "!"]} for row in sample("es")]
    for source, name in (({"vocabulary": path}, "sky"), (spanish, "desk")):
        extended = named.extend(source, overrides={"label_set": name, "training.max_epochs": 1})
        (old,), (new,) = (version.predict([WEATHER]) for version in (named, extended))
        assert (list(new.label_sets), new.scores) == (["topics", name], old.scores)
