"""What each member says of some documents under one label set."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.calibration import Member, Scores
from mhan.kernels.ragged import Floats, Ints, segment_max, with_ancestors
from mhan.model import Term
from mhan.scorers.linear.term import LexicalTerm
from mhan.text.word_cache import Segmented
from mhan.weights import Linear

# By themselves, the networks propose this many labels of a large set, for so many documents at a time.
_NETWORK_CANDIDATES, _DOCUMENTS_AT_ONCE = 100, 128
# Beside a tree, a label's logit is compared with the best among the tree's first so many.
_LEADERS = 10


class Encoded(NamedTuple):
    """A network's document `vectors` (documents, width), and its `head` for the label set."""

    vectors: Floats
    head: Linear

    def logits_at(self, documents: Ints, labels: Ints) -> Floats:
        """For pairs of `documents` and `labels`, (pairs,)."""
        weight, bias = self.head
        return np.einsum("pw,pw->p", weight[labels], self.vectors[documents]) + bias[labels]


def member_scores(
    label_set: LabelSet,
    networks: Mapping[str, Encoded],
    term: Term | None,
    segmented: Segmented,
    wanted: Ints | None = None,
) -> Scores:
    """`networks` are by member. A large set's candidates include `wanted` (documents, k)."""
    count = len(segmented.documents)
    if term is None and label_set.tree:
        return _by_networks(label_set, networks, count, wanted)
    if term is None or isinstance(term, LexicalTerm):
        logits = {name: own.head(own.vectors) for name, own in networks.items()}
        return Scores.of_all_labels(logits | ({Member.LEXICAL: term.margins(segmented)} if term else {}))
    documents, labels, evidence, _ = term.candidates(segmented, wanted, label_set.ancestors)
    leads, lengths = evidence["tree_rank"] < np.log1p(_LEADERS - 0.5), np.bincount(documents, minlength=count)
    for name, network in networks.items():
        own = network.logits_at(documents, labels)
        best = segment_max(np.where(leads, own, -np.inf), lengths)
        evidence = evidence | {f"{name}": own, f"{name}_gap": own - best[documents]}
    return Scores.of_pairs(count, documents, labels, evidence)


def _by_networks(
    label_set: LabelSet, networks: Mapping[str, Encoded], count: int, wanted: Ints | None
) -> Scores:
    """The head of a large set learns a softmax, so its score is a log-probability."""
    kept = min(_NETWORK_CANDIDATES, len(label_set))
    best, totals = np.empty((count, kept), np.intp), {name: np.empty(count, np.float32) for name in networks}
    for first in range(0, count, _DOCUMENTS_AT_ONCE):
        block = slice(first, first + _DOCUMENTS_AT_ONCE)
        logits = {name: own.head(own.vectors[block]) for name, own in networks.items()}
        best[block] = np.argpartition(sum(logits.values()), -kept, axis=1)[:, -kept:]
        for name, own in logits.items():
            peaks = own.max(axis=1)
            totals[name][block] = peaks + np.log(np.exp(own - peaks[:, None]).sum(axis=1))
    listed = best if wanted is None else np.hstack([best, wanted])
    keys = np.arange(count)[:, None] * len(label_set) + listed
    documents, labels = np.divmod(with_ancestors(keys.ravel(), label_set.ancestors), len(label_set))
    scores = {
        name: own.logits_at(documents, labels) - totals[name][documents] for name, own in networks.items()
    }
    return Scores.of_pairs(count, documents, labels, scores)
