import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.scorers.linear.style import shape_buckets, shapes_of, short_buckets
from mhan.text.words import split_words


@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("“Anti-5G,", "“Xx-0X,"),
        ("NATO...", "X..."),
        ("3.141,59%", "0.0,0%"),
        ("Київ", "Xx"),
        ("۱۴۰۲", "0"),
        ("他说：", "x："),
        ("हिन्दी", "x"),
        ("\u0301", "x"),
        ("😀😀", "😀😀"),
    ],
)
def test_a_words_shape(word, shape):
    assert list(shapes_of(["a", word, word])) == ["x", shape, shape]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"]), min_size=1))
def test_shapes_are_what_regular_expressions_make_of_each_word(text):
    def shape(word):
        word = regex.sub(r"\p{M}", "", regex.sub(r"^\p{M}", "x", word))
        for pattern, sign in ((r"[\p{Ll}\p{Lm}\p{Lo}]+", "x"), (r"[\p{Lu}\p{Lt}]+", "X"), (r"\p{Nd}+", "0")):
            word = regex.sub(pattern, sign, word)
        return word

    words = split_words(f"{text} end")
    assert list(shapes_of(words)) == [shape(word) for word in words]


@pytest.mark.parametrize("word", ["É", "Étés", "한국어", "việt", "がっこう"])
def test_composed_and_decomposed_words_have_one_style(word):
    decomposed = unicodedata.normalize("NFD", word)
    assert shapes_of([word])[0] == shapes_of([decomposed])[0]
    assert short_buckets([word], 4)[0] == short_buckets([decomposed], 4)[0] != 0


def test_a_shape_has_its_ngrams_between_spaces():
    buckets, counts = shape_buckets(["x", "Xx"], (1, 2, 3))
    assert counts.tolist() == [len(["x", " x", "x ", " x "]), len(["X", "x", " X", "Xx", "x ", " Xx", "Xx "])]
    assert len(set(buckets[:4]) & set(buckets[4:])) == len(["x", "x "])


def test_short_words_keep_their_case_and_punctuation():
    *short, long = short_buckets(["the", "The", "the,", "their"], 4).tolist()
    assert (len(set(short) - {0}), long) == (3, 0)
