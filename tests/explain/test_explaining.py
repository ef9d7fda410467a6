import numpy as np
import pytest
from helpers import linear_alone, quick, sample
from scipy.special import logit

TEXT = "😀 The ﬁnal match: the striker scored a goal. The committee met on Monday."


def log_odds(model, document, label):
    probability = model.predict([document], top_k=99)[0].scores[label]
    return logit(np.clip(probability, 1e-6, 1 - 1e-6))


def test_offsets_count_in_the_title_and_the_text(model):
    explanation = model.explain({"title": "Cup final", "text": TEXT, "lang": "en"})
    text = f"Cup final\n{TEXT}"
    assert [text[each.start : each.end] for each in explanation.sentences] == [
        "Cup final",
        *TEXT.replace(". ", ".|").split("|"),
    ]
    words = [text[word.start : word.end] for sentence in explanation.sentences for word in sentence.words]
    assert words == text.replace(":", "").replace(".", "").split()
    evidence = explanation.evidence["sport"]
    assert sorted(text[word.start : word.end] for word in evidence) == sorted(words)
    assert [word.score for word in evidence] == sorted((word.score for word in evidence), reverse=True)


def test_deleting_the_strongest_words_lowers_the_label_more_than_deleting_the_weakest(model):
    for row in sample("en", "test"):
        explanation = model.explain(row)
        (label,), changed = explanation.labels, []
        for words in (explanation.evidence[label][:4], explanation.evidence[label][-4:]):
            characters = list(explanation.text)
            for word in words:
                characters[word.start : word.end] = " " * (word.end - word.start)
            title, _, text = "".join(characters).partition("\n")
            changed.append(log_odds(model, {**row, "title": title, "text": text}, label))
        assert changed[0] < min(log_odds(model, row, label), changed[1])


@pytest.mark.parametrize("lang", ["es", "zh"])
def test_lexical_evidence_adds_up_to_the_margin(lang):
    rows = sample("es") if lang == "es" else sample("zh", "test")
    model = linear_alone(quick(rows, multi_label=True, training__max_epochs=1), lang)
    explanation = model.explain(rows[0], labels=model.label_sets[lang])
    for label, words in explanation.evidence.items():
        assert sum(word.score for word in words) == pytest.approx(log_odds(model, rows[0], label), abs=1e-3)


def test_sparse_attention_gives_some_words_exactly_nothing():
    model = quick(sample("en"), model__attention="sparsemax")
    weights = [
        word.weight for sentence in model.explain(sample("en")[0]).sentences for word in sentence.words
    ]
    assert 0 < weights.count(0) < len(weights)


def test_a_label_that_is_asked_for_gets_the_probability_that_predict_gives(model):
    row = sample("en", "test")[0]
    scores = model.predict([row], top_k=99)[0].scores
    best, *_, worst = scores
    explanation = model.explain(row, top_k=1, labels=[worst])
    assert explanation.scores == pytest.approx({label: scores[label] for label in (best, worst)}, abs=2e-6)
