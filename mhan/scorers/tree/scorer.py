"""The scorer of a large label set: a label tree, with the labels' names found in the text."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.decision.scores import Signals, all_labels, candidate_pairs, signal_of_pairs
from mhan.kernels.checks import check_array, check_indices, require
from mhan.kernels.ragged import Floats, Ints, bounds, tally_lists
from mhan.scorers.base import Attribution, Batch, Scorer, Sizes, State, Task, TracedBatch, UsualWeight
from mhan.scorers.linear.features import Bag, Bags, locate_terms
from mhan.scorers.linear.space import FeatureSpace, WordFeatures
from mhan.scorers.tree.candidates import Search
from mhan.scorers.tree.label_counts import LabelCounts
from mhan.scorers.tree.learning import TreeParts, fit_parts, update_parts, with_labels
from mhan.scorers.tree.names import NameIndex
from mhan.scorers.tree.names.reliability import reliabilities
from mhan.scorers.tree.rows import heaviest_of_bags, term_shares
from mhan.scorers.tree.searching import margin_gradient
from mhan.scorers.tree.structure import LabelTree
from mhan.system.arrays import under
from mhan.text.word_cache import Segmented, WordCache

# Where a label's shares nearly cancel out, what they are worth together says little of each one.
_WORTH_OF_A_MARGIN = (0.2, 5)


class _Design(NamedTuple):
    """`terms` (documents, terms) @ `features` (terms, features). `kinds` are the words, then the runs."""

    terms: csr_array
    features: csr_array
    kinds: list[Ints]


@dataclass(frozen=True, eq=False)
class TreeScorer(Scorer):
    """Scores a large label set, for all its languages. Names, numbers and cognates help even untrained
    ones."""

    parts: TreeParts

    kind = "tree"
    usual_weights = {"tree": UsualWeight(trained=0.8, untrained=0.8, short=0.8)}  # noqa: RUF012
    multilingual = True
    learns_words = True
    # These describe a document as a whole, and so are no word's evidence.
    signals_of_a_document: ClassVar[tuple[str, ...]] = ("tree_best", "expected_names", "length")

    @classmethod
    def fit(cls, task: Task) -> Self:
        return cls(fit_parts(task))

    def learn(self, task: Task) -> Self:
        return replace(self, parts=update_parts(self.parts, task))

    def with_labels(self, label_set: LabelSet) -> Self:
        parts = with_labels(self.parts, label_set)
        return self if parts is self.parts else replace(self, parts=parts)

    def propose(self, batch: Batch) -> Ints:
        return self._search(batch).proposals()

    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        if candidates is None:
            candidates = all_labels(len(batch.documents), self.parts.tree.labels)
        return self._signals(self._search(batch), candidates)

    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        """Attribute by ablation, since a stacker is not linear. The names' signals are removed, and then the
        tree's. What the log-odds lose each time is divided among the words behind those signals."""
        labels, matches = attribution.labels, self._search(batch).matches
        blank = self._signals(
            self._new_search(WordCache("").segment([Document("")])), attribution.candidates[None]
        )
        of_words = {name: signal for name, signal in blank.items() if name not in self.signals_of_a_document}
        of_names = {name: signal for name, signal in blank.items() if name.startswith("name_")}
        whole, unnamed, wordless = map(attribution.log_odds, ({}, of_names, of_words))
        shares = batch.by_word(*self._margin_shares(batch, labels))
        totals = shares.sum(axis=0)
        worth = np.divide(unnamed - wordless, totals, out=np.ones_like(totals), where=totals != 0)
        evidence = shares * worth.clip(*_WORTH_OF_A_MARGIN)
        for match, number in np.argwhere(matches.labels[:, None] == labels):
            words = (batch.spans[:, 0] < matches.ends[match]) & (batch.spans[:, 1] > matches.starts[match])
            evidence[words, number] += (whole - unnamed)[number] / max(words.sum(), 1)
        return evidence

    def state(self) -> State:
        space, columns, tree, names, counts = self.parts
        entry, arrays = space.state()
        for prefix, part in (("tree", tree), ("names", names), ("counts", counts)):
            arrays |= {f"{prefix}.{name}": array for name, array in part.arrays().items()}
        return State(entry, arrays | {"feature_columns": columns})

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        space, columns = FeatureSpace.from_state(state), state.arrays["feature_columns"]
        tree, names = LabelTree(**under("tree", state.arrays)), NameIndex(**under("names", state.arrays))
        check_array(columns, "feature_columns", np.int32, space.buckets.shape)
        check_indices(columns, "feature_columns", len(columns))
        require(len(columns) <= 64 * tree.present.shape[1], "tree.present: too few features")
        require(tree.labels == len(names.found) == sizes.labels, "the tree has other labels than its set")
        counts = LabelCounts.from_arrays(under("counts", state.arrays), sizes.labels)
        return cls(TreeParts(space, columns, tree, names, counts))

    def parameters(self) -> dict[str, int]:
        return {"lexical": self.parts.tree.codes.size}

    def _search(self, batch: Batch) -> Search:
        return batch.once(self, lambda: self._new_search(batch.segmented))

    def _new_search(self, segmented: Segmented) -> Search:
        (table, bags), columns = self._bags(segmented), self.parts.columns
        of_words = Bag(*tally_lists(table.features, *bags.words, len(columns)))
        rows = heaviest_of_bags(of_words, bags.runs, self.parts.space.scales, columns)
        return Search(self.parts.tree, self.parts.names, self._reliabilities, rows, segmented.documents)

    def _signals(self, search: Search, candidates: Ints) -> dict[str, Floats]:
        signals = search.signals(*candidate_pairs(candidates), self.parts.counts)
        return {name: signal_of_pairs(values, candidates) for name, values in signals.items()}

    @cached_property
    def _reliabilities(self) -> Floats:
        return reliabilities(self.parts.names)

    def _margin_shares(self, batch: TracedBatch, labels: Ints) -> tuple[Ints, Floats]:
        """Split the margins on the way to each label among the occurrences of the document's terms.

        labels (k,) -> places (occurrences,), shares (occurrences, k).
        """
        space, (terms, features, kinds) = self.parts.space, self._design(batch.segmented)
        row, shares = self._search(batch).rows, np.zeros((terms.shape[1], len(labels)), np.float32)
        for number, label in enumerate(labels.tolist()):
            gradient = margin_gradient(self.parts.tree, row, label)
            shares[terms.indices, number] = term_shares(terms, features, row, gradient)
        located = locate_terms(space.spec, batch.segmented, batch.places, space.find)
        firsts = bounds(np.fromiter(map(len, kinds), int))
        term = np.concatenate(
            [
                first + np.searchsorted(distinct, found)
                for first, distinct, (found, _) in zip(firsts, kinds, located, strict=False)
            ]
        )
        return np.concatenate([places for _, places in located]), shares[term] / np.bincount(term)[term, None]

    def _bags(self, segmented: Segmented) -> tuple[WordFeatures, Bags]:
        table = segmented.cache.table(WordFeatures, space := self.parts.space)
        return table, space.weights(segmented, table.norms.rows, table.hashes.rows)

    def _design(self, segmented: Segmented) -> _Design:
        space, columns = self.parts.space, self.parts.columns
        table, bags = self._bags(segmented)
        (words, by_word), (runs, by_run) = _over_distinct(bags.words), _over_distinct(bags.runs)
        blocks = [
            csr_array(
                (space.scales[features], columns[features], bounds(counts)), shape=(len(counts), len(columns))
            )
            for features, counts in (table.features[words], (runs, np.ones(len(runs), np.intp)))
        ]
        return _Design(hstack([by_word, by_run], format="csr"), vstack(blocks, format="csr"), [words, runs])


def _over_distinct(bag: Bag) -> tuple[Ints, csr_array]:
    """Give a bag's distinct terms, and its weights as a matrix (documents, distinct terms)."""
    distinct, columns = np.unique(bag.terms, return_inverse=True)
    return distinct, csr_array(
        (bag.weights, columns, bounds(bag.lengths)), shape=(len(bag.lengths), len(distinct))
    )
