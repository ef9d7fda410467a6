"""Short texts: how short one is, and the headline-sized openings of a long one."""

import unicodedata

import numpy as np

from mhan.data.document import Document
from mhan.kernels.ragged import Floats
from mhan.scorers.base import Batch, Labelled

# Sizes are in bytes of UTF-8 without spaces, in which a headline is about as long in every script.
HEADLINE_SIZE = 60
# No text has more characters for each byte of its composed form.
_CHARACTERS_A_BYTE = 1.5


def shortness(batch: Batch, limit: int) -> Floats:
    """Rate each document from 1 for a headline down to 0 for a text of `limit` bytes."""

    def measure() -> Floats:
        sizes = batch.segmented.characters.astype(np.float32)
        for row in np.flatnonzero(sizes < _CHARACTERS_A_BYTE * limit).tolist():
            if not (text := batch.documents[row].full_text).isascii():
                sizes[row] = len(unicodedata.normalize("NFC", "".join(text.split())).encode())
        shares = np.log(limit / sizes.clip(HEADLINE_SIZE)) / np.log(limit / HEADLINE_SIZE)
        return np.where(sizes < limit, shares, 0).astype(np.float32)

    return batch.once(("shortness", limit), measure)


def labelled_openings(labelled: Labelled, count: int) -> Labelled:
    """Cut up to `count` openings from each document, and give each that document's labels."""
    pieces = [openings(document, count) for document in labelled.documents]
    rows = np.repeat(np.arange(len(pieces)), np.fromiter(map(len, pieces), int))
    return Labelled([piece for of_document in pieces for piece in of_document], labelled.targets[rows])


def openings(document: Document, count: int) -> list[Document]:
    """Give the title, and then the start of the text in pieces of a headline's size, up to `count` in all."""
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
    return [Document(piece) for piece in pieces]
