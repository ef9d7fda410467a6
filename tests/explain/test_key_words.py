"""A review queue's `mhan_words` are words with a meaning, in any language."""

import numpy as np
import pytest
from helpers import sample

from mhan.embeddings.words import WordEmbedding
from mhan.explain.key_words import KeyWords
from mhan.runtime.results import Evidence
from mhan.text.highlights import whole_words

FUNCTION_WORDS = {
    "en": "the a an is was of in on to and for",
    "de": "der die das den ein ist und in im mit",
    "es": "el la los las un de en y que del",
    "ar": "في من على إلى أن عن",
    "zh": "的 了 在 和 是",
}


def chosen(text, vocabulary, others=(), against=()):
    """Every word is equally strong, but those `against` the label."""
    embedding = WordEmbedding.from_vectors(vocabulary.split(), np.eye(len(vocabulary.split()), dtype="f4"))
    evidence = [
        Evidence(*span, -1 if text[slice(*span)] in against else 1) for span in whole_words(text, "en")
    ]
    return KeyWords("en", embedding, [text, *others])(text, evidence)


def test_a_lone_document_loses_its_commonest_words_and_repeats():
    words = chosen(
        "The Cup is a silver prize – a silver cup", "the is a prize silver cup", against=["silver"]
    )
    assert words == ["Cup", "prize"]


def test_a_long_word_that_most_texts_have_is_left_out():
    others = ["Notwithstanding rain", "Notwithstanding tax"]
    vocabulary = "a goal keeper notwithstanding"
    assert chosen("Notwithstanding a goal a keeper", vocabulary, others) == ["goal", "keeper"]


def test_a_text_without_words_has_none():
    assert chosen("– !", "a") == []


@pytest.mark.parametrize("lang", FUNCTION_WORDS)
def test_a_queue_has_no_function_words(model, lang):
    rows = [{"text": row["text"], "lang": lang} for row in sample(lang, "test")]
    cells = [row["mhan_words"] for row in model.review(rows)]
    assert all(cells)
    assert not {word.lower() for cell in cells for word in cell.split(", ")} & set(
        FUNCTION_WORDS[lang].split()
    )
