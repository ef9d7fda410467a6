"""The server's routes."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer

from mhan.io.store import Store
from mhan.report.cards import fragment
from mhan.report.description import describe
from mhan.runtime.predictor import Predictor
from mhan.server import limits, schemas
from mhan.server.annif import annif_routes
from mhan.server.batcher import Batcher
from mhan.server.executor import BoundedExecutor
from mhan.server.explaining import Explaining
from mhan.server.feedback import feedback_routes
from mhan.server.gate import Gate
from mhan.server.label_studio import label_studio_routes
from mhan.server.metrics import CONTENT_TYPE, Metrics, Timing
from mhan.server.pages import scripted_page
from mhan.server.problems import REFUSED, refusal
from mhan.server.reloading import Watcher
from mhan.server.review.routes import review_routes
from mhan.server.review.stories import Stories
from mhan.server.spot_checking import SpotChecking
from mhan.server.worker_pool import WorkerPool
from mhan.server.writing import Writing
from mhan.version import __version__

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Problem, "description": description}
    for status, description in {
        400: "The body is not JSON.",
        413: f"Over {limits.BODY_BYTES:,} bytes or {limits.DOCUMENTS:,} documents, or too much to explain.",
        415: "The content type is not `application/json`.",
        422: "A field is missing or wrong.",
        503: "The queue or the GPU is full.",
    }.items()
}


def create_app(
    predictor: Predictor,
    token: str | None = None,
    *,
    processes: int = 0,
    watcher: Watcher | None = None,
    store: Store | None = None,
    hosts: Collection[str] = (),
    spot_checks: float = 0,
) -> FastAPI:
    """Under load, up to `processes` further processes predict too. `watcher` brings newer models.

    The routes that write need a `store`. `hosts` are further names of the server, which they accept.
    The share `spot_checks` of the documents under `auto` goes into its queue.
    """
    pool = WorkerPool(predictor, processes)
    metrics = Metrics(pool.__len__)
    # Explanations have a separate thread, so that no prediction waits for a slow one.
    batcher, executor = Batcher(pool, metrics), BoundedExecutor(limits.WAITING_EXPLANATIONS)
    about, explaining, page = _about(predictor), Explaining(predictor), scripted_page("try_it")
    writing = Writing(store, has_token=token is not None, hosts=hosts)
    stories, spot_checking = Stories(predictor, explaining), SpotChecking(writing, spot_checks)

    def replace_model(newer: Predictor) -> None:
        nonlocal about, explaining, stories
        about, explaining = _about(newer), Explaining(newer)
        stories = Stories(newer, explaining)
        pool.replace(newer)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watching = watcher and asyncio.create_task(watcher.watch(replace_model, metrics))
        storing = asyncio.create_task(spot_checking.keep_storing())
        yield
        storing.cancel()
        await spot_checking.store_drawn()
        if watching:
            watching.cancel()
        await pool.close()

    # FastAPI's own documentation pages would fetch their scripts from a CDN.
    app = FastAPI(title="mhan", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    for kind in REFUSED:
        app.add_exception_handler(kind, refusal)
    # The gate checks the token; this puts it into OpenAPI.
    api = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])

    @api.post("/v1/predict", response_model=schemas.Predictions, responses=_PROBLEMS, operation_id="predict")
    async def predict(query: schemas.Query) -> Response:
        """One prediction for each document, in order."""
        body = await batcher.answer(question := query.question())
        if query.auto:
            spot_checking.draw(question, body)
        return Response(body, media_type="application/json")

    @api.post("/v1/explain", response_model=schemas.Explanations, responses=_PROBLEMS, operation_id="explain")
    async def explain(query: schemas.Query) -> Response:
        """Each prediction with its attention, and every word's evidence for its labels."""
        return await executor.run(
            lambda: JSONResponse({"predictions": [item.to_dict() for item in explaining(query.question())]})
        )

    @api.get("/v1/model", response_model=dict[str, Any], operation_id="model")
    async def model() -> Response:
        """What `mhan info --json` prints."""
        return Response(about, media_type="application/json")

    @api.get("/metrics", response_class=PlainTextResponse, operation_id="metrics")
    async def prometheus() -> Response:
        """For Prometheus: requests, latency, labels, abstentions and the precision of spot checks."""
        metrics.set_precision(await spot_checking.precision(pool.served().model.spec.label_sets))
        return Response(metrics.text(), media_type=CONTENT_TYPE)

    @app.get("/health", operation_id="health")
    async def health() -> schemas.Health:
        """For probes. It needs no token, and waits for no other request."""
        return schemas.Health(status="ok")

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page)

    @app.post("/cards", include_in_schema=False)
    async def cards(query: schemas.Query) -> Response:
        return await executor.run(lambda: HTMLResponse(fragment(explaining.for_page(query.question()))))

    api.include_router(feedback_routes(writing, pool.served), responses=_PROBLEMS)
    app.include_router(api)
    app.include_router(annif_routes(batcher, writing, pool.served))
    app.include_router(label_studio_routes(batcher, writing, pool.served))
    app.include_router(review_routes(writing, lambda: stories, executor))
    app.add_middleware(Gate, token=token, predict=predict)
    app.add_middleware(Timing, metrics=metrics)
    return app


def _about(predictor: Predictor) -> bytes:
    """The model's description as JSON. It is encoded once, since it lists every label."""
    return bytes(JSONResponse(describe(predictor.model)).body)
