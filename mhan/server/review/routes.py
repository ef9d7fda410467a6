"""The review page, and the routes that only its script calls."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel, Field

from mhan.io.labels import tidy_labels
from mhan.io.store import Store, queue
from mhan.io.store.answers import WRONG, recent_labels
from mhan.io.store.spot_checks import reached_precision
from mhan.server import limits
from mhan.server.executor import BoundedExecutor
from mhan.server.pages import scripted_page
from mhan.server.review.stories import Stories
from mhan.server.schemas import Name
from mhan.server.writing import Writing


class Editor(BaseModel):
    """An editor is one tab of a browser, which makes up its own name."""

    editor: Name


class Next(Editor):
    skipped: list[Name] = []
    wanted: Name | None = None


class Undo(Editor):
    receipt: Name


class Wrong(BaseModel):
    """The editor knows only that these labels do not apply."""

    wrong: list[Name]


class Submission(Undo):
    stories: dict[Name, dict[Name, list[Name] | Wrong]]
    model: Name | None = None


class Search(BaseModel):
    typed: Name
    label_sets: Annotated[list[Name], Field(max_length=limits.SEARCHED_LABEL_SETS)]
    lang: Name


def review_routes(writing: Writing, stories: Callable[[], Stories], explainer: BoundedExecutor) -> APIRouter:
    """`explainer` is the thread that explains."""
    router, page = APIRouter(include_in_schema=False), scripted_page("review/page")
    guarded = APIRouter(prefix="/review", dependencies=[Depends(writing.guard)])
    searcher = BoundedExecutor(limits.WAITING_EXPLANATIONS)

    def progress(store: Store) -> dict[str, Any]:
        precision = [measured._asdict() for measured in reached_precision(store, stories().label_sets)]
        return {**queue.count_stories(store), "precision": precision}

    @router.get("/review", dependencies=[Depends(writing.guard)])
    async def review() -> Response:
        """The page holds no story, so it needs no token. No other site may frame it."""
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})

    @guarded.post("/next")
    async def next_story(body: Next) -> dict[str, Any]:
        entries = await writing.run(lambda store: queue.take(store, body.editor, body.skipped, body.wanted))
        added = await writing.run(recent_labels)
        story = await explainer.run(lambda: stories().show(entries, added)) if entries else None
        return {"story": story, **await writing.run(progress)}

    @guarded.post("/hold")
    async def hold(body: Editor) -> dict[str, Any]:
        return await writing.run(lambda store: {"held": queue.hold(store, body.editor), **progress(store)})

    @guarded.post("/answer")
    async def answer(body: Submission) -> None:
        answers = {
            key: {
                name: {WRONG: labels.wrong} if isinstance(labels, Wrong) else tidy_labels(labels)
                for name, labels in label_sets.items()
            }
            for key, label_sets in body.stories.items()
        }
        await writing.run(lambda store: queue.submit(store, body.receipt, answers, body.model))

    @guarded.post("/undo")
    async def undo(body: Undo) -> None:
        await writing.run(lambda store: queue.undo(store, body.receipt, body.editor))

    @guarded.post("/search")
    async def search(body: Search) -> list[dict[str, Any]]:
        added = await writing.run(recent_labels)
        return await searcher.run(
            lambda: [
                stories().search(body.typed, name, body.lang, added.get(name, [])) for name in body.label_sets
            ]
        )

    router.include_router(guarded)
    return router
