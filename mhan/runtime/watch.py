"""Under `auto`, notice that documents are no longer like the calibration sample, and withhold labels.

One document cannot show that, so each is judged with those around it. There are two tests. A rank test asks
whether they have less evidence, or fewer known words, than the sample had. And a document is on a new subject
if it is made of terms that have burst among them.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from mhan.data.document import Document
from mhan.decision.abstention import Abstention, Baseline, Guarantee, Traits
from mhan.decision.statistics import TermStatistics
from mhan.kernels.ragged import Flags, Floats, Ints, owners
from mhan.model import Decision
from mhan.runtime.terms import term_counts

# A short window shows a large change soon, and a long one a small change.
_WINDOWS = (16, 64, 256)
# Ranks lie from 0 to 1. Their mean must fall below a half by so many standard errors, and by at least that.
_STANDARD_ERRORS, _LEAST_FALL = 3.5, 0.05
# A term has burst if it is this many times as common as before, in this share of the documents and so many.
_BURST_RISE, _BURST_SHARE, _BURST_DOCUMENTS = 10, 0.02, 5
# A document is on a new subject if this share of its terms have burst.
_NEW_TERM_SHARE = 0.01
# Terms are counted in a table of this size, in which two seldom meet.
_SLOTS = 2**20


class _Seen(NamedTuple):
    ranks: Floats
    slots: Ints


def typicality(evidence: Floats, counts: csr_array, training: TermStatistics | None) -> Floats:
    """Pair each document's evidence with the share of its terms that training had: (documents, 2)."""
    is_known = training.rates_of(counts.indices) > 0 if training else np.zeros(counts.nnz)
    sizes = np.diff(counts.indptr)
    known = np.bincount(owners(sizes), is_known, len(sizes)) / sizes.clip(min=1)
    return np.column_stack([evidence, known]).astype(np.float32)


class Watch:
    """Remembers the latest documents of one route. A text that comes again counts once."""

    def __init__(
        self, guarantee: Guarantee, baseline: Baseline, training: TermStatistics | None, multi_label: bool
    ) -> None:
        self._familiarity, self._baseline, self._training = guarantee.familiarity, baseline, training
        self._multi_label = multi_label
        self._seen: dict[int, _Seen] = {}
        self._frequencies = np.zeros(_SLOTS, np.int32)
        self._lock = threading.Lock()

    def withhold(
        self, decision: Decision, logits: Floats, traits: Traits, documents: Sequence[Document]
    ) -> Decision:
        """Where documents have drifted, only those with strong evidence keep their answers. On a new subject,
        no tag is kept, since an old tag's name in the text is evidence enough for a model to be sure."""
        # Junk gets no label anyway, and says nothing of the documents around it.
        rows = np.flatnonzero(self._familiarity.has_usual_words(traits))
        if not len(rows):
            return decision
        usual = [documents[row].without_addresses() for row in rows.tolist()]
        counts = vstack(list(term_counts(usual)), format="csr")
        evidence = self._familiarity.evidence(traits, logits)[rows]
        best_labels = decision.candidates[rows, logits[rows].argmax(axis=1)]
        ranks = self._baseline.ranks(typicality(evidence, counts, self._training), best_labels)
        with self._lock:
            places = self._add([hash(document.full_text) for document in usual], ranks, counts)
            has_fallen, is_new = self._have_fallen(places), self._are_on_new_subjects(counts)
            self._forget()
        is_weak = evidence < self._baseline.strong_evidence
        withheld = rows[((has_fallen | is_new) & is_weak) | (is_new & self._multi_label)]
        decided, reasons = decision.decided.copy(), list(decision.abstained or ())
        decided[withheld] = False
        for row in withheld.tolist():
            reasons[row] = reasons[row] or Abstention.DRIFTED.value
        return decision._replace(decided=decided, abstained=reasons)

    def _add(self, keys: list[int], ranks: Floats, counts: csr_array) -> Ints:
        """Give each document's place among those that are remembered."""
        for row, key in enumerate(keys):
            if key not in self._seen:
                slots = counts.indices[counts.indptr[row] : counts.indptr[row + 1]] % _SLOTS
                self._seen[key] = _Seen(ranks[row], slots)
                self._frequencies[slots] += 1
        places = {key: place for place, key in enumerate(self._seen)}
        return np.array([places[key] for key in keys])

    def _forget(self) -> None:
        for key in list(self._seen)[: -max(_WINDOWS)]:
            self._frequencies[self._seen.pop(key).slots] -= 1

    def _have_fallen(self, places: Ints) -> Flags:
        totals = np.cumsum([np.zeros(2), *(seen.ranks for seen in self._seen.values())], axis=0)
        has_fallen = np.zeros(len(places), bool)
        for size in {min(size, len(self._seen)) for size in _WINDOWS}:
            starts = (places - size // 2).clip(0, len(self._seen) - size)
            falls = 0.5 - (totals[starts + size] - totals[starts]) / size
            # This is the standard error of Mann and Whitney's statistic.
            error = np.sqrt((1 / size + 1 / self._baseline.terms.documents) / 12)
            has_fallen |= (falls > max(_STANDARD_ERRORS * error, _LEAST_FALL)).any(axis=1)
        return has_fallen

    def _are_on_new_subjects(self, counts: csr_array) -> Flags:
        frequencies, documents = self._frequencies[counts.indices % _SLOTS], len(self._seen)
        common = np.flatnonzero(frequencies >= max(_BURST_DOCUMENTS, _BURST_SHARE * documents))
        terms, sample = counts.indices[common], self._baseline.terms
        training = self._training or sample
        usual = np.maximum(sample.rates_of(terms), training.rates_of(terms) + training.floor)
        burst = common[frequencies[common] >= _BURST_RISE * usual * documents]
        rows = owners(np.diff(counts.indptr))[burst]
        return np.bincount(rows, counts.data[burst], counts.shape[0]) > _NEW_TERM_SHARE * counts.sum(axis=1)
