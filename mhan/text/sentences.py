"""Find sentence ends from flags for each word, so that a word is examined once however often it occurs."""

import re
from functools import reduce

import numpy as np

from mhan.kernels.compiled import inlined, kernel
from mhan.kernels.ragged import Ints, look_ahead
from mhan.text.characters import CharacterTable, Codes
from mhan.text.stops import STOPS
from mhan.text.word_list import Words
from mhan.text.words import CLOSERS, LINE_END

# A sentence without an end is cut after about this many characters.
MAX_SENTENCE = 600

# The flags of a word: it ends a sentence, it ends one unless the next word is in lower case, it starts in
# lower case, or it is a line break.
ENDS, MAY_END, LOWER, LINE = 1, 2, 4, 8
# A word's traits are one number, with the flags in the lowest bits and the length above them.
_FLAG_BITS = 4

# What a character may be, as bits.
_SIGN, _SMALL, _CASED, _LETTER, _DIGIT, _STOP, _CLOSER, _OPENER = (1 << bit for bit in range(8))
_KIND_BITS = 8
# Kernels compare abbreviations as numbers in this base: a leading 1, then a digit for each letter.
_BASE = 1 << 15
# What people type for a mark that their keyboard lacks: Greek's question mark, Armenian's and Ethiopic's
# full stops, and the danda. Each counts after a letter of its script, and alone in its languages.
_TYPED_STOP = re.compile(
    r"([\u0370-\u03ff\u1f00-\u1fff];|[\u0531-\u058f]:|[\u1200-\u137f]::|[\u0900-\u0b7f]\|+|፡፡)$"
)
_POINT, _TYPED_MARKS = ord("."), tuple(map(ord, ";:|፡"))
_LONE_STOPS = {
    ";": ("el",),
    ":": ("hy",),
    "::": ("am", "ti"),
    "|": ("hi", "bn", "ne", "pa", "as", "or", "sa"),
}
_ABBREVIATIONS = frozenset(
    "mr mrs ms dr prof st jr sr sen gov gen rep rev lt col sgt capt mt vs nr hr fr bzw ca vgl mio mrd "  # noqa: SIM905
    "sra dra srta av mme mlle sig dott ing mag ул им тыс млн млрд руб проф вул".split()
)
# These write "3. Oktober" for "3rd October".
_DOTTED_ORDINALS = frozenset("de da no nb nn fi et is cs sk pl hu hr sl sr bs lv tr".split())  # noqa: SIM905
# A line of such a length was probably wrapped, so its end is no sentence end.
_SHORTEST_WRAPPED, _LONGEST_WRAPPED = 45, 100
_LONGEST_ORDINAL, _LONGEST_ABBREVIATION, _LONGEST_DOTTED = 2, 4, 7  # 31. Corp. U.S.S.R.


def alike_in_sentences(lang: str) -> str:
    """The same code for all languages whose sentences are split by the same rules."""
    return min(_DOTTED_ORDINALS) if lang in _DOTTED_ORDINALS else ""


def word_traits(words: Words, lang: str) -> Ints:
    """Each word's length and flags, (words,)."""
    kinds, has_ordinals = _KINDS.covering(words.codes), lang in _DOTTED_ORDINALS
    traits, typed = _traits(words.codes, words.edges, kinds, has_ordinals, _ABBREVIATED)
    if len(typed):
        traits[typed] |= [_typed_ending(word, lang) for word in words.take(typed)]
    return traits


def _typed_ending(word: str, lang: str) -> int:
    bare = word.rstrip(CLOSERS)
    is_stop = (not bare.isascii() and _TYPED_STOP.search(bare)) or lang in _LONE_STOPS.get(bare, ())
    return 0 if not is_stop else ENDS if bare == word else MAY_END


def _kind(character: str) -> int:
    """The character's kind in the lowest bits. Above them is its lower case, if it is a cased letter."""
    cased = character.lower() != character.upper()
    is_mark = (character in marks for marks in (STOPS, CLOSERS, CLOSERS + "(„"))
    tests = True, character.islower(), cased, character.isalpha(), character.isdigit(), *is_mark
    lower = ord(character.lower()) if cased and len(character.lower()) == 1 else 0
    return sum(test << bit for bit, test in enumerate(tests)) | lower << _KIND_BITS


_KINDS = CharacterTable.of(_kind)
_ABBREVIATED = np.array(
    [reduce(lambda key, letter: key * _BASE + ord(letter), word, 1) for word in _ABBREVIATIONS]
)


@inlined
def _after_point(stem: Codes, kinds: Codes, has_ordinals: bool, abbreviated: Ints) -> int:
    """Whether the point after `stem` ENDS a sentence, MAY_END one, or does not."""
    length = len(stem)
    if length == 0:
        return ENDS
    is_initial = length == 1 and kinds[stem[0]] & _CASED
    is_ordinal = has_ordinals and length <= _LONGEST_ORDINAL and kinds[stem[0]] & kinds[stem[-1]] & _DIGIT
    is_dotted = 2 <= length <= _LONGEST_DOTTED and stem[-2] == _POINT and kinds[stem[-1]] & _LETTER
    if is_initial or is_ordinal or is_dotted:
        return 0
    if length > _LONGEST_ABBREVIATION:
        return MAY_END if stem[-1] == _POINT else ENDS
    key, matches = 1, 0
    for place in range(length):
        key = key * _BASE + min(int(np.int64(kinds[stem[place]])) >> _KIND_BITS, _BASE - 1)
    for entry in range(len(abbreviated)):
        matches += abbreviated[entry] == key
    # A short word may be an abbreviation that the list lacks.
    return 0 if matches else MAY_END


@kernel
def _traits(
    codes: Codes, edges: Ints, kinds: Codes, has_ordinals: bool, abbreviated: Ints
) -> tuple[Ints, Ints]:
    """Each word's traits, and the words whose last character may stand in for a full stop."""
    traits, typed, count = np.empty(len(edges) - 1, np.int16), np.empty(len(edges) - 1, np.int64), 0
    for word in range(len(traits)):
        start, end = edges[word], edges[word + 1] - 1
        traits[word] = end - start << _FLAG_BITS | (LOWER if kinds[codes[start]] & _SMALL else 0)
        last = end - 1
        while last > start and kinds[codes[last]] & _CLOSER:
            last -= 1
        ending = ENDS if kinds[codes[last]] & _STOP else 0
        if not ending and codes[last] == _POINT:
            while kinds[codes[start]] & _OPENER:
                start += 1
            ending = _after_point(codes[start:last], kinds, has_ordinals, abbreviated)
        elif not ending and codes[last] in _TYPED_MARKS:
            typed[count], count = word, count + 1
        traits[word] |= MAY_END if ending and last < end - 1 else ending
    return traits, typed[:count]


@kernel
def cut_sentences(numbers: Ints, counts: Ints, traits: Ints) -> tuple[Ints, Ints, Ints]:
    """Split texts into sentences.

    `numbers` holds the word numbers and line breaks of all texts, `counts` how many each text has, and
    `traits` a row for each word number. Returns the word numbers without the line breaks, the length of each
    sentence, and each text's count of sentences, words and characters, (texts, 3).
    """
    words, firsts = np.empty_like(numbers), np.empty(len(numbers) + 1, np.int64)
    totals, gathered = np.empty((len(counts), 3), np.int64), np.empty(len(numbers), np.int16)
    # The traits are fetched in a separate loop, so that no look-up waits behind a branch.
    for place in range(len(numbers) if len(traits) else 0):
        look_ahead(traits, numbers, place)
        gathered[place] = traits[np.uint64(max(numbers[place], 0))]
    end = size = sentences = 0
    for text, count in enumerate(counts):
        sentences_before, size_before, characters, end = sentences, size, 0, end + count
        # The characters since the sentence or its last cut began, in this line, and in the line before.
        previous, opens, run, line, last_line = ENDS, 1, 0, 0, 0
        for place in range(np.uint64(end - count), np.uint64(end)):
            number = numbers[place]
            current = 1 << _FLAG_BITS | LINE if number == LINE_END else int(gathered[place])
            follows = previous & (ENDS if current & LOWER else ENDS | MAY_END) != 0
            if previous & LINE:
                is_wrapped = (current & LOWER != 0) | (last_line >= _SHORTEST_WRAPPED) & (
                    last_line <= _LONGEST_WRAPPED
                )
                follows = (last_line == 0) | (not is_wrapped)
            opens, run = opens | follows, run & int(follows) - 1
            if run >= MAX_SENTENCE:
                opens, run = 1, run - MAX_SENTENCE
            previous, run = current, run + (current >> _FLAG_BITS) + 1
            if number == LINE_END:
                characters, last_line, line = characters + line, line, 0
            else:
                words[np.uint64(size)], firsts[np.uint64(sentences)] = number, size
                size, sentences, opens = size + 1, sentences + opens, 0
                line += (current >> _FLAG_BITS) + 1
        totals[text, 0], totals[text, 1] = sentences - sentences_before, size - size_before
        totals[text, 2] = characters + line - totals[text, 1]
    firsts[sentences] = size
    for sentence in range(sentences):
        firsts[sentence] = firsts[sentence + 1] - firsts[sentence]
    return words[:size], firsts[:sentences], totals
