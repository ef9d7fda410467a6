"""Search a label tree and the labels' names for some documents, and give each candidate's signals.

A label's signals depend neither on the other documents of the batch, nor on which labels were asked for.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.ragged import Floats, Ints, owners, rows_among
from mhan.scorers.tree.label_counts import LabelCounts
from mhan.scorers.tree.names import NameIndex
from mhan.scorers.tree.names.matching import match_names
from mhan.scorers.tree.rows import largest
from mhan.scorers.tree.searching import Walk, log_likelihoods
from mhan.scorers.tree.structure import NONE, LabelTree
from mhan.text.word_cache import Titled

_FROM_TREE, _FROM_NAMES = 30, 10
# A beam of 10 finds a few more labels, and is much slower.
_BEAM = 4
# A label with a lower chance is not worth a walk down the tree.
_LEAST_CHANCE = 0.03
# This many of the tree's best labels lend evidence to the labels that training often gave beside them.
_LEADERS = 5
_TINY = 1e-3
# This keeps the log-odds of a certain label finite.
_LEAST_DOUBT = 1e-4


class Search:
    """The search for the labels of some documents, whose features are `rows` (documents, features).

    `reliabilities` (labels, 2, kinds) are the chances that a label is right when its name is found.
    """

    def __init__(
        self,
        tree: LabelTree,
        names: NameIndex,
        reliabilities: Floats,
        rows: csr_array,
        documents: Sequence[Titled],
    ) -> None:
        self.rows, self._documents, self._names = rows, documents, names
        self._shape = len(documents), tree.labels
        self._walk = Walk(tree, rows)
        self._best, self._best_scores = self._walk.search(candidates=_FROM_TREE, beam=_BEAM)
        self.matches = found = match_names(names, documents)
        self._chances = reliabilities[found.labels, found.in_title.astype(np.intp), found.kinds]
        self._named = csr_array((self._chances, (found.documents, found.labels)), shape=self._shape)

    def proposals(self) -> Ints:
        """List the candidates, as pairs `document * labels + label`."""
        documents, labels = self._shape
        by_tree = (np.arange(documents)[:, None] * labels + self._best)[self._best != NONE]
        return np.concatenate([by_tree, likeliest(self._named, _FROM_NAMES)])

    def signals(self, documents: Ints, labels: Ints, counts: LabelCounts) -> dict[str, Floats]:
        """Give the signals of pairs of a document and a label. The arguments and each signal are (pairs,)."""
        margins = self._walk.path_margins(documents, labels)
        path, best = log_likelihoods(margins).sum(axis=1), self._best_scores.T.take(documents, axis=1)
        leaders = np.maximum(self._best[:, :_LEADERS], 0), np.exp(self._best_scores[:, :_LEADERS])
        return {
            "tree": path - np.log(_LEAST_DOUBT - np.expm1(path)),
            "tree_path": path,
            "tree_leaf": margins[:, -1],
            "tree_best": best[0],
            "rank": np.log1p((best > path + _TINY).sum(axis=0, dtype=np.uint8), dtype=float),
            "support": np.log1p(counts.support[labels]),
            "trend": counts.trend[labels],
            "since_first_use": counts.ages[0, labels],
            "since_last_use": counts.ages[1, labels],
            "companions": np.sqrt(counts.lent(*leaders, documents, labels)),
            "expected_names": np.log1p(self._named.sum(axis=1))[documents],
            "length": np.log1p([len(document.full_text) for document in self._documents])[documents],
            **self._name_signals(documents * self._shape[1] + labels),
        }

    def _name_signals(self, pairs: Ints) -> dict[str, Floats]:
        """Give the signals of name matches. Each is 0 where the label's name was not found."""
        found = self.matches
        of_match = {
            "name_chance": np.log1p(self._chances / _TINY),
            "name_kind": found.kinds + 1,
            "name_in_title": found.in_title,
            "name_early": 1 / np.log(3 + found.starts),
            "name_nested": found.nested,
            "name_count": np.log1p(found.counts),
            "name_coverage": found.coverage,
            "name_length": np.log1p(found.ends - found.starts),
            "name_found": np.log1p(np.einsum("ijk->i", self._names.found.take(found.labels, axis=0))),
        }
        match = rows_among(found.documents.astype(np.int64) * self._shape[1] + found.labels, pairs)
        return {name: np.append(0, values).take(match) for name, values in of_match.items()}


def likeliest(chances: csr_array, count: int) -> Ints:
    """List each document's best labels by `chances` (documents, labels), as `document * labels + label`."""
    best = largest(chances, count)
    return (owners(np.diff(best.indptr)) * best.shape[1] + best.indices)[best.data >= _LEAST_CHANCE]
