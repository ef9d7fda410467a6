"""Group documents around terms that are far commoner in them than in a model's training documents.

The term that has burst the most seeds a group, which Rocchio's method then widens to the documents like it.
No two documents are ever compared, so the time grows with their number and no faster.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from mhan.data.document import Document
from mhan.decision.statistics import TermStatistics
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.runtime.terms import document_frequencies, term_counts

# A term is used if it is this many times as common as in training, and seeds a group if it is that many.
RISE, SEED_RISE = 3, 8
_TITLE_REPEATS, _ROUNDS, _TERMS_OF_A_GROUP, _MOST_SEEDS = 6, 3, 50, 200
# A document belongs to a group at this share of its mean similarity, and to the group's core at that share.
_MEMBER_SIMILARITY, _CORE_SIMILARITY = 0.5, 0.7
# A date or a byline is no subject. A subject has several terms that this share of its documents have,
# and that occur mostly in it.
_FEWEST_OWN_TERMS, _OWN_TERM_SHARE, _MOSTLY = 4, 0.08, 0.5


class Bursts(NamedTuple):
    """The sorted `terms` that have risen, how many documents have each, and its `usual` rate in training."""

    terms: Ints
    frequencies: Ints
    usual: Floats
    rises: Floats

    @classmethod
    def of(cls, documents: Sequence[Document], reference: TermStatistics, fewest: float) -> "Bursts":
        frequencies = document_frequencies(documents)
        # Longer documents have more of every term.
        growth = frequencies[reference.terms].sum() / len(documents) / max(float(reference.rates.sum()), 1)
        terms = np.flatnonzero(frequencies >= fewest)
        usual = (reference.rates_of(terms) + reference.floor) * max(growth, 1)
        rises = frequencies[terms] / len(documents) / usual
        return cls(*(array[rises >= RISE] for array in (terms, frequencies[terms], usual, rises)))


class Group(NamedTuple):
    """The `rows` of its documents, the most typical first, and the `weights` of its sorted `terms`.

    `usual_rate` is the share of the training documents that had its main terms.
    """

    rows: Ints
    terms: Ints
    weights: Floats
    usual_rate: float


def find_groups(
    documents: Sequence[Document], reference: TermStatistics, fewest: int, seed_rise: float
) -> Iterator[Group]:
    """Each group has at least the `fewest` documents, and no document is in two."""
    bursts = Bursts.of(documents, reference, max(fewest / 4, 2))
    if not (can_seed := bursts.rises >= seed_rise).any():
        return
    vectors = vstack(list(_vectors(documents, bursts.terms)), format="csr")
    has_term = vectors.T.tocsr().astype(bool).astype(np.float32)
    is_free, free_frequencies = np.ones(len(documents), bool), bursts.frequencies
    for _ in range(_MOST_SEEDS):
        can_seed &= free_frequencies >= np.maximum(fewest / 2, _MOSTLY * bursts.frequencies)
        if not can_seed.any():
            return
        seed = np.argmax(can_seed * free_frequencies * np.log(bursts.rises))
        can_seed[seed] = False
        members = is_free & (has_term[[seed]].toarray()[0] > 0)
        for _ in range(_ROUNDS):
            weights = _centroid(vectors, members, bursts)
            similarity = vectors @ weights
            members = is_free & (similarity >= _MEMBER_SIMILARITY * similarity[members].mean())
        core = np.flatnonzero(members & (similarity >= _CORE_SIMILARITY * similarity[members].mean()))
        inside = has_term @ members
        is_own = inside >= np.maximum(_MOSTLY * bursts.frequencies, _OWN_TERM_SHARE * members.sum())
        if len(core) >= fewest and is_own.sum() >= _FEWEST_OWN_TERMS:
            kept, order = np.flatnonzero(weights), np.argsort(-similarity[core], kind="stable")
            usual_rate = math.exp(np.average(np.log(bursts.usual), weights=weights**2))
            yield Group(core[order], bursts.terms[kept], weights[kept], usual_rate)
            is_free, free_frequencies = is_free & ~members, free_frequencies - inside
        else:
            can_seed &= inside < _MOSTLY * free_frequencies


def _vectors(documents: Sequence[Document], terms: Ints) -> Iterator[csr_array]:
    """Damped counts of these terms. Each row had length 1 with all of its terms."""
    stressed = (Document(each.text, "\n".join([each.title] * (1 + _TITLE_REPEATS))) for each in documents)
    for counts in term_counts(stressed):
        damped = counts.log1p()
        lengths = np.sqrt(damped.power(2).sum(axis=1)).clip(min=np.log(2))
        places = np.searchsorted(terms, damped.indices).clip(max=len(terms) - 1)
        values = damped.data * (terms[places] == damped.indices)
        kept = csr_array((values, places, damped.indptr), shape=(len(lengths), len(terms)))
        kept.eliminate_zeros()
        yield diags_array((1 / lengths).astype(np.float32)) @ kept


def _centroid(vectors: csr_array, members: Flags, bursts: Bursts) -> Floats:
    """A term weighs by its mean in the members, by how far it has risen, and by how few others have it."""
    rows = vectors[np.flatnonzero(members)]
    inside = np.bincount(rows.indices, minlength=len(bursts.terms))
    rises = (inside / rows.shape[0] / bursts.usual).clip(min=1)
    weights = rows.mean(axis=0) * np.log(rises) * inside / bursts.frequencies
    weights[np.argsort(-weights, kind="stable")[_TERMS_OF_A_GROUP:]] = 0
    return weights
