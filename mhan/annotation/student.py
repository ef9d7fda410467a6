"""A student that learns in a second, to say which documents to ask about and which labels to offer."""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from mhan.data.document import Document
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.linear.design import Selection, count
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.tree.rows import heaviest_rows
from mhan.system.progress import tracked

_RIDGE = 1.0
# The student learns from at most so many answers, and varied documents are chosen among so many.
_MOST_LEARNT, _MOST_COMPARED = 5000, 3000
_BLOCK = 1000
# With more labels a document than this, two labels that score alike may both be right.
_SEVERAL_LABELS = 1.5


class Student:
    """Kernel ridge regression on the n-grams of a fixed list of documents, which are known by their rows.

    It learns the difference between the answers and a `prior` (documents, labels), such as a model's
    probabilities. Its scores are estimates of probabilities too.
    """

    def __init__(self, documents: Sequence[Document], prior: csr_array) -> None:
        counts = count(FeatureSpec(), tracked(documents, "Counting words"))
        self._features = heaviest_rows(*counts.design(counts.choose(prior, Selection(by_labels=False))))
        self._prior = prior
        self.learn(np.zeros(0, int), prior[:0])

    def learn(self, rows: Ints, truth: csr_array) -> None:
        """Forget the earlier answers, and learn that these documents have the labels `truth`."""
        rows, truth = rows[:_MOST_LEARNT], truth[:_MOST_LEARNT]
        self._learnt, errors = self._features[rows].T.tocsr(), truth - self._prior[rows]
        self._is_multi_label = (truth if len(rows) else self._prior).sum(axis=1).mean() > _SEVERAL_LABELS
        # Only the labels that an answer or the prior has can get a score.
        self._labels = np.union1d(truth.indices, self._prior.indices)
        kernel = self._kernel(rows) + np.float32(_RIDGE) * np.eye(len(rows), dtype=np.float32)
        self._duals = np.linalg.solve(kernel, errors[:, self._labels].toarray())

    def scores(self, rows: Ints) -> tuple[Ints, Floats]:
        """The labels that it knows (known,), and their scores (rows, known)."""
        return self._labels, self._prior[rows][:, self._labels].toarray() + self._kernel(rows) @ self._duals

    def by_doubt(self, rows: Ints) -> Ints:
        """Sort these documents, the most doubtful first: where the best two labels are close or, if
        documents have several, where even the best is weak."""
        margins = []
        for start in range(0, len(rows), _BLOCK):
            scores = np.pad(self.scores(rows[start : start + _BLOCK])[1], ((0, 0), (2, 0)))
            second, best = np.partition(scores, -2, axis=1)[:, -2:].T
            margins.append(best if self._is_multi_label else best - second)
        return rows[np.argsort(np.concatenate(margins), kind="stable")]

    def varied(self, rows: Ints, wanted: int) -> Ints:
        """Choose documents so that each of `rows` is like one that is chosen or learnt (facility location).

        This takes the typical document of each subject, where the farthest ones would be junk.
        """
        rows = rows[: max(_MOST_COMPARED, wanted)]
        likeness = (self._features[rows] @ self._features[rows].T).toarray()
        covered = (self._features[rows] @ self._learnt).toarray().max(axis=1, initial=0)
        # A document's gain only falls, so an old one is a bound (Minoux 1978).
        gains, chosen = [(-np.inf, place) for place in range(len(rows))], list[int]()
        while gains and len(chosen) < wanted:
            _, place = heapq.heappop(gains)
            gain = float(np.maximum(likeness[place] - covered, 0).sum())
            if gains and -gain > gains[0][0]:
                heapq.heappush(gains, (-gain, place))
            else:
                chosen.append(place)
                covered = np.maximum(covered, likeness[place])
        return rows[chosen]

    def _kernel(self, rows: Ints) -> Floats:
        """(rows, learnt documents). The constant stands for a bias."""
        return (self._features[rows] @ self._learnt).toarray() + np.float32(1)
