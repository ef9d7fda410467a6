"""Put a vocabulary's unused concepts beside the candidates of the labels that a classifier has learnt."""

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.scores import IMPOSSIBLE, OVERRIDE, UNUSED, Scores, candidate_pairs, candidate_table
from mhan.kernels.ragged import Ints, segment_count, with_ancestors
from mhan.scorers.base import Batch, Scorer


def with_concept_scores(
    scores: Scores, batch: Batch, concepts: Scorer, label_set: LabelSet, wanted: Ints
) -> Scores:
    """Append the candidates of the scorer of `concepts`, which gives only an override, and the `wanted`
    ones."""
    documents, labels, learnt = len(batch.documents), len(label_set), len(label_set.learnt)
    pairs = np.append(concepts.propose(batch), np.arange(documents)[:, None] * labels + wanted)
    if label_set.ancestors:
        rows, columns = candidate_pairs(scores.candidates)
        scored, (above, counts) = rows * labels + columns, label_set.ancestors[pairs % labels]
        # No label is likelier than its ancestors, so a concept is no candidate unless its learnt ones are.
        is_missing = (above < learnt) & ~np.isin(np.repeat(pairs - pairs % labels, counts) + above, scored)
        pairs = np.append(pairs[segment_count(is_missing, counts) == 0], scored)
    pairs = with_ancestors(pairs, label_set.ancestors)
    added = candidate_table(pairs[pairs % labels >= learnt], documents, labels)
    signals = {name: np.pad(signal, ((0, 0), (0, added.shape[1]))) for name, signal in scores.signals.items()}
    before = scores.signals.get(OVERRIDE, np.full(scores.candidates.shape, IMPOSSIBLE, np.float32))
    override = np.where(added >= 0, concepts.score(batch, added)[OVERRIDE], IMPOSSIBLE)
    signals[OVERRIDE] = np.hstack([before, override], dtype=np.float32)
    signals[UNUSED] = np.hstack([np.zeros_like(before), np.ones_like(override)], dtype=np.float32)
    return Scores(np.hstack([scores.candidates, added]), signals, scores.shortness)
