"""What `GET /metrics` gives Prometheus. No model and no request makes the series grow without bound."""

import time
from collections.abc import Callable
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mhan.io.store.spot_checks import Precision
from mhan.server import limits
from mhan.server.answers import Counts

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ROUTES = ("/v1/predict", "/v1/explain", "/v1/model", "/v1/feedback", "/health", "/metrics")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self, workers: Callable[[], int]) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        counter = partial(Counter, namespace="mhan", registry=self._registry)
        gauge = partial(Gauge, namespace="mhan", registry=self._registry)
        histogram = partial(Histogram, namespace="mhan", registry=self._registry)
        self._requests = counter("requests", "Requests answered.", ["route", "status"])
        self._seconds = histogram("request_duration_seconds", "Time to answer.", ["route"], buckets=_SECONDS)
        self._batches = histogram("batch_requests", "Requests merged into one batch.", buckets=_BATCH_SIZES)
        self._documents = counter("documents", "Documents of /v1/predict.", ["label_set", "outcome"])
        self._labels = counter("labels", "Labels given. The empty one sums the rest.", ["label_set", "label"])
        self._abstentions = counter("abstentions", "Documents given no label.", ["reason"])
        self._abstentions.labels("threshold")
        self._reloads = counter("reloads", "Attempts to take up a new model.", ["outcome"])
        self._waiting = gauge("waiting_requests", "Requests that wait for a worker.")
        gauge("workers", "Workers that predict.").set_function(workers)
        by_model = ["model", "label_set"]
        self._precision = gauge("spot_check_precision", "The share of checked labels confirmed.", by_model)
        self._checked = gauge("spot_check_labels", "Automatic labels that editors checked.", by_model)
        self._with_series: dict[str, set[str]] = {}

    def follow_queue(self, length: Callable[[], int]) -> None:
        self._waiting.set_function(length)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        route = path if path in _ROUTES else "other"
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_batch(self, requests: int, counts: Counts) -> None:
        self._batches.observe(requests)
        for key, count in counts.documents.items():
            self._documents.labels(*key).inc(count)
        for reason, count in counts.abstentions.items():
            self._abstentions.labels(reason).inc(count)
        for (label_set, label), count in counts.labels.most_common():
            named = self._with_series.setdefault(label_set, set())
            if len(named) < limits.LABEL_SERIES:
                named.add(label)
            self._labels.labels(label_set, label if label in named else "").inc(count)

    def count_reload(self, *, worked: bool) -> None:
        self._reloads.labels("loaded" if worked else "failed").inc()

    def set_precision(self, measured: list[Precision]) -> None:
        self._precision.clear()
        self._checked.clear()
        for model, label_set, right, labels in measured:
            self._precision.labels(model, label_set).set(right / labels)
            self._checked.labels(model, label_set).set(labels)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class Timing:
    """Counts every request, those that the gate refuses too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.count_request(scope["path"], message["status"], time.perf_counter() - start)
            await send(message)

        try:
            await self._app(scope, receive, counting)
        except Exception:
            self._metrics.count_request(scope["path"], 500, time.perf_counter() - start)
            raise
