"""What `GET /metrics` gives Prometheus. No model and no request makes the series grow without bound."""

import time
from collections.abc import Callable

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
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "mhan_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "mhan_request_duration_seconds",
            "From headers to answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._batches = Histogram(
            "mhan_batch_requests", "Requests merged into one batch.", buckets=_BATCH_SIZES, registry=registry
        )
        self._documents = Counter(
            "mhan_documents", "Documents of /v1/predict.", ["label_set", "outcome"], registry=registry
        )
        self._labels = Counter(
            "mhan_labels",
            "Labels given. The empty label sums those without a series.",
            ["label_set", "label"],
            registry=registry,
        )
        self._abstentions = Counter(
            "mhan_abstentions", "Documents given no label.", ["reason"], registry=registry
        )
        self._abstentions.labels("threshold")
        self._reloads = Counter(
            "mhan_reloads", "Attempts to take up a new model.", ["outcome"], registry=registry
        )
        Gauge("mhan_workers", "Workers that predict.", registry=registry).set_function(workers)
        self._precision = Gauge(
            "mhan_spot_check_precision",
            "The share of automatic labels that editors confirmed.",
            ["model", "label_set"],
            registry=registry,
        )
        self._checked = Gauge(
            "mhan_spot_check_labels",
            "Automatic labels that editors checked.",
            ["model", "label_set"],
            registry=registry,
        )
        self._with_series: dict[str, set[str]] = {}

    def follow_queue(self, length: Callable[[], int]) -> None:
        gauge = Gauge("mhan_waiting_requests", "Requests that wait for a worker.", registry=self._registry)
        gauge.set_function(length)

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
