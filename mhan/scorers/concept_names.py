"""Find a vocabulary's unused concepts, those without a training document, by their names in the text.

A name is looked up in a trie, so scoring takes no longer for a hundred thousand concepts than for ten.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.decision.scores import IMPOSSIBLE, OVERRIDE, PADDING, Signals, candidate_pairs, signal_of_pairs
from mhan.kernels.checks import require
from mhan.kernels.ragged import Floats, Ints, rows_among
from mhan.scorers.base import Attribution, Batch, Scorer, Sizes, State, TracedBatch
from mhan.scorers.tree.candidates import likeliest
from mhan.scorers.tree.names import NameIndex, index_names
from mhan.scorers.tree.names.matching import Matches, match_names
from mhan.scorers.tree.names.reliability import learn_reliability

# A logistic regression on a match's `features` starts from these, and is then fitted on dev.
_USUAL_WEIGHTS = {
    "kind": 0.4,
    "in_title": 1.5,
    "early": 2.0,
    "nested": -1.0,
    "count": 1.2,
    "length": 0.7,
    "passed_over": -1.0,
}
_USUAL_BIAS = -7.0
_PROPOSED = 10


@dataclass(frozen=True, eq=False)
class ConceptNameScorer(Scorer):
    """`names` are those of the set's last labels, from the column `first` on."""

    names: NameIndex
    first: int
    weights: Mapping[str, float] = field(default_factory=_USUAL_WEIGHTS.copy)
    bias: float = _USUAL_BIAS

    kind = "concept names"

    @classmethod
    def of(cls, label_set: LabelSet) -> Self:
        return cls(index_names(label_set.spellings()[-label_set.unused :]), len(label_set.learnt))

    def with_experience_of(self, old: "ConceptNameScorer", places: Ints) -> Self:
        """Take over what an older scorer has learnt. `places` (concepts,) are their numbers there, or -1."""
        names = replace(self.names, found=old.names.found[places] * (places >= 0)[:, None, None])
        return replace(self, names=names, weights=old.weights, bias=old.bias)

    def passed_over(self, documents: Iterable[Document]) -> Self:
        """Count the names in these training documents. Editors saw them there and did not use the concept."""
        names = self.names
        for batch in batches(documents):
            names = learn_reliability(
                names, match_names(names, batch), csr_array((len(batch), len(names.found)))
            )
        return replace(self, names=names)

    def features(self, matches: Matches) -> dict[str, Floats]:
        return {
            "kind": matches.kinds.astype(np.float32),
            "in_title": matches.in_title.astype(np.float32),
            "early": 1 / np.log(3 + matches.starts),
            "nested": matches.nested.astype(np.float32),
            "count": np.log1p(matches.counts),
            "length": np.log1p(matches.ends - matches.starts),
            "passed_over": np.log1p(self.names.found[matches.labels].sum(axis=(1, 2))),
        }

    def propose(self, batch: Batch) -> Ints:
        matches, log_odds = self._matches(batch)
        shape = len(batch.documents), self._label_count
        return likeliest(
            csr_array((np.exp(log_odds), (matches.documents, self.first + matches.labels)), shape), _PROPOSED
        )

    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        assert candidates is not None
        (matches, log_odds), (documents, labels) = self._matches(batch), candidate_pairs(candidates)
        found = matches.documents.astype(np.int64) * self._label_count + self.first + matches.labels
        values = np.append(self.bias, log_odds)[rows_among(found, documents * self._label_count + labels)]
        return {OVERRIDE: np.where(candidates == PADDING, IMPOSSIBLE, signal_of_pairs(values, candidates))}

    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        (matches, log_odds), (starts, ends) = self._matches(batch), batch.spans.T
        evidence = np.zeros((len(starts), len(attribution.labels)), np.float32)
        for match, number in np.argwhere(self.first + matches.labels[:, None] == attribution.labels):
            words = (starts < matches.ends[match]) & (ends > matches.starts[match])
            evidence[words, number] = (log_odds[match] - self.bias) / max(words.sum(), 1)
        return evidence

    def with_labels(self, label_set: LabelSet) -> Self:
        return self

    def state(self) -> State:
        return State({"weights": dict(self.weights), "bias": self.bias}, self.names.arrays())

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        names, weights = NameIndex(**state.arrays), state.entry["weights"]
        require(len(names.found) < sizes.labels, "there are more concepts than labels")
        usable = {name: float(weights[name]) for name in _USUAL_WEIGHTS}
        return cls(names, sizes.labels - len(names.found), usable, float(state.entry["bias"]))

    @property
    def _label_count(self) -> int:
        return self.first + len(self.names.found)

    def _matches(self, batch: Batch) -> tuple[Matches, Floats]:
        """Give the names that were found, and the log-odds (matches,) that each one's concept applies."""

        def search() -> tuple[Matches, Floats]:
            features = self.features(matches := match_names(self.names, batch.documents))
            return matches, self.bias + np.sum(
                [self.weights[name] * features[name] for name in features], axis=0
            )

        return batch.once(self, search)
