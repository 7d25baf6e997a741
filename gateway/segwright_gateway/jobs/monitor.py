"""One gateway's background loop: requeue lost jobs, count ended ones, and delete old files."""

import math
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress

from segwright_gateway.jobs.index import Entry
from segwright_gateway.jobs.store import TASK, JobStore
from segwright_gateway.metrics import Metrics
from segwright_shared.errors import SegwrightError
from segwright_shared.queue.broker import broker
from segwright_shared.queue.work import Work
from segwright_shared.settings import Settings
from segwright_shared.workspace.changes import RESCAN_S
from segwright_shared.workspace.paths import JOB, Workspace

TICK_S = 1.0
LEFTOVER_LIFE_S = 6 * 3600


class JobMonitor:
    def __init__(self, workspace: Workspace, metrics: Metrics) -> None:
        self.workspace, self.metrics = workspace, metrics
        self.jobs = JobStore(workspace)
        self.keep_s = Settings().keep_jobs_hours * 3600
        self.started = time.time()
        self.broker = broker(workspace)
        self.entries: Mapping[str, Entry] = {}
        self.rescanned = self.next_look = 0.0
        self.kept: set[str] = set()  # Past their time, and not looked at until the next rescan.

    def run(self) -> None:
        while True:
            self.tick()
            time.sleep(TICK_S)

    def tick(self) -> None:
        now = time.time()
        if is_due := abs(now - self.rescanned) > RESCAN_S:
            self.rescanned, self.next_look, self.kept = now, 0, set()
            self._sweep()
        self.broker.announce_workspace()
        entries = self.jobs.index.entries(rescan=is_due)
        if entries is self.entries and now < self.next_look:
            return
        for id, entry in reversed(list(entries.items())):
            with suppress(SegwrightError, FileNotFoundError):  # Damaged, or just deleted.
                self._tend(id, entry, now)
        ends = (
            now if each.ended is None else each.ended + self.keep_s
            for id, each in entries.items()
            if id not in self.kept
        )
        self.entries, self.next_look = entries, min(ends, default=math.inf)

    def _tend(self, id: str, entry: Entry, now: float) -> None:
        if entry.written is None:  # Its worker wrote on after a delete.
            if not (self.jobs.root / id / JOB).exists():
                self.jobs.delete(id)
        elif entry.ended is None:
            Work(self.jobs.root / id).ensure_queued(TASK)
        elif now - entry.ended > self.keep_s:
            is_retried = id not in self.kept and Work(self.jobs.root / id).ended_at != entry.ended
            if not (id in self.kept or is_retried or self.jobs.expire(id)):
                self.kept.add(id)
        elif entry.ended > self.started and self.entries.get(id) != entry:
            self.metrics.count_job(self.jobs.get(id))

    def _sweep(self) -> None:
        """Remove the uploads and drafts that killed processes left."""
        workspace = self.workspace
        drafts = (*workspace.jobs.glob(".*"), *workspace.models.glob(".*"))
        for path in (*workspace.uploads.glob("*"), *drafts):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > LEFTOVER_LIFE_S:
                    shutil.rmtree(path, ignore_errors=True)
