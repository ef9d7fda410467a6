"""Which words of a vector file are kept."""

import logging
from collections.abc import Collection
from pathlib import Path
from unicodedata import normalize

from mhan.embeddings.words import spellings
from mhan.errors import MhanError

logger = logging.getLogger(__name__)

# word2vec cuts long words in the middle of a character, so sound files have a few that are not UTF-8.
_TOLERATED_UNREADABLE = 0.01


class Selection:
    """Takes the first `max_words` words offered, and any later one that the runs in `keep` need."""

    def __init__(self, path: Path, max_words: int, keep: Collection[str]) -> None:
        self.path = path
        self.words: dict[str, None] = {}
        self._max_words = max_words
        self._needed = spellings(keep)
        self._offered = 0
        self._left_out: dict[str, list[int]] = {}

    @property
    def complete(self) -> bool:
        return len(self.words) >= self._max_words and not self._needed

    def take(self, raw: bytes, place: int) -> bool:
        """Whether the word is kept. `place` is its line, or its position in a binary file."""
        self._offered += 1
        try:
            word = normalize("NFC", raw.decode())
        except UnicodeDecodeError:
            return self._leave_out("are not UTF-8", place)
        if len(self.words) >= self._max_words and word not in self._needed:
            return False
        if word in self.words:
            return self._leave_out("repeat an earlier word", place)
        if not word or " " in word or "\n" in word:
            return self._leave_out("are empty or hold a space", place)
        self.words[word] = None
        self._needed.discard(word)
        return True

    def report(self, unit: str) -> None:
        """Say what was left out; `unit` names what a place counts."""
        unreadable = self._left_out.get("are not UTF-8", [])
        if len(unreadable) > _TOLERATED_UNREADABLE * self._offered:
            raise MhanError(
                f"{self.path}: {len(unreadable):,} words are not UTF-8, the first at {unit} {unreadable[0]}; "
                "convert the file to UTF-8"
            )
        if not self.words:
            raise MhanError(f"{self.path} holds no vectors; each line should be a word and then its numbers")
        for reason, places in self._left_out.items():
            first = f"{unit} {places[0]}"
            logger.warning(f"{self.path}: left out {len(places):,} word(s) that {reason}, first at {first}")

    def _leave_out(self, reason: str, place: int) -> bool:
        self._left_out.setdefault(reason, []).append(place)
        return False
