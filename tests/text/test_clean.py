from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.text.clean import clean


def test_replaces_halves_of_emoji_and_nul():
    assert clean("a\ud83d b\x00 😀 \ude00") == "a\ufffd b\ufffd 😀 \ufffd"
    assert clean("ascii\x00") == "ascii\ufffd"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters() | st.sampled_from("\x00\ud800\udfff")))
def test_keeps_every_other_character_in_its_place(text):
    expected = ["\ufffd" if c == "\x00" or 0xD800 <= ord(c) <= 0xDFFF else c for c in text]
    assert list(clean(text)) == expected
