"""Which labels may be given with nobody looking, and why the other documents get none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from mhan.decision.statistics import TermStatistics
from mhan.kernels.ragged import Flags, Floats, Ints

# About these shares of ordinary documents count as unfamiliar: the first for a low best logit, and the second
# for an unusual mean embedding.
_UNFAMILIAR_SHARE, _UNUSUAL_SHARE = 0.015, 0.005
# An article that fits no label often gets a high probability from a low logit. So this share of ordinary
# documents, those with the lowest best logits, get no label however high their probability is.
_WEAK_SHARE = 0.07
# The best logit is expected to grow with a document's size, up to this quantile of the sample's sizes.
_GROWING_SHARE = 0.9
# A text of under half the length of the sample's shortest, such as a placeholder, is judged as a long one.
_FAR_SHORTER = np.log(2)
# Junk lies far below the least usual article, so the limit is set this many deviations lower still.
_SPARE_DEVIATIONS = 1.0
# A text within this factor of the usual bytes for each character counts as of the same script.
_SCRIPT_FACTOR = 1.4
# A label has a mean of its own if it is the best one of so many documents.
_FEWEST_OF_A_LABEL, _QUANTILES = 10, 200


class Abstention(StrEnum):
    UNCERTAIN = "uncertain"
    UNFAMILIAR = "unfamiliar"
    UNCALIBRATED = "uncalibrated"
    DRIFTED = "drifted"


class Traits(NamedTuple):
    """What is known of documents whatever their labels.

    `means` (documents, width) are their mean embeddings. `sizes` (documents,) are the logarithms of their
    lengths, and `scripts` (documents,) their bytes of UTF-8 for each character, which tell scripts apart.
    """

    means: Floats
    sizes: Floats
    scripts: Floats

    def select(self, documents: Flags | Ints) -> "Traits":
        return Traits(*(trait[documents] for trait in self))


@dataclass(frozen=True)
class Familiarity:
    """Tests whether a document is like those of the calibration sample.

    The cosine of its mean embedding with the sample's `centre` (width,) must reach `least_likeness`, which
    junk and foreign text do not. The default vectors hide a text's language, so its script must also lie in
    `script_range`. A softmax must choose however little speaks for any label, so a single-label set also
    tests the evidence. That is the best logit, less `logit_per_size` times the document's size clipped to
    `size_range`. It must reach `least_logit` to be familiar, and `strong_logit` to get a label.
    """

    centre: Floats
    least_likeness: float
    least_logit: float | None = None
    strong_logit: float | None = None
    logit_per_size: float = 0
    size_range: Sequence[float] = (0, 0)
    script_range: Sequence[float] = (0, 4)

    @classmethod
    def of(cls, traits: Traits, logits: Floats, multi_label: bool) -> Self:
        """Set the limits from ordinary documents and their logits (documents, candidates)."""
        means, total = traits.means, traits.means.sum(axis=0)
        # Each is compared with the centre of the others, as a new document would be.
        others = total - means
        likeness = np.einsum("dw,dw->d", means, others) / np.linalg.norm(others, axis=1).clip(1e-6)
        least_likeness = _lowest(likeness, _UNUSUAL_SHARE) - _SPARE_DEVIATIONS * float(likeness.std())
        low, usual, high = np.quantile(traits.scripts, [_UNUSUAL_SHARE, 0.5, 1 - _UNUSUAL_SHARE]).tolist()
        scripts = min(low, usual / _SCRIPT_FACTOR), max(high, usual * _SCRIPT_FACTOR)
        by_mean = cls(total / max(np.linalg.norm(total), 1e-6), least_likeness, script_range=scripts)
        if multi_label:
            return by_mean
        size_range = np.quantile(traits.sizes, [0, _GROWING_SHARE]).tolist()
        sizes = traits.sizes.clip(*size_range)
        slope = ((sizes - sizes.mean()) * logits.max(axis=1)).mean() / max(sizes.var(), 1e-6)
        by_size = replace(by_mean, logit_per_size=max(float(slope), 0), size_range=size_range)
        evidence = by_size.evidence(traits, logits)
        return replace(
            by_size,
            least_logit=_lowest(evidence, _UNFAMILIAR_SHARE),
            strong_logit=_lowest(evidence, _WEAK_SHARE),
        )

    def has_usual_words(self, traits: Traits) -> Flags:
        first, last = self.script_range
        has_usual_script = (first <= traits.scripts) & (traits.scripts <= last)
        return has_usual_script & (traits.means @ self.centre >= self.least_likeness)

    def is_familiar(self, traits: Traits, logits: Floats) -> Flags:
        return self.has_usual_words(traits) & self._reaches(self.least_logit, traits, logits)

    def may_be_labelled(self, traits: Traits, logits: Floats) -> Flags:
        return self.is_familiar(traits, logits) & self._reaches(self.strong_logit, traits, logits)

    def _reaches(self, least: float | None, traits: Traits, logits: Floats) -> Flags:
        return self.evidence(traits, logits) >= (-np.inf if least is None else least)

    def evidence(self, traits: Traits, logits: Floats) -> Floats:
        smallest, largest = self.size_range
        sizes = np.where(
            traits.sizes < smallest - _FAR_SHORTER, largest, traits.sizes.clip(smallest, largest)
        )
        return logits.max(axis=1) - self.logit_per_size * sizes


class Baseline(NamedTuple):
    """Describes the calibration sample, so that later documents can be seen to drift from it.

    Some measures say how typical a document is. `offsets` (labels, measures) has how far they lie from their
    mean under each best label, so that a run of documents with one label is no drift. `quantiles` (quantiles,
    measures) are those of the rest. Half of the sample's labelled documents had `strong_evidence`.
    """

    offsets: Floats
    quantiles: Floats
    strong_evidence: float
    terms: TermStatistics

    @classmethod
    def of(
        cls, measures: Floats, best_labels: Ints, labels: int, strong_evidence: float, terms: TermStatistics
    ) -> Self:
        offsets = np.zeros((labels, measures.shape[1]), np.float32)
        for label, count in zip(*np.unique(best_labels, return_counts=True), strict=True):
            if count >= _FEWEST_OF_A_LABEL:
                offsets[label] = measures[best_labels == label].mean(axis=0) - measures.mean(axis=0)
        shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        quantiles = np.quantile(measures - offsets[best_labels], shares, axis=0, method="inverted_cdf")
        return cls(offsets, quantiles.astype(np.float32), strong_evidence, terms)

    def ranks(self, measures: Floats, best_labels: Ints) -> Floats:
        """Give the share of the sample that lies below each of `measures`. A tie counts half."""
        above = (measures - self.offsets[best_labels])[:, None] - self.quantiles
        return (1 + np.sign(above).mean(axis=1)) / 2


@dataclass(frozen=True)
class Guarantee:
    """With this `confidence`, the labels that reach `threshold` on familiar documents have this `precision`.
    The same holds for the answer "no label", which is given if no probability is above `empty_below`."""

    precision: float
    confidence: float
    threshold: float
    familiarity: Familiarity
    empty_below: float | None = None
    baseline: Baseline | None = None

    def decide(self, probabilities: Floats, logits: Floats, traits: Traits) -> tuple[Flags, list[str | None]]:
        """Flag the labels that pass (documents, candidates), and say why a document has no answer."""
        familiar = self.familiarity.is_familiar(traits, logits)
        given = (probabilities >= self.threshold) & self.familiarity.may_be_labelled(traits, logits)[:, None]
        answered = given.any(axis=1)
        if self.empty_below is not None:
            answered |= familiar & (probabilities.max(axis=1) <= self.empty_below)
        reasons = [Abstention.UNFAMILIAR.value, Abstention.UNCERTAIN.value, None]
        return given, [reasons[state] for state in (familiar.astype(int) + answered).tolist()]


def _lowest(values: Floats, share: float) -> float:
    """Give a limit that about this `share` of new values will fall below.

    A new value falls below the k-th lowest of n with the chance k / (n + 1). If even the lowest would turn
    too many away, the limit is lowered by up to a standard deviation.
    """
    rank = int(share * (len(values) + 1))
    if rank:
        return float(np.partition(values, rank - 1)[rank - 1])
    return float(values.min() - values.std() * (1 - share * (len(values) + 1)))
