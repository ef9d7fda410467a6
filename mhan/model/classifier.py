"""The one place where scorers, a combiner, thresholds and a guarantee are put together."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.abstention import Abstention, Guarantee, Traits
from mhan.decision.combiner import Combiner, padded_with_median
from mhan.decision.hierarchy import Hierarchy
from mhan.decision.scores import (
    IMPOSSIBLE,
    OVERRIDE,
    PADDING,
    SKIPPED,
    Scores,
    Signals,
    all_labels,
    candidate_table,
    sigmoid,
    softmax,
)
from mhan.decision.stacker import gaps
from mhan.decision.thresholds import USUAL_THRESHOLD, decide
from mhan.errors import MhanError
from mhan.kernels.ragged import Flags, Floats, Ints, with_ancestors
from mhan.model.unused_concepts import with_concept_scores
from mhan.scorers.base import Attribution, Batch, Scorer, TracedBatch
from mhan.scorers.linear.openings import shortness

# A signal that is weighed alone starts at this weight.
_USUAL_ALONE = 0.8


class Decision(NamedTuple):
    """The labels that some documents get. `candidates` (label columns), their `probabilities` and the flags
    `decided` are (documents, candidates).

    Where only guaranteed labels were asked for, `abstained` says for each document why it has no answer.
    """

    candidates: Ints
    probabilities: Floats
    decided: Flags
    abstained: list[str | None] | None = None


class LogitProfile(NamedTuple):
    """What the logits look like in the training languages, to compare a new language's with.

    `background` (labels,) is a label's logit where it does not apply. `means` (labels, labels) has the mean
    centred logits of each class, for a small single-label set.
    """

    background: Floats | None = None
    means: Floats | None = None

    def widened(self, labels: int) -> "LogitProfile":
        return LogitProfile(
            *(None if array is None else np.pad(array, (0, labels - len(array)), "mean") for array in self)
        )


class Cascade(NamedTuple):
    """Says which documents the costly scorers are asked about, and how many `passages` they read of each.

    They are asked if one of a document's `Classifier.margins` under the `gate` is below the `cut`. The gate
    combines the fast scorers' signals, and its bias is moved so that each label's threshold is a logit of 0.
    Neither calibration nor merging and retiring labels changes what the gate says. So a guarantee is used on
    the same scores that it was found on, and an edit moves no other label's score.
    """

    gate: Combiner
    cut: float
    passages: int


@dataclass(frozen=True, eq=False)
class Classifier:
    """Gives the labels of one set to the documents of one language, or of all untrained ones.

    If the set is large, the scorers of the kinds in `proposers` choose the candidates; without any, every
    label is scored. `thresholds` are (labels,). `mhan calibrate` adds a `guarantee`, and adaptation reads the
    `profile`. Where several labels may apply, a document gets its `fewest_labels` best ones. The scorer of
    `concepts` finds the set's unused concepts, which the other scorers and the combiner do not know. With a
    `cascade`, the costly scorers propose nothing, and score only the documents that the others are unsure of.
    """

    label_set: LabelSet
    scorers: tuple[Scorer, ...]
    combiner: Combiner
    thresholds: Floats
    proposers: tuple[str, ...] = ()
    guarantee: Guarantee | None = None
    profile: LogitProfile = field(default_factory=LogitProfile)
    fewest_labels: int = 1
    concepts: Scorer | None = None
    cascade: Cascade | None = None

    @classmethod
    def unfitted(
        cls, label_set: LabelSet, scorers: tuple[Scorer, ...], proposers: tuple[str, ...], *, trained: bool
    ) -> "Classifier":
        """Make a classifier with the default weights, which differ for a `trained` language and any other.

        Until a large set has a stacker, only the signals of its proposers are weighed.
        """
        weighed = [scorer for scorer in scorers if scorer.kind in proposers or not proposers]
        weights = {
            name: usual.trained if trained else usual.untrained
            for scorer in weighed
            for name, usual in scorer.usual_weights.items()
        }
        weights = dict.fromkeys(weights, _USUAL_ALONE) if len(weights) == 1 else weights
        zeros = np.zeros(len(label_set), np.float32)
        return cls(label_set, scorers, Combiner(weights, zeros), zeros + USUAL_THRESHOLD, proposers)

    @cached_property
    def learnt(self) -> "Classifier":
        """The classifier without the unused concepts."""
        label_set = self.label_set.learnt
        return replace(self, label_set=label_set, thresholds=self.thresholds[: len(label_set)], concepts=None)

    def with_concepts(self, label_set: LabelSet, concepts: Scorer | None) -> "Classifier":
        """Add the unused concepts that `label_set` has after this classifier's labels, with their scorer."""
        thresholds = padded_with_median(self.thresholds, len(label_set))
        return replace(self, label_set=label_set, thresholds=thresholds, concepts=concepts)

    def usual_share(self) -> float:
        """Give the factor that would scale the sum of the combiner's weights to that of their defaults."""
        usual = {
            name: weight.trained for scorer in self.scorers for name, weight in scorer.usual_weights.items()
        }
        return sum(usual.get(name, 0) for name in self.combiner.weights) / sum(self.combiner.weights.values())

    def without_cascade(self) -> "Classifier":
        """Give the classifier that asks all of its scorers about every document."""
        return replace(self, combiner=replace(self.combiner, fast=None), cascade=None)

    def without_costly(self, combiner: Combiner | None = None) -> "Classifier":
        """Give a classifier of the fast scorers alone, with this `combiner` or else the default weights."""
        scorers = tuple(scorer for scorer in self.scorers if not scorer.costly)
        proposers = tuple(scorer.kind for scorer in scorers if scorer.kind in self.proposers)
        combiner = combiner or self.unfitted(self.label_set, scorers, proposers, trained=True).combiner
        return replace(self, scorers=scorers, proposers=proposers, combiner=combiner, cascade=None)

    def score(self, batch: Batch, wanted: Ints | None = None) -> Scores:
        """Run the scorers on a batch. The `wanted` labels (k,) get scores even if no scorer proposes them."""
        return self._without_hidden(self._score(batch, wanted))

    def logits(self, scores: Scores) -> Floats:
        """Combine the scores into logits (documents, candidates)."""
        logits = self.combiner.logits(scores)
        if OVERRIDE not in scores.signals:
            return logits
        rival = 0 if self.label_set.multi_label else _others(logits, scores).max(axis=1, keepdims=True)
        return np.where(
            scores.candidates == PADDING, logits, np.maximum(logits, rival + scores.signals[OVERRIDE])
        )

    def margins(self, scores: Scores) -> Floats:
        """Give how far each logit (documents, candidates) must move to change its document's labels.

        A label is given for being the best one or, where several may apply, for a logit above 0.
        """
        logits = self.logits(scores)
        best = logits.max(axis=1, keepdims=True)
        behind = best - logits
        np.put_along_axis(behind, logits.argmax(axis=1, keepdims=True), -IMPOSSIBLE, axis=1)
        if not self.label_set.multi_label:
            return behind
        return np.where((best > 0) | self.label_set.may_be_empty, abs(logits), behind)

    def probabilities(self, logits: Floats, candidates: Ints) -> Floats:
        """Turn logits into probabilities (documents, candidates). No label is likelier than its ancestors."""
        if np.isnan(probabilities := (sigmoid if self.label_set.multi_label else softmax)(logits)).any():
            raise MhanError("the model's scores are not numbers, so its weights are damaged; train it again")
        hierarchy = self._hierarchy(candidates)
        return hierarchy.capped(probabilities, self.label_set.late_parents) if hierarchy else probabilities

    def decide(self, scores: Scores, threshold: float | None = None) -> Decision:
        """Choose each document's labels. A `threshold` replaces the classifier's own thresholds."""
        label_set, candidates = self.label_set, scores.candidates
        probabilities = self.probabilities(self.logits(scores), candidates)
        thresholds = self.thresholds[candidates]
        decided = decide(
            probabilities,
            label_set.multi_label,
            thresholds,
            threshold,
            fewest=0 if label_set.may_be_empty else self.fewest_labels,
        )
        decided &= candidates != PADDING
        hierarchy = self._hierarchy(candidates)
        return Decision(candidates, probabilities, hierarchy.closed(decided) if hierarchy else decided)

    def vouch(self, scores: Scores, traits: Traits, logits: Floats | None = None) -> Decision:
        """Choose only the labels that the precision guarantee covers, and say why other documents get
        none."""
        logits = self.combiner.logits(scores) if logits is None else logits
        probabilities = self.probabilities(logits, scores.candidates)
        if self.guarantee is None:
            reasons: list[str | None] = [Abstention.UNCALIBRATED.value] * len(logits)
            return Decision(scores.candidates, probabilities, np.zeros(logits.shape, bool), reasons)
        given, reasons = self.guarantee.decide(probabilities, logits, traits)
        for row in (
            np.flatnonzero((scores.signals[OVERRIDE] > 0).any(axis=1)) if OVERRIDE in scores.signals else ()
        ):
            given[row], reasons[row] = False, reasons[row] or Abstention.UNCERTAIN.value
        return Decision(scores.candidates, probabilities, given, reasons)

    def evidence(self, batch: TracedBatch, labels: Ints) -> Floats:
        """Give each word's share (words, k) in the log-odds of k labels of one document."""
        unmerged = self._score(batch, labels)
        scores = self._without_hidden(unmerged)
        places = (scores.candidates[0] == labels[:, None]).argmax(axis=1)
        # A merged label has the evidence of its likeliest part.
        (columns,) = unmerged.candidates
        parts = columns[places]

        def log_odds(replaced: Signals) -> Floats:
            return self.logits(scores._replace(signals={**scores.signals, **replaced}))[0, places]

        if self.concepts:
            directions = {OVERRIDE: np.eye(len(labels), dtype=np.float32)}
            shares = self.concepts.evidence(batch, Attribution(parts, parts, directions, log_odds))
            if (is_learnt := parts < len(self.label_set.learnt)).any():
                shares[:, is_learnt] = self.learnt.evidence(batch, labels[is_learnt])
            return shares
        attribution = Attribution(parts, columns, self._directions(scores, places), log_odds)
        asked = dict.fromkeys(self.scorers, batch)
        if self.cascade:
            asked = {scorer: batch for scorer in self.scorers if not scorer.costly}
            if len(rows := np.flatnonzero(scores.signals[SKIPPED][:, 0] == 0)):
                asked = dict.fromkeys(self.scorers, batch.abridged(rows, self.cascade.passages)) | asked
        return np.sum([scorer.evidence(read, attribution) for scorer, read in asked.items()], axis=0)

    def with_labels(self, label_set: LabelSet, changed: Callable[[Scorer], Scorer]) -> "Classifier":
        """Carry the classifier over to an extended or edited label set. `changed` does that for each
        scorer."""
        count, old = len(label_set), self.label_set
        combiner, thresholds = self.combiner.with_labels(count), padded_with_median(self.thresholds, count)
        cascade = self.cascade and self.cascade._replace(gate=self.cascade.gate.with_labels(count))
        # A merged label is given wherever one of its parts was.
        if merged := [pair for pair in label_set.hidden.items() - old.hidden.items() if pair[1] >= 0]:
            parts, wholes = np.array(merged).T
            np.minimum.at(thresholds, wholes, thresholds[parts])
            combiner = combiner.merged(parts, wholes)
        scorers, profile = tuple(map(changed, self.scorers)), self.profile.widened(count)
        return replace(
            self,
            label_set=label_set,
            scorers=scorers,
            combiner=combiner,
            thresholds=thresholds,
            profile=profile,
            cascade=cascade,
        )

    def _score(self, batch: Batch, wanted: Ints | None = None) -> Scores:
        """Score the candidates. In a large set they include the `wanted` labels and every candidate's
        ancestors."""
        if self.concepts:
            wanted = with_ancestors(np.zeros(0, int) if wanted is None else wanted, self.label_set.ancestors)
            scores = self.learnt._score(batch, wanted[wanted < len(self.label_set.learnt)])
            return with_concept_scores(scores, batch, self.concepts, self.label_set, wanted)
        if self.cascade:
            return self._score_in_turn(self.cascade, batch, wanted)
        documents, labels, candidates = len(batch.documents), len(self.label_set), None
        if self.proposers:
            pairs = [scorer.propose(batch) for scorer in self.scorers if scorer.kind in self.proposers]
            if wanted is not None:
                parts = np.flatnonzero(np.isin(self.label_set.counts_for, wanted))
                pairs.append((np.arange(documents)[:, None] * labels + parts).ravel())
            found = with_ancestors(np.concatenate(pairs), self.label_set.ancestors)
            candidates = candidate_table(found, documents, labels)
        signals = {
            name: signal for each in self.scorers for name, signal in each.score(batch, candidates).items()
        }
        return Scores(
            all_labels(documents, labels) if candidates is None else candidates,
            signals if candidates is None else signals | gaps(signals, candidates),
            self._shortness(batch),
        )

    def _shortness(self, batch: Batch) -> Floats:
        short = self.combiner.short
        return shortness(batch, short.limit) if short else np.zeros(len(batch.documents), np.float32)

    def _score_in_turn(self, cascade: Cascade, batch: Batch, wanted: Ints | None) -> Scores:
        """Run the fast scorers, and then the costly ones on the unsure documents. For the other documents
        their signals are 0."""
        gate = self.without_costly(cascade.gate)
        scores = gate._score(batch)
        is_unsure = gate.margins(scores).min(axis=1) < cascade.cut
        # Asking for more labels must not change which scorers answer.
        if wanted is not None and len(wanted):
            scores = gate._score(batch, wanted)
        blank = np.zeros(scores.candidates.shape, np.float32)
        added = {name: blank.copy() for name in self.combiner.inputs - scores.signals.keys()}
        if is_unsure.any():
            abridged, unsure = (
                batch.abridged(np.flatnonzero(is_unsure), cascade.passages),
                scores.select(is_unsure),
            )
            signals = dict(unsure.signals)
            for scorer in (scorer for scorer in self.scorers if scorer.costly):
                signals |= scorer.score(abridged, unsure.candidates if self.proposers else None)
            signals |= gaps(signals, unsure.candidates)
            for name, signal in added.items():
                signal[is_unsure] = signals[name]
        added[SKIPPED] = blank + ~is_unsure[:, None]
        return Scores(scores.candidates, {**scores.signals, **added}, self._shortness(batch))

    def _without_hidden(self, scores: Scores) -> Scores:
        """Turn retired labels into padding. Of labels that were merged, keep only the likeliest."""
        if not self.label_set.hidden:
            return scores
        candidates = np.where(
            scores.candidates == PADDING, PADDING, self.label_set.counts_for[scores.candidates]
        )
        rows, places = np.nonzero(np.isin(candidates, list(self.label_set.hidden.values())))
        pairs = rows * (len(self.label_set) + 1) + candidates[rows, places]
        order = np.argsort(-self.logits(scores)[rows, places], kind="stable")
        losers = np.delete(order, np.unique(pairs[order], return_index=True)[1])
        candidates[rows[losers], places[losers]] = PADDING
        return scores._replace(candidates=candidates)

    def _directions(self, scores: Scores, places: Ints) -> dict[str, Floats]:
        """Give each signal's gradient (candidates, k) of the log-odds of the k candidates at `places`."""
        (logits,), (combined,) = self.logits(scores), self.combiner.logits(scores)
        directions = np.zeros((len(logits), len(places)), np.float32)
        for number, place in enumerate(places):
            if not self.label_set.multi_label and len(logits) > 1:
                directions[:, number] = -softmax(np.where(np.arange(len(logits)) == place, -np.inf, logits))
            directions[place, number] = 1
        of_override = directions * (logits > combined)[:, None]
        directions -= of_override
        # Where only one label applies, an override stands on top of its best rival.
        if OVERRIDE in scores.signals and not self.label_set.multi_label:
            directions[_others(combined[None], scores).argmax()] += of_override.sum(axis=0)
        slopes = self.combiner.slopes(scores)
        return {name: slope[0, :, None] * directions for name, slope in slopes.items()} | {
            OVERRIDE: of_override
        }

    def _hierarchy(self, candidates: Ints) -> Hierarchy | None:
        ancestors = self.label_set.ancestors
        return Hierarchy(ancestors, candidates) if ancestors else None


def _others(logits: Floats, scores: Scores) -> Floats:
    """The logits of the labels that cannot override."""
    return np.where(scores.signals[OVERRIDE] > IMPOSSIBLE, IMPOSSIBLE, logits)
