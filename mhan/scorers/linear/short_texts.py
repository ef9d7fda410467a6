"""What a classifier of whole articles does differently for a headline or a snippet.

A few words move an SVM's margins so little that its bias decides, and they move a network's logits so far
that it is too sure. So the members are weighed anew, beside a small lexical term that learnt from openings.
"""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mhan.data.document import Document
from mhan.decision.calibration import Member, Scores
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.linear.term import LexicalTerm
from mhan.text.word_cache import Titled

# Sizes are in bytes of UTF-8 without spaces, in which a headline is about as long in every script.
HEADLINE_SIZE = 60
# No text has more characters for each byte of its composed form.
_CHARACTERS_A_BYTE = 1.5


@dataclass(frozen=True, eq=False)
class ShortTexts:
    """For a headline, each member's scores are multiplied by its entry in `factors`, and the lexical
    member gains `weight` times the margins of `term`, and the `shift` (labels,). Without a lexical member,
    the network gains the shift. All of this fades with a text's size, and ends at `limit`."""

    limit: int
    factors: Mapping[str, float]
    shift: Floats
    term: LexicalTerm | None = None
    weight: float = 0

    def shortness(self, documents: Sequence[Titled], characters: Ints) -> Floats:
        """(documents,): 1 for a headline, and 0 from the limit on. `characters` are those of their words."""
        sizes = characters.astype(np.float32)
        for row in np.flatnonzero(characters < _CHARACTERS_A_BYTE * self.limit).tolist():
            if not (text := documents[row].full_text).isascii():
                sizes[row] = len(unicodedata.normalize("NFC", "".join(text.split())).encode())
        shortness = np.log(self.limit / sizes.clip(HEADLINE_SIZE)) / np.log(self.limit / HEADLINE_SIZE)
        return np.where(sizes < self.limit, shortness, 0).astype(np.float32)

    def factor(self, member: str, shortness: Floats) -> Floats:
        return 1 + shortness * np.float32(self.factors.get(member, 1) - 1)

    def adjusted(self, scores: Scores, shortness: Floats, margins: Callable[[LexicalTerm], Floats]) -> Scores:
        """`margins` gives a term's for the documents that have any `shortness`, (those, labels)."""
        members = {name: own * self.factor(name, shortness)[:, None] for name, own in scores.members.items()}
        gain = self.shift + (np.float32(self.weight) * margins(self.term) if self.term else 0)
        rows = np.flatnonzero(shortness)
        members[gaining_member(members)][rows] += shortness[rows, None] * gain
        return Scores(scores.candidates, members)


def gaining_member(members: Mapping[str, object]) -> str:
    return Member.LEXICAL if Member.LEXICAL in members else Member.NETWORK


def openings(document: Document, count: int) -> list[Document]:
    """The title, then the start of the text in pieces of a headline's size; `count` of them at most."""
    pieces, start = [document.title] if document.title.strip() else [], 0
    text = " ".join(document.text.split(maxsplit=count * HEADLINE_SIZE)[: count * HEADLINE_SIZE])
    text += " " * (" " in text)
    while len(pieces) < count and start < len(text):
        piece = text[start : start + HEADLINE_SIZE].encode()[:HEADLINE_SIZE].decode(errors="ignore")
        end = start + len(piece)
        # A word that was begun is finished, unless the script has no spaces.
        space = text.find(" ", end, end + HEADLINE_SIZE // 4)
        end = end if space < 0 else space
        pieces.append(text[start:end])
        start = end + (space >= 0)
    return [Document(own) for own in pieces]
