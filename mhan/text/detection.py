"""The language of a text that declares none.

CLD2 is quick, and settles the usual case: a text that is clearly in an expected language. For any other
text, py3langid's probabilities decide, and CLD2's answer is one more piece of evidence.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import pycld2

from mhan.text.languages import UNDETERMINED, normalise_language
from mhan.text.macrolanguages import macrolanguage, same_language
from mhan.text.openings import in_main_script, opening_of

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

# CLD2's answer is clear from this percentage of the text, and this product of its score and the text's bytes.
_CLEAR_PERCENT, _CLEAR_EVIDENCE = 80, 30_000
# A language's probability is multiplied by these: if it is expected, if CLD2 names it, and if it is common.
_EXPECTED, _SECONDED, _COMMON = 10, 5, 3
# A text of at most so many characters tells little, so an expected language is favoured more.
_SHORT_CHARACTERS, _EXPECTED_IF_SHORT = 45, 100
# py3langid takes every language for equally likely, and so Aragonese for as likely as Spanish.
_COMMON_LANGUAGES = frozenset(
    "ar bg bn cs da de el en es fa fi fr he hi hu it ja ko "  # noqa: SIM905
    "ms nl no pl pt ro ru sh sk sv sw th tr uk ur vi zh".split()
)
# A language that CLD2 names and py3langid lacks gets this share of the highest probability.
_UNRANKED_SHARE = 0.5
# A text of this length is in no known language if CLD2 is unclear and py3langid stays below this probability.
_LONG_CHARACTERS, _LIKELY = 100, 0.5
# With no known n-gram, no language is likelier than this. One below this share of the best cannot win.
_BY_CHANCE, _NEGLIGIBLE = 0.015, 0.001
# The detectors do not tell these from the language beside them, though no macrolanguage covers both.
_DETECTED_AS = {"rn": "rw", "ckb": "ku"}
# CLD2 takes Nigerian Pidgin for English, so its answer is doubted where one of these words occurs.
_PIDGIN, _PIDGIN_WORD = "pcm", re.compile(" (?:di|dey|dem|wey|wetin|pipo) ")
# A language is steadily taken for another if this share of its texts are.
_STEADY_SHARE = 0.6
_HAN, _KANA = re.compile("[\u4e00-\u9fff]"), re.compile("[\u3041-\u30fa]")
# Those of Japanese, simplified Chinese and traditional Chinese.
_HAN_CHARACTER_SETS = ("shift_jis", "gb2312", "big5")
_NOT_LANGUAGES = frozenset({"un", "xx", "zxx", "zzp"})
_CLD2_LANGUAGES = frozenset(
    normalise_language(code) or code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES
)


class _Vote(NamedTuple):
    """CLD2's answer."""

    lang: str = UNDETERMINED
    is_clear: bool = False


def group_of(lang: str) -> str:
    """The same code for all languages that are too alike for a detector to be trusted between them."""
    return _DETECTED_AS.get(lang) or macrolanguage(lang)


def can_detect(lang: str) -> bool:
    """Whether `detect_language` can ever give this language."""
    if (group := group_of(lang)) in _NOT_LANGUAGES:
        return False
    return group in map(group_of, _CLD2_LANGUAGES) or group in map(group_of, _py3langid().labels)


def detect_language(text: str, expected: Collection[str] = ()) -> str:
    """The language that a text opens in, or `und`. A close call goes to an `expected` language."""
    opening, settled = opening_of(text), _settled_by_cld2(tuple(expected))
    vote = _ask_cld2(opening)
    if vote.is_clear and vote.lang in settled:
        return settled[vote.lang]
    if (words := in_main_script(opening)) != opening:
        vote = _ask_cld2(words)
    if vote.is_clear and vote.lang in settled:
        return settled[vote.lang]
    if _is_japanese(words):
        return "ja"
    return _weigh(words, vote, expected) if any(map(str.isalpha, words)) else UNDETERMINED


def detected_as(lang: str, texts: Collection[str]) -> str | None:
    """The other language that most of these texts are taken for, if the detectors lack `lang`."""
    guesses = Counter(detect_language(text, [lang]) for text in texts)
    guess = max(guesses, key=guesses.__getitem__, default=lang)
    return (
        guess if guess not in (lang, UNDETERMINED) and guesses[guess] > _STEADY_SHARE * len(texts) else None
    )


def _is_japanese(words: str) -> bool:
    """Whether the Han characters are all used in Japan, and stand with kana or do not fit Chinese.

    Both libraries take a headline with few kana for Chinese.
    """
    if not (han := "".join(_HAN.findall(words))):
        return False
    fitting = [name for name in _HAN_CHARACTER_SETS if han.encode(name, "ignore").decode(name) == han]
    return "shift_jis" in fitting and (len(fitting) == 1 or _KANA.search(words) is not None)


def _ask_cld2(text: str) -> _Vote:
    try:
        is_reliable, size, guesses = pycld2.detect(text, isPlainText=True, bestEffort=True)
    except (pycld2.error, UnicodeError):
        # It refuses control characters, which `in_main_script` drops.
        return _Vote()
    _, code, percent, score = guesses[0]
    if (lang := normalise_language(code)) is None or lang in _NOT_LANGUAGES:
        return _Vote()
    if lang == "en" and _PIDGIN_WORD.search(text):
        return _Vote(_PIDGIN)
    return _Vote(lang, is_reliable and percent >= _CLEAR_PERCENT and score * size >= _CLEAR_EVIDENCE)


@lru_cache(maxsize=256)
def _settled_by_cld2(expected: tuple[str, ...]) -> dict[str, str]:
    """CLD2's answers that can mean only one of the expected languages, each with that language."""
    groups = [group_of(lang) for lang in expected]
    # A text in a language that CLD2 lacks could pass for any other.
    if set(groups) - {UNDETERMINED, _PIDGIN, *map(group_of, _CLD2_LANGUAGES)}:
        return {}
    return {
        answer: expected[groups.index(group_of(answer))]
        for answer in _CLD2_LANGUAGES
        if groups.count(group_of(answer)) == 1 and not (answer == "en" and _PIDGIN in expected)
    }


def _weigh(words: str, vote: _Vote, expected: Collection[str]) -> str:
    """Combine both libraries' evidence. Similar languages pool their probability, and one is chosen last."""
    # py3langid learnt from running text, where words stand between spaces and few have capitals.
    ranked = _py3langid().rank(f" {words.lower()} ")
    chances, highest = dict(ranked), ranked[0][1]
    if vote.lang != UNDETERMINED:
        chances.setdefault(vote.lang, _UNRANKED_SHARE * highest)
    elif highest < _BY_CHANCE:
        return UNDETERMINED
    weights = defaultdict[str, float](float)
    for lang, chance in chances.items():
        if chance > _NEGLIGIBLE * highest and lang not in _NOT_LANGUAGES:
            weights[group_of(lang)] += chance
    expectation = _EXPECTED if vote.is_clear or len(words) > _SHORT_CHARACTERS else _EXPECTED_IF_SHORT
    favours = [(set(map(group_of, expected)), expectation), ({group_of(vote.lang)}, _SECONDED)]
    if vote.lang == "en" and _PIDGIN in expected:
        favours.append(({_PIDGIN}, _SECONDED * _COMMON))
    for groups, factor in (*favours, (_COMMON_LANGUAGES, _COMMON)):
        for group in weights.keys() & groups:
            weights[group] *= factor
    best = max(weights, key=weights.__getitem__, default=UNDETERMINED)
    is_backed = best in map(group_of, expected) or (best == group_of(vote.lang) and vote.is_clear)
    is_likely = sum(chance for lang, chance in ranked if group_of(lang) == best) >= _LIKELY
    if len(words) >= _LONG_CHARACTERS and not (is_backed or is_likely):
        return UNDETERMINED
    return _member_of(best, chances, vote, expected)


def _member_of(group: str, chances: dict[str, float], vote: _Vote, expected: Collection[str]) -> str:
    """The likeliest of a group's expected languages, or else of its standard ones, which CLD2 has."""
    members = [lang for lang in expected if group_of(lang) == group]
    members = members or [lang for lang in chances if group_of(lang) == group and lang in _CLD2_LANGUAGES]
    # CLD2's answer says nothing against a language that it lacks.
    has_say = all(same_language(lang, _CLD2_LANGUAGES) in _CLD2_LANGUAGES for lang in members)

    def weight(lang: str) -> float:
        is_seconded = has_say and same_language(lang, [vote.lang]) == vote.lang
        return chances.get(same_language(lang, chances), 0) * (_SECONDED if is_seconded else 1)

    return max(members, key=weight, default=group)


@cache
def _py3langid() -> "LanguageIdentifier":
    """The model takes half a second to load, so it is loaded only when a text needs it."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
