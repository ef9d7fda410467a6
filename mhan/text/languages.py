"""Language codes as people write them, and the language of a text that declares none."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from mhan.text.language_names import CODE_OF_NAME

UNDETERMINED = "und"

_UNDECLARED = {"", "-", "?", UNDETERMINED, "unknown", "n/a", "#n/a", "none", "null", "auto"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_.@][a-z0-9]+)*")
# Codes that the detector knows under another one.
_DETECTED_AS = {"nb": "no", "rn": "rw", "prs": "fa", "ckb": "ku"}
# Varieties that are reported as their standard language unless a model has them.
_STANDARD = {"arz": "ar", "ary": "ar", "wuu": "zh", "yue": "zh", "hbo": "he"}
_SURE = 0.5
_PLAUSIBLE = 0.1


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
    from mhan.text.detector import load_detector

    return _DETECTED_AS.get(lang, lang) in load_detector().languages


def detect_language(text: str, prefer: Collection[str] = ()) -> str:
    """The language that a text opens in, or `und`. A close call goes to a language in `prefer`."""
    from mhan.text.detector import load_detector

    chances = load_detector().likely_languages(text)
    for variety, standard in _STANDARD.items():
        if variety in chances and variety not in prefer:
            chances[standard] = chances.get(standard, 0.0) + chances.pop(variety)
    if not chances:
        return UNDETERMINED
    best = max(chances, key=chances.__getitem__)
    if prefer:
        chance, _, lang = max(
            (chances.get(_DETECTED_AS.get(lang, lang), 0.0), lang not in _DETECTED_AS, lang)
            for lang in prefer
        )
        if chance >= _PLAUSIBLE * chances[best]:
            return lang
    return best if chances[best] >= _SURE and best != "zxx" else UNDETERMINED
