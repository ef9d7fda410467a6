import re

from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.text.openings import openings_of

CODE = re.compile(r"://|www\.|[@=_{}\\]|\.(?:jpe?g|png|gif|html?|com|org|net)\b")
PARTS = [
    *"a. \n\0/:@}\\,中é\u00a0\u3000",
    "www",
    "://",
    ".com",
    ".htm",
    "l",
    ".jpeg",
    "word " * 50,
    "x" * 300,
]


def plainly(text):
    text = re.sub("[!-~]+", lambda run: " " if CODE.search(run[0]) else run[0], text.replace("\0", " "))
    return " ".join(text.split())[:400].rstrip()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), max_size=4))
def test_an_opening_is_the_start_of_what_is_not_code(texts):
    assert openings_of(texts) == [plainly(own) for own in texts]


def test_styles_and_shortcodes_go_whole():
    texts = ['[caption id="a b" width=3]Bern[/caption] {font: big red} tagt. [Anm. der Red.]']
    assert openings_of(texts) == ["Bern tagt. [Anm. der Red.]"]
