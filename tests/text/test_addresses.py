import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.text.address_signs import may_have_addresses
from mhan.text.addresses import kept_places, without_addresses

ADDRESSES = [
    "https://www.example.org/sport/football/cup-final?team=1&goal=2#top",
    "HTTP://EXAMPLE.ORG/SPORT",
    "www.football.example",
    "t.co/Goal7",
    "pic.twitter.com/abc123",
    "news.example.co.uk/sport/",
    "https://de.example.org/wiki/Tor_(Fußball)",
    "https://пример.рф/спорт/футбол",
    "https://example.cn/体育/足球",
    "(https://example.org/sport)",
    "<https://example.org/sport>",
]


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    "written",
    [
        "{0} Rates rise.\nBanks gain.",
        "Rates {0} rise.\nBanks gain.",
        "Rates rise. {0}\nBanks gain.",
        "Rates rise.\n{0}\nBanks gain.",
        "Rates rise.\nBanks gain.\n\n{0} {0}\n",
    ],
)
def test_an_address_leaves_no_trace(written, address):
    assert without_addresses(written.format(address)) == "Rates rise.\nBanks gain."


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("See https://example.org/a. Then vote.", "See . Then vote."),
        ("[The vote](https://example.org/a) is close", "[The vote] is close"),
        ("详见https://example.cn/a了解更多。", "详见 了解更多。"),
        ("https://example.org", ""),
    ],
)
def test_what_touches_an_address_stays(written, read):
    assert without_addresses(written) == read


@pytest.mark.parametrize(
    "text",
    [
        "Amazon.com gains",
        "U.S./China talks",
        "Node.js/React",
        " at 3.5.km/h ",
        "and/or",
        "Wowww. Nice",
        "a@b.org/c",
    ],
)
def test_other_words_are_no_addresses(text):
    assert without_addresses(text) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*ADDRESSES[2:5], *" \n.(a中)", "word"]), max_size=10).map("".join))
def test_each_character_is_traced_to_its_place(text):
    read, places = without_addresses(text), kept_places(text)
    assert places == sorted(set(places))
    assert all(character in (text[place], " ") for character, place in zip(read, places, strict=True))


def test_every_text_with_an_address_is_flagged():
    texts = [
        *ADDRESSES,
        "WWW.EXAMPLE.ORG",
        "a.de/",
        "a.info/",
        *(f"{'Go ' * 99}{each}" for each in ADDRESSES),
    ]
    assert all(without_addresses(text) != text for text in texts)
    assert may_have_addresses(texts).all()
    assert not may_have_addresses(["", "Amazon.com gains", "and/or", "We saw."]).any()
    assert not may_have_addresses(["Да/нет", "体育/足球"]).any()
