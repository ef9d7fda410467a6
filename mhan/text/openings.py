"""The first words of a text, by which its language is judged."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from itertools import groupby

from mhan.text.addresses import without_addresses
from mhan.text.words import is_unspaced

_JUDGED_CHARACTERS, _SEARCHED_CHARACTERS = 400, 20_000
# Styles, shortcodes, handles, file names and encoded data all look like English.
_CODE_SIGN = re.compile(r"[@=_{}\\\[/.](?:(?<!\.)|(?:jpe?g|png|gif|html?|com|org|net)\b|(?<=www\.))")
_CODE = re.compile(
    r"\{[ -z\s]*+\}|\[/?[a-z_]++(?:\s++[\w-]++=[^\[\]]*+)?\]"
    r"|(?<![!-~])[!-~]*?(?:[@=_{}\\]|\.(?:jpe?g|png|gif|html?|com|org|net)\b)[!-~]*+"
)
# What a word counts for when scripts are compared. One with a capital is often a name, one in lower case
# never is, and a script without spaces has a word in every few characters.
_CAPITALISED, _LOWER_CASE, _CASELESS, _UNSPACED_CHARACTER = 0.3, 2, 1, 0.4
_EAST_ASIAN = frozenset({"CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL"})


def opening_of(text: str) -> str:
    """The start of a text, without what is code and not language."""
    text = text.lstrip()
    opening = text[:_JUDGED_CHARACTERS]
    if _CODE_SIGN.search(opening) or "    " in opening:
        # Most texts have words enough near their start.
        for searched in (3 * _JUDGED_CHARACTERS, _SEARCHED_CHARACTERS):
            opening = " ".join(_CODE.sub(" ", without_addresses(text[:searched])).split())
            if len(opening) >= _JUDGED_CHARACTERS or len(text) <= searched:
                break
    return opening[:_JUDGED_CHARACTERS]


def in_main_script(text: str) -> str:
    """Only the words in the script that most are in, so that a foreign name does not decide the language."""
    if text.isascii() and text.isprintable():
        return text
    text = unicodedata.normalize("NFKC", text)
    runs = [(script, "".join(letters)) for script, letters in groupby(text, _script)]
    words = defaultdict[str, float](float)
    for script, run in runs:
        if script and script != " ":
            words[script] += _word_weight(run)
    main = max(words, key=words.__getitem__, default="")
    return " ".join("".join(run if script in (main, "") else " " for script, run in runs).split())


def _word_weight(letters: str) -> float:
    if is_unspaced(letters[0]):
        return _UNSPACED_CHARACTER * len(letters)
    if letters != letters.lower():
        return _CAPITALISED
    return _LOWER_CASE if letters.islower() and len(letters) > 1 else _CASELESS


@lru_cache(maxsize=16384)
def _script(character: str) -> str:
    """A letter's script is the first word of its Unicode name. It is "" for a sign, and " " for a control."""
    category, script = unicodedata.category(character), unicodedata.name(character, "").partition(" ")[0]
    if category[0] in "LM" and script not in ("COMBINING", "MODIFIER"):
        return "CJK" if script in _EAST_ASIAN else script
    return " " if category[0] in "CZ" and category != "Cf" else ""
