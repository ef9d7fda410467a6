"""Evidence is what a word adds to a label's log-odds.

For a network it is the gradient with respect to a gate on each of the word's tokens, and for a flat lexical
term its exact share of the margin. A label tree's combiner is not linear, so there each group of evidence is
taken away in turn, and what the log-odds lose is divided among the words behind it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mhan.data.document import Document
from mhan.decision.calibration import Calibration, Member, Scores, softmax
from mhan.decision.lending import Gates
from mhan.explain.tracing import Trace
from mhan.kernels.ragged import Floats, Ints
from mhan.model import Route, TrainedModel
from mhan.runtime.members import Encoded, member_scores
from mhan.scorers.linear.term import LexicalTerm
from mhan.text.word_cache import WordCache

if TYPE_CHECKING:
    from mhan.explain.passages import PassageTrace
    from mhan.scorers.tree.tree_term import TreeTerm

_BY_WORDS = ("tree", "tree_leaf", "tree_rank", "votes", "neighbour", "companions")
# Where a label's shares nearly cancel out, what they are worth together says little of each one.
_WORTH_OF_A_MARGIN = (0.2, 5)


def word_evidence(
    model: TrainedModel, route: Route, trace: Trace, labels: Ints, passages: "PassageTrace | None" = None
) -> Floats:
    """labels (wanted,) -> (whole words, wanted)."""
    label_set, heads = model.spec.label_sets[route.label_set], model.network.heads_for(route.label_set)
    calibration, term = model.classifier(route).calibration, model.classifier(route).lexical
    vectors = {Member.NETWORK.value: trace.vector, **(passages.vectors if passages else {})}
    networks = {name: Encoded(vectors[name], head) for name, head in heads.items()}
    scores = member_scores(label_set, networks, term, trace.segmented, labels[None])
    (candidates,) = scores.candidates
    places = np.searchsorted(candidates, labels)

    def by_networks(directions: Callable[[str], Floats]) -> Floats:
        evidence = trace.by_whole_word(*trace.evidence(directions(Member.NETWORK)))
        return evidence + trace.by_whole_word(*passages.evidence(directions)) if passages else evidence

    if term and not isinstance(term, LexicalTerm):
        own = Scores(labels[None], {name: each[:, places] for name, each in scores.members.items()})
        evidence = by_networks(lambda name: heads[name].weight[labels].T * calibration.slopes(name, own))
        return evidence + _by_tree(term, calibration, own, trace)
    weights, terms = dict(calibration.weights), []
    short = model.classifier(route).short
    if short and (shortness := short.shortness(trace.segmented.documents, trace.segmented.characters)).any():
        scores = short.adjusted(scores, shortness, lambda own: own.margins(trace.segmented))
        if short.term:
            terms.append((short.term, weights[Member.LEXICAL] * short.weight * shortness.item()))
        weights = {name: own * short.factor(name, shortness).item() for name, own in weights.items()}
    if isinstance(term, LexicalTerm):
        terms.append((term, weights[Member.LEXICAL]))
    logits, lent = calibration.logits(scores), None
    directions = _directions(logits[0], places, label_set.multi_label and not label_set.tree)
    if gates := model.gates(route):
        directions, lent = _through_gates(gates, trace, logits, places, label_set.multi_label)
    evidence = by_networks(
        lambda name: np.float32(weights[name]) * heads[name].weight[candidates].T @ directions
    )
    for lexical, weight in terms:
        evidence += weight * trace.by_whole_word(*lexical.evidence(trace.segmented, trace.places, directions))
    return evidence if lent is None else evidence + lent


def _through_gates(
    gates: Gates, trace: Trace, logits: Floats, places: Ints, multi_label: bool
) -> tuple[Floats, Floats]:
    """The directions that are left for the members, and the gates' evidence (whole words, wanted).

    A lent label's logit is its gate's, on top of its best rival's where only one label applies.
    """
    gist = trace.gist()
    raised = gates.raised(logits, gist.vector, multi_label)
    directions, is_open = _directions(raised[0], places, multi_label), (raised > logits)[0, gates.columns]
    of_gates = directions[gates.columns[is_open]]
    directions[gates.columns[is_open]] = 0
    rival = np.where(np.isin(np.arange(len(directions)), gates.columns), -np.inf, logits[0]).argmax()
    directions[rival] += of_gates.sum(axis=0) * (not multi_label)
    return directions, trace.by_whole_word(gist.places, gist.parts @ (gates.weight[is_open].T @ of_gates))


def _directions(logits: Floats, places: Ints, independent: bool) -> Floats:
    """How each wanted label's log-odds depend on the logits, (candidates, wanted)."""
    directions = np.zeros((len(logits), len(places)), np.float32)
    for number, place in enumerate(places):
        if not independent and len(logits) > 1:
            directions[:, number] = -softmax(np.where(np.arange(len(logits)) == place, -np.inf, logits))
        directions[place, number] = 1
    return directions


def _by_tree(term: "TreeTerm", calibration: Calibration, scores: Scores, trace: Trace) -> Floats:
    """`scores` are those of the wanted labels alone."""
    (labels,) = scores.candidates
    blank = term.candidates(WordCache("").segment([Document("")]), scores.candidates)
    nothing = {name: own[None, np.searchsorted(blank.labels, labels)] for name, own in blank.evidence.items()}

    def without(names: list[str]) -> Floats:
        return calibration.logits(
            Scores(scores.candidates, {**scores.members, **{own: nothing[own] for own in names}})
        )[0]

    of_names = [name for name in nothing if name.startswith("name_")]
    whole, unnamed, wordless = without([]), without(of_names), without([*of_names, *_BY_WORDS])
    shares = trace.by_whole_word(*term.evidence(trace.segmented, trace.places, labels))
    totals = shares.sum(axis=0)
    worth = np.divide(unnamed - wordless, totals, out=np.ones_like(totals), where=totals != 0)
    evidence = shares * worth.clip(*_WORTH_OF_A_MARGIN)
    matches = term.candidates(trace.segmented).matches
    for match in np.flatnonzero(np.isin(matches.labels, labels)):
        words = (trace.spans[:, 0] < matches.ends[match]) & (trace.spans[:, 1] > matches.starts[match])
        (number,) = np.flatnonzero(labels == matches.labels[match])
        evidence[words, number] += (whole - unnamed)[number] / max(words.sum(), 1)
    return evidence
