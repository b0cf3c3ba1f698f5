"""Prometheus metrics: the service's state, read from the database at each scrape, and this server's requests."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagrel_index.store.jobs.status import Status

_BY_KIND = {
    "jobs_queued": ("queued", "Jobs that wait for a worker."),
    "jobs_running": ("running", "Jobs that a worker holds."),
    "oldest_job_seconds": ("oldest_seconds", "The age of the oldest unfinished job."),
    "jobs_failed": ("failed", "Jobs that were given up and have not been retried."),
}


class ServiceMetrics(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        jobs, lanes = status.jobs, [worker.lane for worker in status.workers]
        for name, (field, meaning) in _BY_KIND.items():
            yield _gauge(name, meaning, "kind", {row.kind: getattr(row, field) or 0 for row in jobs})
        started = CounterMetricFamily("tagrel_jobs_started", "Attempts at jobs.", labels=["kind"])
        for row in jobs:
            started.add_metric([row.kind], row.started)
        yield started
        yield _gauge(
            "workers", "Live workers.", "lane", {lane: lanes.count(lane) for lane in ("uploads", "bulk", "search")}
        )
        yield GaugeMetricFamily("tagrel_failures", "Rows of tagrel.failures.", status.failures)
        yield GaugeMetricFamily("tagrel_blockers", "Things that keep work from going on.", len(status.blockers))
        yield _gauge("tags", "Tags by state.", "state", status.tags)
        yield _gauge("images", "Images by state.", "state", status.images)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"tagrel_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class RequestMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.seconds = Histogram(
            "tagrel_http_request_seconds",
            "The time until a response begins.",
            ["route", "status"],
            registry=self.registry,
            buckets=(0.01, 0.05, 0.2, 1, 5, 30),
        )

    def exposition(self, status: Status) -> bytes:
        return generate_latest(ServiceMetrics(status)) + generate_latest(self.registry)


class Timed:
    def __init__(self, app: ASGIApp, metrics: RequestMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The label is the function's name. With the path, any client could create series without limit.
                route = getattr(scope.get("endpoint"), "__name__", "other")
                self._metrics.seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, send_timed)
