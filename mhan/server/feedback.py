"""`POST /v1/feedback`: the right labels of documents, from any program."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ConfigDict, Field, model_validator

from mhan.data.document import LANGUAGE_MODEL, ReadOptions
from mhan.errors import MhanError
from mhan.io.labels import tidy_labels
from mhan.io.objects import read_objects
from mhan.io.store import Answer, add_answers
from mhan.runtime.predictor import Predictor
from mhan.server import limits
from mhan.server.schemas import InputDocument, Name
from mhan.server.writing import Writing
from mhan.storage.identity import model_id
from mhan.text.languages import UNDETERMINED
from mhan.text.words import has_content


class LabelsOfSet(BaseModel):
    """A label set as a prediction has it."""

    labels: list[Name]


class AnsweredDocument(InputDocument):
    labels: list[Name] | None = None
    label_sets: dict[Name, list[Name] | LabelsOfSet] | None = Field(None, description="Instead of `labels`.")
    label_set: Name | None = Field(None, description="That of `labels`; by default, the one that has them.")
    model: Name | None = Field(None, description="The model that suggested; by default, the one served.")
    date: Name | int | float | None = Field(None, description="The document's, for `split: {by: date}`.")
    weight: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="How much it counts in training."
    )
    source: Any = Field(None, description="A language model's labels, from `llm:NAME`, are refused.")

    @model_validator(mode="after")
    def has_labels(self) -> Self:
        if self.labels is None and not self.label_sets:
            raise ValueError("give `labels` or `label_sets`")
        if str(self.source).startswith(LANGUAGE_MODEL):
            raise ValueError("the store is for people's answers; give a language model's to `mhan extend`")
        return self


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")
    documents: list[AnsweredDocument] = Field(max_length=limits.DOCUMENTS)


class Stored(BaseModel):
    stored: int = Field(description="How many answers are now on the disk.")


def feedback_routes(writing: Writing, served: Callable[[], Predictor]) -> APIRouter:
    router = APIRouter(dependencies=[Depends(writing.guard)])

    @router.post("/v1/feedback", operation_id="feedback")
    async def feedback(body: Feedback) -> Stored:
        """Keep all of the answers or none. A later answer for an id wins, and the earlier one is kept."""
        await writing.run(lambda store: add_answers(store, answers_of(body.documents, served(), "feedback")))
        return Stored(stored=len(body.documents))

    return router


def answers_of(given: list[AnsweredDocument], predictor: Predictor, source: str) -> list[Answer]:
    """Read the documents as `/v1/predict` does, and put their labels under the model's label sets."""
    rows = [item.model_dump(include={*InputDocument.model_fields, "date"}) for item in given]
    answers, spec = [], predictor.model.spec
    for item, document in zip(given, read_objects(rows, ReadOptions()), strict=True):
        if not has_content(document.full_text):
            raise MhanError(f"{document.place}: has no text to learn from; send its `text` with its labels")
        lang = predictor.router.language(document)
        written = {
            name: tidy_labels(labels.labels if isinstance(labels, LabelsOfSet) else labels)
            for name, labels in (item.label_sets or {}).items()
        }
        labels = tidy_labels(item.labels or ())
        if not written:
            choices = spec.label_sets_of(lang) or list(spec.label_sets)
            written = {item.label_set or spec.label_set_of([labels], choices): labels}
        elif item.labels is not None and labels not in written.values():
            raise MhanError(f"{document.place}: `labels` differs from `label_sets`; send one of them")
        for name in written:
            predictor.router.check_label_set(name)
        weight = 1.0 if item.weight is None else item.weight
        document = replace(document, lang=None if lang == UNDETERMINED else lang, weight=weight)
        answers.append(Answer(document, written, source, item.model or model_id(predictor.model)))
    return answers
