"""Make one table out of several, in which a token's vector says what it means and not what language it is in.

An encoder's input embeddings were never meant to be averaged. All tokens of a language lean the same way, so
the mean of a document mostly gives its language away. The directions in which languages differ are removed
(Yang et al. 2021), and the tables are joined and reduced to their principal components.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.pieces import Pieces
from mhan.kernels.ragged import Floats

# At most so many directions are removed from each table, and at most this share of its width.
_LANGUAGE_DIRECTIONS, _MOST_REMOVED = 60, 0.2
# A language needs this share of the tokens to have a mean of its own.
_LEAST_LANGUAGE_SHARE = 0.0024
# A token counts in its language's mean by this power of its frequency, and less if it is among the commonest.
_FREQUENCY_POWER, _FUNCTION_WORDS = 0.75, 30
# Each component is divided by this power of its standard deviation, where 1 would whiten it fully.
_WHITENING, _LEAST_VARIANCE = 0.3, 1e-3
# The components are found on every so many rows.
_SAMPLING_STEP, _BLOCK = 4, 25_000


def neutral_table(pieces: Pieces, tables: Sequence[tuple[Floats, Table]]) -> Table:
    """Each of the `tables` comes with a weight for each row. The result is as wide as the first."""
    weights, width = _language_weights(pieces), tables[0][1].width
    directions = [_language_directions(table, weights) for _, table in tables]

    def joined(rows: slice) -> Floats:
        blocks = [
            (weight[rows, None], table[rows], axes)
            for (weight, table), axes in zip(tables, directions, strict=True)
        ]
        return np.hstack(
            [weight * unit_rows(block - block @ axes.T @ axes) for weight, block, axes in blocks]
        )

    sample = joined(slice(None, None, _SAMPLING_STEP))
    sample -= (mean := sample.mean(axis=0))
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))
    variances, axes = variances[::-1][:width], axes[:, ::-1][:, :width]
    # An axis may come out with either sign, and every machine should make the same table.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(width)])
    projection = (axes * signs / variances.clip(_LEAST_VARIANCE) ** (_WHITENING / 2)).astype(np.float32)
    blocks = (joined(slice(start, start + _BLOCK)) for start in range(0, len(pieces), _BLOCK))
    return Table.join([Table.quantise(unit_rows((block - mean) @ projection)) for block in blocks])


def _language_weights(pieces: Pieces) -> csr_array:
    """Each token's share (languages, tokens) in the mean of the language that it looks like."""
    import py3langid

    processor, ids = pieces.processor, np.arange(len(pieces))
    texts = (piece.replace("▁", " ") for piece in processor.id_to_piece(ids.tolist()))
    # One or two Latin letters could be of any language.
    codes = [py3langid.classify(f"{text} ")[0] if text[2:] or not text.isascii() else "" for text in texts]
    names, languages, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    frequencies = np.exp(list(map(processor.get_score, ids.tolist()))) * ~np.array(
        processor.is_control(ids.tolist())
    )
    shares = frequencies**_FREQUENCY_POWER * np.log1p(ids / _FUNCTION_WORDS)
    weights = csr_array(
        (shares / np.bincount(languages, shares)[languages].clip(1e-30), (languages, ids)), dtype=np.float32
    )
    return weights[np.flatnonzero((names != "") & (sizes > _LEAST_LANGUAGE_SHARE * len(ids)))]


def _language_directions(table: Table, weights: csr_array) -> Floats:
    """The main axes (directions, width) of the languages' means."""
    count = min(_LANGUAGE_DIRECTIONS, int(_MOST_REMOVED * table.width))
    return np.linalg.svd(weights @ table[:], full_matrices=False)[2][:count]
