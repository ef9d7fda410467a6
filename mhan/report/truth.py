"""Set a document's own labels beside its explanation."""

from mhan.data.document import Document
from mhan.evaluation.outcomes import known_labels
from mhan.model import Exposure, ModelSpec, Route
from mhan.report.explanation_card import Card, answers_of
from mhan.runtime.results import Explanation


def card_with_truth(spec: ModelSpec, document: Document, explanation: Explanation, asked: str | None) -> Card:
    """Add the file's labels to an explanation. `asked` is the label set that the user chose, if any."""
    truth, foreign, names = {}, [], dict[str, str]()
    for name in answers_of(explanation):
        route, label_set = Route(explanation.lang or "", name), spec.label_sets[name]
        (labels,) = known_labels(spec, [document], route, asked)
        names |= label_set.names([*(labels or ()), *explanation.evidence], route.lang)
        if labels is not None:
            truth[name] = labels
        # A language that borrows a label set has labels of its own, which only sometimes are spelt alike.
        is_borrowed = spec.exposure(route) is not Exposure.SUPERVISED
        if labels and is_borrowed and not any(label in label_set for label in labels):
            foreign.append(name)
    return Card(explanation, document.place, truth, names, foreign)
