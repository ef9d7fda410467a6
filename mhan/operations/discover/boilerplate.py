"""Take out the sentences that many documents repeat, since a new footer is no new subject."""

import re
from collections import Counter
from collections.abc import Sequence

from mhan.data.document import Document
from mhan.runtime.terms import OPENING_CHARACTERS

_SENTENCE_END = re.compile(r"(?<=[\n。])|(?<=[.!?] )")
_FEWEST_REPEATS, _SHORTEST_SENTENCE = 5, 12


def plain_openings(documents: Sequence[Document]) -> list[Document]:
    """Each document's title and opening. A text that has nothing but repeated sentences keeps them."""
    # A repeated sentence is cut at a different place in each opening, so twice as much is read.
    sentences = [_SENTENCE_END.split(document.text[: 2 * OPENING_CHARACTERS]) for document in documents]
    repeats = Counter(key for parts in sentences for key in {hash(part.strip()) for part in parts})

    def is_original(sentence: str) -> bool:
        return len(sentence) < _SHORTEST_SENTENCE or repeats[hash(sentence.strip())] < _FEWEST_REPEATS

    texts = ("".join(filter(is_original, parts)).strip() for parts in sentences)
    return [
        Document((text or document.text)[:OPENING_CHARACTERS], document.title).without_addresses()
        for text, document in zip(texts, documents, strict=True)
    ]
