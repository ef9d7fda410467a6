import pytest

from mhan.text.openings import in_main_script, opening_of


def test_an_opening_is_the_start_of_what_is_not_code():
    text = '[caption id="a b" width=3]Bern[/caption] {font: big red} tagt. @bern rat.jpg [Anm. der Red.]'
    assert opening_of(text) == "Bern tagt. [Anm. der Red.]"
    assert opening_of("x=1 " * 1000 + "Wort " * 1000) == "Wort " * 80


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Mayor 李华 opens a bridge", "Mayor opens a bridge"),
        ("Nokia купила Sun Labs", "купила"),
        ("新型Nova Phoneを発売", "新型 を発売"),
        ("ọ̀rọ̀\x03 می‌رود àti ilé", "ọ̀rọ̀ ‌ àti ilé"),
    ],
)
def test_only_the_main_script_stays(text, words):
    assert in_main_script(text) == words
