"""Prometheus metrics. Labels hold route patterns and our own words, never a caller's."""

from collections import Counter as Tally
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from segwright_gateway.jobs.store import Job, JobStore
from segwright_shared.errors import UnavailableError
from segwright_shared.queue.broker import JOBS, TRAINING, broker
from segwright_shared.workspace.paths import Workspace

BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 2, 5, 10, 30, 100, 300)


class Metrics:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "segwright", "registry": self.registry}
        timed: dict[str, Any] = ours | {"buckets": BUCKETS_S}
        self.requests = Counter("requests", "Answers", ["route", "status"], **ours)
        self.request_seconds = Histogram("request_seconds", "Time to answer", ["route"], **timed)
        self.stage_seconds = Histogram("stage_seconds", "Time by stage", ["stage"], **timed)
        self.failures = Counter("failures", "Refusals, errors and failed jobs", ["kind"], **ours)
        self.jobs_ended = Counter("jobs_ended", "Jobs that have ended", ["status"], **ours)
        self.jobs = Gauge("jobs", "Jobs that have not ended", ["status"], **ours)
        self.queue_depth = Gauge("queue_depth", "Tasks that await a worker", ["queue"], **ours)
        for kind in ("refused", "overloaded", "error", "job"):
            self.failures.labels(kind)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self.requests.labels(route, status).inc()
        self.request_seconds.labels(route).observe(seconds)
        if status >= 400:
            kind = "overloaded" if status == 429 else "refused" if status < 500 else "error"
            self.failures.labels(kind).inc()

    def count_stages(self, seconds: Mapping[str, float]) -> None:
        for stage, taken in seconds.items():
            self.stage_seconds.labels(stage).observe(taken)

    def count_job(self, job: Job) -> None:
        self.jobs_ended.labels(job.status).inc()
        if job.status == "failed":
            self.failures.labels("job").inc()
        if job.result:
            self.count_stages(job.result.seconds)

    def text(self) -> bytes:
        states = Tally(work.state for work in JobStore(self.workspace).unfinished())
        for state in ("queued", "running"):
            self.jobs.labels(state).set(states[state])
        self.queue_depth.clear()
        with suppress(UnavailableError):
            for queue in (TRAINING, JOBS):
                depth = len(broker(self.workspace).waiting(queue))
                self.queue_depth.labels(queue).set(depth)
        return generate_latest(self.registry)
