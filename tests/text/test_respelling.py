"""Tables of characters against Python's own work on whole words."""

import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.text.characters import stands_alone
from mhan.text.word_list import Respelling, Words


def folded(words):
    return [unicodedata.normalize("NFKC", word).lower() for word in words]


FOLDED = Respelling(folded)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("aAΣσİ.¨ﬁｶﾞ\u0301하\u1112\u1161\u11abㅏ\u0b47\u0b3e😀", min_size=1, max_size=5)))
def test_a_table_respells_as_the_function_does(words):
    assert list(FOLDED(Words.of(words))) == folded(words)


def test_no_character_that_joins_the_one_before_stands_alone():
    parts = (unicodedata.decomposition(chr(code)).split() for code in range(sys.maxunicode))
    joining = {chr(int(fields[1], 16)) for fields in parts if len(fields) == 2 and fields[0][0] != "<"}
    assert joining and not list(filter(stands_alone, joining))


@pytest.mark.parametrize("place", [0, -1, slice(1, None), slice(None, None, -1), slice(3, 3)])
def test_words_are_indexed_as_a_list_is(place):
    words = ["a", "😀b", "ccc"]
    assert list(Words.of(words)[place]) == list(words[place])
