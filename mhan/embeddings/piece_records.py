"""Read a SentencePiece model's file. It is a protocol buffer: a record for each piece, then the settings."""

import numpy as np

from mhan.kernels.checks import check_array, check_offsets, require
from mhan.kernels.ragged import Flags, Floats, Ints, as_ints, bounds, ranges
from mhan.system.arrays import Bytes

# A record is a tag and its length; a tag, a length and the piece; a tag and its score; and its type, unless
# that is normal. Each length fits one byte.
_RECORD_TAG, _HEAD_BYTES, _SCORE_BYTES, _NORMAL = 0x0A, 4, 5, 1


class PieceRecords:
    """`edges` (pieces + 1,) are where the records of `model` start, and then where its settings do."""

    def __init__(self, model: Bytes, edges: Ints) -> None:
        check_array(model, "the tokenizer", np.uint8, (None,))
        check_array(edges, "the tokenizer's records", np.integer, (None,))
        require(len(edges) > 1 and edges[-1] < len(model), "the tokenizer lacks its pieces or its settings")
        check_offsets(edges, "the tokenizer's records", edges[-1])
        self.model, self.edges = model, as_ints(edges)
        self.settings = model[edges[-1] :].tobytes()

    @staticmethod
    def find_edges(model: bytes) -> Ints:
        edges = [0]
        while model[edges[-1]] == _RECORD_TAG:
            edges.append(edges[-1] + 2 + model[edges[-1] + 1])
        return np.array(edges, np.int32)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def read(self) -> tuple[list[str], Floats, Flags]:
        """Each piece's text and score, and whether it is normal, as opposed to a marker such as `<unk>`."""
        model, starts, limits = self.model, self.edges[:-1] + _HEAD_BYTES, self.edges[1:]
        require((starts < limits).all(), "a record of the tokenizer is too short")
        sizes = model[starts - 1].astype(np.int64)
        ends = starts + sizes
        require((ends + _SCORE_BYTES <= limits).all(), "a piece of the tokenizer runs past its record")
        scores = model[ends[:, None] + np.arange(1, _SCORE_BYTES)].view("<f4")[:, 0]
        check_array(scores, "the tokenizer's scores")
        joined = model[ranges(starts, sizes + 1)]
        joined[bounds(sizes + 1)[1:] - 1] = 0
        texts = joined.tobytes().decode().split("\0")[:-1]
        require(len(texts) == len(self) and sizes.all(), "a piece of the tokenizer is empty or holds NUL")
        return texts, scores, (ends + _SCORE_BYTES == limits) | (model[limits - 1] == _NORMAL)
