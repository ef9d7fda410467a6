"""Language codes as people write them, and the language of a text that declares none."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from mhan.text.detector import detector
from mhan.text.language_names import CODE_OF_NAME
from mhan.text.openings import openings_of

UNDETERMINED = "und"

_UNDECLARED = {"", "-", "?", UNDETERMINED, "unknown", "n/a", "#n/a", "none", "null", "auto"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_.@][a-z0-9]+)*")
# Codes that the detector knows under another one.
_DETECTED_AS = {"nb": "no", "rn": "rw", "prs": "fa", "ckb": "ku"}
# Varieties that are reported as their standard language unless a model has them.
_STANDARD = {"arz": "ar", "ary": "ar", "wuu": "zh", "yue": "zh", "hbo": "he"}
# The probability from which a language is named, and the share of the best that a preferred one needs.
_SURE, _PLAUSIBLE = 0.5, 0.1
_BY_CHANCE = 0.015  # with no known n-gram, no language is likelier than this
_NOT_A_LANGUAGE = "zxx"


@lru_cache(maxsize=1024)
def normalise_language(code: str) -> str | None:
    """`EN`, `en_GB`, `eng` and `English` all give `en`. An unknown code is lower-cased; a blank is None."""
    name = unicodedata.normalize("NFKC", code).strip().removesuffix(".").lower()
    if name in _UNDECLARED:
        return None
    tag = _TAG.fullmatch(name)
    if tag:
        return CODE_OF_NAME.get(tag[1], tag[1])
    return CODE_OF_NAME.get(name.partition("(")[0].strip().removeprefix("bahasa "), name)


def can_detect(lang: str) -> bool:
    """Whether `detect_language` can ever give this language."""
    return _DETECTED_AS.get(lang, lang) in detector().columns


def detect_language(text: str, prefer: Collection[str] = ()) -> str:
    """The language that a text opens in, or `und`. A close call goes to a language in `prefer`."""
    return detect_languages([text], prefer)[0]


def detect_languages(texts: Iterable[str], prefer: Collection[str] = ()) -> list[str]:
    """As `detect_language`, and far quicker for each text."""
    openings = [own if any(map(str.isalpha, own)) else "" for own in openings_of(texts)]
    if not any(openings):
        return [UNDETERMINED] * len(openings)
    chances, columns = detector().chances(openings), detector().columns
    has_signs = chances.max(axis=1) >= _BY_CHANCE
    for variety, standard in _STANDARD.items():
        if variety not in prefer:
            chances[:, columns[standard]] += chances[:, columns[variety]]
            chances[:, columns[variety]] = 0
    best, highest = chances.argmax(axis=1), chances.max(axis=1)
    is_named = (highest >= _SURE) & (best != columns[_NOT_A_LANGUAGE])
    found = np.where(is_named, np.array(detector().languages, object)[best], UNDETERMINED)
    # Of two languages that share a column, the detector's own comes first.
    if wanted := sorted(filter(can_detect, prefer), key=lambda lang: (lang not in _DETECTED_AS, lang))[::-1]:
        chances = chances[:, [columns[_DETECTED_AS.get(lang, lang)] for lang in wanted]]
        is_plausible = chances.max(axis=1) >= _PLAUSIBLE * highest
        found = np.where(is_plausible, np.array(wanted, object)[chances.argmax(axis=1)], found)
    return np.where(has_signs, found, UNDETERMINED).tolist()
