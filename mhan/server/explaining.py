"""Explain a request's documents, within limits that predicting does not need."""

from dataclasses import astuple, replace
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException

from mhan.data.batching import batches
from mhan.runtime.predictor import Predictor
from mhan.runtime.results import Explanation
from mhan.server import limits
from mhan.server.answers import Question
from mhan.system.slim import missing_for_training

if TYPE_CHECKING:
    from mhan.explain.explainer import Explainer


# A refusal names the command's flags, where the page has fields.
_ON_THE_PAGE = {
    "--lang declares one": "the Language field declares one",
    "with --label-set": "under Label set",
    "; `mhan extend` adds a language": "",
}


class Explaining:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def __call__(self, question: Question, *, every_score: bool = False) -> list[Explanation]:
        request, documents = question.request, question.read()
        self._predictor.router.check_label_set(request.label_set)
        sizes = [len(document.full_text) for document in documents]
        if sum(sizes) > limits.EXPLAINED_CHARACTERS:
            raise HTTPException(413, f"a request may explain {limits.EXPLAINED_CHARACTERS:,} characters")
        kind = "scores" if every_score else "labels"
        counts = [
            sum(len(part[kind]) for part in (answer.get("label_sets") or {"": answer}).values())
            for batch in batches(documents)
            for answer in request.answer(self._predictor, batch)
        ]
        if sum(size * count for size, count in zip(sizes, counts, strict=True)) > (
            limit := limits.EXPLAINED_CHARACTERS_BY_LABELS
        ):
            raise HTTPException(413, f"characters times labels is over {limit:,}; raise `threshold`")
        try:
            return list(
                self._explainer.explain(
                    documents,
                    request.label_set,
                    request.top_k,
                    request.threshold,
                    every_score=every_score,
                    auto=request.auto,
                    live=request.live,
                )
            )
        except ModuleNotFoundError as error:
            if (reason := missing_for_training(error)) is None:
                raise
            raise HTTPException(HTTPStatus.NOT_IMPLEMENTED, f"the server cannot explain: {reason}") from None

    def for_page(self, question: Question) -> list[Explanation]:
        """Explain every label that has a score. An install without torch gives labels without evidence."""
        try:
            explanations = self(question, every_score=True)
        except HTTPException as error:
            if error.status_code != HTTPStatus.NOT_IMPLEMENTED:
                raise
            explanations = self.without_evidence(question)
        return [replace(item, error=item.error and _reworded(item.error)) for item in explanations]

    def without_evidence(self, question: Question) -> list[Explanation]:
        predictions = self._predictor.predict(question.read(), *astuple(question.request))
        return [Explanation(**vars(item), text="", sentences=[], evidence={}) for item in predictions]

    @cached_property
    def _explainer(self) -> "Explainer":
        # A server that only predicts need never load torch.
        from mhan.explain.explainer import Explainer

        return Explainer(self._predictor)


def _reworded(error: str) -> str:
    for flag, field in _ON_THE_PAGE.items():
        error = error.replace(flag, field)
    return error
