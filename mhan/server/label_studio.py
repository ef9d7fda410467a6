"""Label Studio's ML backend: suggestions while people label, and their annotations into the store."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Body, Depends
from pydantic import BaseModel

from mhan.batch.streaming import Request
from mhan.data.document import Columns, Document, ReadOptions
from mhan.errors import MhanError
from mhan.io.column_names import column_kind
from mhan.io.labelling_config import ChoicePath, Control, read_controls
from mhan.io.labels import tidy_labels
from mhan.io.objects import read_objects
from mhan.io.store import Answer, Store
from mhan.io.store.answers import insert_answer, undo_answers
from mhan.runtime.predictor import Predictor
from mhan.server import limits
from mhan.server.answers import Question
from mhan.server.batcher import Batcher
from mhan.server.executor import BoundedExecutor
from mhan.server.schemas import Name, Text
from mhan.server.writing import Writing
from mhan.storage.identity import model_id
from mhan.text.languages import UNDETERMINED
from mhan.text.words import has_content


class Task(BaseModel):
    id: int | None = None
    data: dict[Text, Any]


class ChosenValue(BaseModel):
    choices: list[Name | list[Name]] = []
    taxonomy: list[Name | list[Name]] = []


class Result(BaseModel):
    from_name: str | None = None
    value: ChosenValue = ChosenValue()


class Annotation(BaseModel):
    id: int | None = None
    result: list[Result] = []
    was_cancelled: bool = False


class StudioProject(BaseModel):
    id: int | None = None
    created_at: Name = ""
    label_config: Text = ""


class Event(BaseModel):
    """What Label Studio sends to a webhook. `annotations` are those that were deleted."""

    action: str
    project: StudioProject = StudioProject()
    task: Task | list[Task] | None = None
    annotation: Annotation | list[Annotation] | None = None
    annotations: list[Annotation] = []

    def receipt(self, annotation: Annotation) -> str:
        """Name an annotation. The time tells apart the projects of two servers."""
        return f"label-studio {self.project.id} {self.project.created_at} {annotation.id}"


class Asked(NamedTuple):
    """A control that asks for a label set, and the choice for each label that it offers."""

    control: Control
    offered: Mapping[str, ChoicePath]


class Form:
    """A project's labelling config, matched to a model."""

    def __init__(self, config: str, predictor: Predictor) -> None:
        self._predictor, self._spec = predictor, predictor.model.spec
        self._candidates: list[dict[str, Asked]] = []
        for control in read_controls(config):
            # A few choices in common, such as "other", do not make it a question about the same labels.
            fitting = {
                name: Asked(control, offered)
                for name, labels in self._spec.label_sets.items()
                if 2 * len(offered := control.offered(labels))
                >= max(min(len(control.choices), len(labels)), 1)
                or control.is_named_for(name)
            }
            self._candidates += [fitting] if fitting else []
        if not self._candidates:
            raise MhanError(
                "the labelling config has no Choices or Taxonomy with the model's labels for a Text; "
                "`mhan review --out tasks.json` writes a config that has"
            )

    def asked(self, lang: str) -> dict[str, Asked]:
        """Give each control one label set: that of its name, or else the language's, or else the closest."""
        usual, chosen = self._spec.label_sets_of(lang), dict[str, Asked]()
        for fitting in self._candidates:
            ranks = {
                name: (control.is_named_for(name), name in usual, len(offered))
                for name, (control, offered) in fitting.items()
                if name not in chosen
            }
            if name := max(ranks, key=ranks.__getitem__, default=None):
                chosen[name] = fitting[name]
        return chosen

    def read(self, task: Task) -> Document:
        """The text is the field that the config shows. The other fields are found as a file's columns are."""
        fields = next(iter(self._candidates[0].values())).control.fields
        # A file of plain lines is imported under this name.
        data = dict.fromkeys(fields, task.data["$undefined$"]) if "$undefined$" in task.data else task.data
        text = tuple(field for field in fields if column_kind(field) != "title")
        (document,) = read_objects([data], ReadOptions(Columns(text=text), self._spec.columns))
        # The text of a review queue's task starts with its title.
        if document.title and document.text.startswith(document.title + "\n"):
            document = replace(document, text=document.text.removeprefix(document.title + "\n"))
        return replace(document, lang=self._predictor.router.language(document))


def label_studio_routes(batcher: Batcher, writing: Writing, served: Callable[[], Predictor]) -> APIRouter:
    router = APIRouter(prefix="/label-studio", include_in_schema=False)
    reading = BoundedExecutor(limits.WAITING_PREDICTIONS)

    @router.get("/")
    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP", "model_class": "mhan"}

    @router.post("/setup")
    async def setup() -> dict[str, str]:
        """Label Studio asks again for the tasks whose suggestions are of another version."""
        return {"model_version": model_id(served().model)}

    @router.post("/predict")
    async def predict(
        tasks: Annotated[list[Task], Body(max_length=limits.DOCUMENTS)], label_config: Annotated[Text, Body()]
    ) -> dict[str, Any]:
        predictor = served()
        form = await reading.run(lambda: Form(label_config, predictor))
        documents = await reading.run(lambda: [form.read(task) for task in tasks])
        positions_by_language = defaultdict(list)
        for position, document in enumerate(documents):
            positions_by_language[str(document.lang)].append(position)
        results: list[list[dict[str, Any]]] = [[] for _ in tasks]
        scores: list[list[float]] = [[] for _ in tasks]
        for lang, positions in positions_by_language.items():
            rows = [
                {"lang": lang, "title": documents[at].title, "text": documents[at].text} for at in positions
            ]
            for name, (control, offered) in form.asked(lang).items():
                body = await batcher.answer(Question(Request(name, 1, None), rows))
                for position, prediction in zip(positions, json.loads(body)["predictions"], strict=True):
                    # Label Studio rejects a whole prediction for one label that its config lacks.
                    if paths := [offered[label] for label in prediction["labels"] if label in offered]:
                        results[position].append(control.result(paths))
                    scores[position].append(max(prediction["scores"].values(), default=0))
        version = model_id(predictor.model)
        return {
            "results": [
                {"model_version": version, "score": min(best, default=0), "result": result}
                for result, best in zip(results, scores, strict=True)
            ]
        }

    @router.post("/webhook", dependencies=[Depends(writing.guard)])
    async def webhook(event: Event) -> dict[str, str]:
        """Annotations that are made in bulk are copies of suggestions, and so are no answers."""
        if event.action in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED"):
            await writing.run(lambda store: _store_event(store, event, served()))
        return {"status": "ok"}

    return router


def _store_event(store: Store, event: Event, predictor: Predictor) -> None:
    """An annotation that is changed or deleted takes back its earlier answer."""
    annotations, answer = event.annotations, None
    if event.action != "ANNOTATIONS_DELETED":
        if not (isinstance(event.annotation, Annotation) and isinstance(event.task, Task)):
            raise MhanError("the event lacks its annotation or task; let the webhook send its payload")
        annotations = [event.annotation]
        answer = _answer(event.annotation, event.task, Form(event.project.label_config, predictor), predictor)
    with store.writing() as database:
        for annotation in annotations:
            if annotation.id is not None:
                undo_answers(database, event.receipt(annotation))
            if answer:
                insert_answer(database, answer, event.receipt(annotation))


def _answer(annotation: Annotation, task: Task, form: Form, predictor: Predictor) -> Answer | None:
    """A control that was left blank says nothing, unless all were: then no label applies."""
    document, label_sets = form.read(task), {}
    chosen = {result.from_name: result.value.choices + result.value.taxonomy for result in annotation.result}
    for name, (control, _) in form.asked(str(document.lang)).items():
        if control.name in chosen or (not chosen and control.takes_several):
            labels = control.labels_in(chosen.get(control.name, []), predictor.model.spec.label_sets[name])
            label_sets[name] = tidy_labels(labels)
    if annotation.was_cancelled or not label_sets or not has_content(document.full_text):
        return None
    document = replace(document, lang=None if document.lang == UNDETERMINED else document.lang)
    return Answer(document, label_sets, "label-studio", model_id(predictor.model))
