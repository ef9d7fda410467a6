"""Find a vocabulary's unused concepts, those without a training document, by their names in the text.

A name is looked up in a trie, so scoring takes no longer for a hundred thousand concepts than for ten.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from mhan.data.batching import batches
from mhan.data.label_set import LabelSet
from mhan.decision.scores import IMPOSSIBLE, OVERRIDE, PADDING, Signals, candidate_pairs, signal_of_pairs
from mhan.kernels.checks import require
from mhan.kernels.ragged import Floats, Ints, rows_among
from mhan.scorers.base import Attribution, Batch, Labelled, Scorer, Sizes, State, TracedBatch
from mhan.scorers.prototypes import CORRECTED_LOG_ODDS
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
# This keeps a count within 32 bits.
_MOST_LOG_COUNT = 20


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
        is_old = (places >= 0)[:, None, None]
        found, right = old.names.found[places] * is_old, old.names.right[places] * is_old
        names = replace(self.names, found=found, right=right)
        return replace(self, names=names, weights=old.weights, bias=old.bias)

    def counted_in(self, train: Labelled) -> Self:
        """Count how often editors saw each name in a document and passed its concept over. The targets are
        (documents, concepts)."""
        names, start = self.names, 0
        for batch in batches(train.documents):
            truth = train.targets.values[start : start + len(batch)]
            names, start = learn_reliability(names, match_names(names, batch), truth), start + len(batch)
        return replace(self, names=names)

    def corrected(self, corrections: Labelled) -> Self:
        """Count a wrongly given concept as passed over so often that its document no longer gets it. The
        targets are (documents, concepts)."""
        matches = match_names(self.names, list(corrections.documents))
        features, log_odds = self.features(matches), self._log_odds(matches)
        given = np.flatnonzero(log_odds > 0)
        values, known = corrections.targets.dense(matches.labels[given])
        wrong = given[(known & (values == 0))[matches.documents[given], np.arange(len(given))]]
        now = features["passed_over"][wrong]
        needed = now + (CORRECTED_LOG_ODDS - log_odds[wrong]) / self.weights["passed_over"]
        added = np.zeros(len(self.names.found), np.int32)
        np.maximum.at(added, matches.labels[wrong], np.exp(needed.clip(max=_MOST_LOG_COUNT)) - np.exp(now))
        found = self.names.found.copy()
        found[:, 0, 0] += added
        return replace(self, names=replace(self.names, found=found))

    def features(self, matches: Matches) -> dict[str, Floats]:
        found, right = self.names.found, self.names.right
        return {
            "kind": matches.kinds.astype(np.float32),
            "in_title": matches.in_title.astype(np.float32),
            "early": 1 / np.log(3 + matches.starts),
            "nested": matches.nested.astype(np.float32),
            "count": np.log1p(matches.counts),
            "length": np.log1p(matches.ends - matches.starts),
            "passed_over": np.log1p((found[matches.labels] - right[matches.labels]).sum(axis=(1, 2)).clip(0)),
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
            matches = match_names(self.names, batch.documents)
            return matches, self._log_odds(matches)

        return batch.once(self, search)

    def _log_odds(self, matches: Matches) -> Floats:
        weighted = [self.weights[name] * values for name, values in self.features(matches).items()]
        return self.bias + np.sum(weighted, axis=0)
