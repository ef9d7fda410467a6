"""Annif's REST API, so that its clients work unchanged. A project is a label set in a language."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from mhan.batch import streaming
from mhan.data.document import Document
from mhan.data.vocabulary import ANY_LANGUAGE
from mhan.io.store import add_answers
from mhan.runtime.predictor import Predictor
from mhan.runtime.routes import Refusal
from mhan.server import limits
from mhan.server.answers import Question
from mhan.server.batcher import Batcher
from mhan.server.executor import BoundedExecutor
from mhan.server.feedback import AnsweredDocument, answers_of
from mhan.server.schemas import Name, Text
from mhan.server.writing import Writing
from mhan.text.clean import clean
from mhan.text.detection import can_detect, detect_language
from mhan.text.languages import normalise_language
from mhan.text.words import has_content
from mhan.version import __version__

# These two limits are Annif's.
_BATCH_DOCUMENTS, _CANDIDATE_LANGUAGES = 32, 5
_PROJECT = "/projects/{project_id:path}"


class SuggestionOptions(BaseModel):
    limit: int = Field(10, ge=0)
    threshold: float = Field(0, ge=0, le=1)
    language: str | None = None


class SuggestionForm(SuggestionOptions):
    text: str
    metadata_title: str = ""


class AnnifDocument(BaseModel):
    text: Text
    document_id: Text | None = None
    metadata: dict[str, Text] = {}

    def row(self, lang: str) -> dict[str, Any]:
        return {"id": self.document_id, "lang": lang, "title": self.metadata.get("title"), "text": self.text}


class Subject(BaseModel):
    uri: Name


class IndexedDocument(AnnifDocument):
    text: Text = ""
    subjects: list[Subject] | None = None


class Project(NamedTuple):
    predictor: Predictor
    label_set: str
    lang: str

    @property
    def id(self) -> str:
        return f"{self.label_set}-{self.lang}"


def annif_routes(batcher: Batcher, writing: Writing, served: Callable[[], Predictor]) -> APIRouter:
    """Annif's own OpenAPI file describes these routes, so mhan's leaves them out."""
    router = APIRouter(prefix="/v1", include_in_schema=False)
    detecting = BoundedExecutor(limits.WAITING_PREDICTIONS)

    async def suggestions(
        project: Project, documents: list[AnnifDocument], options: SuggestionOptions
    ) -> list[list[dict[str, Any]]]:
        predictor, name, lang = project.predictor, project.label_set, options.language or project.lang
        if lang != project.lang and lang not in _vocabularies(predictor)[name]["languages"]:
            raise HTTPException(400, f'language "{lang}" not supported by vocabulary')
        request = streaming.Request(name, max(options.limit, 1), None)
        body = await batcher.answer(Question(request, [document.row(project.lang) for document in documents]))
        results = []
        for prediction in json.loads(body)["predictions"]:
            names = predictor.model.spec.label_sets[name].names(prediction["scores"], lang)
            found = [
                {"uri": label, "label": names.get(label, label), "notation": None, "score": score}
                for label, score in prediction["scores"].items()
                if score >= options.threshold
            ]
            results.append(found[: options.limit])
        return results

    async def may_learn(request: Request, project_id: str) -> None:
        _find_project(served(), project_id)
        if writing.store is None:
            raise HTTPException(403, "this server keeps no answers; start it with --store FILE.db")
        await writing.guard(request)

    @router.get("/")
    async def show_info() -> dict[str, str]:
        return {"title": "Annif REST API", "version": __version__}

    @router.get("/vocabs")
    async def list_vocabs() -> dict[str, Any]:
        return {"vocabs": list(_vocabularies(served()).values())}

    @router.get("/projects")
    async def list_projects() -> dict[str, Any]:
        return {"projects": [_described(project) for project in _listed_projects(served())]}

    @router.get(_PROJECT)
    async def show_project(project_id: str) -> dict[str, Any]:
        return _described(_find_project(served(), project_id))

    @router.post(f"{_PROJECT}/suggest")
    async def suggest(project_id: str, request: Request) -> dict[str, Any]:
        project, form = _find_project(served(), project_id), _read_form(await request.body())
        document = AnnifDocument(text=form.text, metadata={"title": form.metadata_title})
        return {"results": (await suggestions(project, [document], form))[0]}

    @router.post(f"{_PROJECT}/suggest-batch")
    async def suggest_batch(
        project_id: str,
        documents: Annotated[list[AnnifDocument], Body(embed=True)],
        options: Annotated[SuggestionOptions, Query()],
    ) -> list[dict[str, Any]]:
        if len(documents) > _BATCH_DOCUMENTS:
            raise HTTPException(400, "too many items - 'documents'")
        results = await suggestions(_find_project(served(), project_id), documents, options)
        return [
            {"results": found, "document_id": document.document_id}
            for found, document in zip(results, documents, strict=True)
        ]

    @router.post(f"{_PROJECT}/learn", dependencies=[Depends(may_learn)])
    async def learn(
        project_id: str, documents: Annotated[list[IndexedDocument], Body(max_length=limits.DOCUMENTS)]
    ) -> Response:
        """As Annif does, this passes over a document that lacks its text or its subjects."""
        predictor, label_set, lang = _find_project(served(), project_id)
        answered = [
            AnsweredDocument(**document.row(lang), label_sets={label_set: [each.uri for each in subjects]})
            for document in documents
            if has_content(document.text) and (subjects := document.subjects) is not None
        ]
        await writing.run(lambda store: add_answers(store, answers_of(answered, predictor, "annif")))
        return Response(status_code=204, media_type="application/json")

    @router.post("/detect-language")
    async def detect(
        text: Annotated[Text, Body()], languages: Annotated[list[Text], Body()]
    ) -> dict[str, Any]:
        return {"results": await detecting.run(lambda: _ranked_languages(text, languages))}

    return router


def _listed_projects(predictor: Predictor) -> Iterator[Project]:
    spec = predictor.model.spec
    return (Project(predictor, name, lang) for lang in spec.languages for name in spec.label_sets_of(lang))


def _find_project(predictor: Predictor, project_id: str) -> Project:
    """Besides the listed projects, any label set answers in any language that the model can read."""
    spec, (label_set, _, lang) = predictor.model.spec, project_id.rpartition("-")
    is_usable = (
        label_set in spec.label_sets
        and (lang in spec.languages or can_detect(lang))
        and not isinstance(predictor.router.routes(Document("A text.", lang=lang), label_set), Refusal)
    )
    listed = (project for project in _listed_projects(predictor) if project.id == project_id)
    if project := next(listed, Project(predictor, label_set, lang) if is_usable else None):
        return project
    raise HTTPException(404, f"Project '{project_id}' not found")


def _described(project: Project) -> dict[str, Any]:
    generations = project.predictor.model.generations
    return {
        "project_id": project.id,
        "name": f"{project.label_set} ({project.lang})",
        "language": project.lang,
        "backend": {"backend_id": "mhan"},
        "vocab": _vocabularies(project.predictor)[project.label_set],
        "vocab_language": project.lang,
        "is_trained": True,
        "modification_time": f"{generations[-1].created}T00:00:00Z" if generations else None,
    }


# Finding a vocabulary's languages decodes all of it. A model that is replaced drops out of this cache.
_described_vocabularies: WeakKeyDictionary[Predictor, dict[str, dict[str, Any]]] = WeakKeyDictionary()


def _vocabularies(predictor: Predictor) -> dict[str, dict[str, Any]]:
    """Describe each label set. Its languages are those of its projects and of its labels' names."""
    if predictor not in _described_vocabularies:
        described = _described_vocabularies[predictor] = {}
        for name, labels in predictor.model.spec.label_sets.items():
            concepts = labels.vocabulary.concepts.values() if labels.vocabulary else ()
            languages = {lang for concept in concepts for lang in concept.names} - {ANY_LANGUAGE}
            languages |= {
                project.lang for project in _listed_projects(predictor) if project.label_set == name
            }
            size = len(labels.columns)
            described[name] = {"vocab_id": name, "languages": sorted(languages), "size": size, "loaded": True}
    return _described_vocabularies[predictor]


def _read_form(body: bytes) -> SuggestionForm:
    fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
    try:
        return SuggestionForm.model_validate({name: clean(value) for name, value in fields.items()})
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(400, f"{first['loc'][0]}: {first['msg']}") from None


def _ranked_languages(text: str, candidates: list[str]) -> list[dict[str, Any]]:
    """The detected language scores 1 and the others 0. None stands for all that are no candidates."""
    if not 1 <= len(candidates) <= _CANDIDATE_LANGUAGES:
        raise HTTPException(400, f"languages: give from 1 to {_CANDIDATE_LANGUAGES} of them")
    codes = {normalise_language(candidate) or "": candidate for candidate in candidates}
    if not all(len(candidate) in (2, 3) and can_detect(code) for code, candidate in codes.items()):
        raise HTTPException(400, "unsupported candidate languages")
    detected = codes.get(detect_language(text, list(codes)))
    ranked = dict.fromkeys([detected, *candidates, None])
    return [{"language": lang, "score": float(lang == detected)} for lang in ranked]
