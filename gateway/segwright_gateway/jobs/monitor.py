"""One gateway's background loop: requeue lost jobs, count ended ones, and delete old files."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from segwright_gateway.jobs.store import TASK, JobStore
from segwright_gateway.metrics import Metrics
from segwright_shared.errors import SegwrightError
from segwright_shared.queue.broker import broker
from segwright_shared.queue.work import Work
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import JOB, Workspace

TICK_S = 1.0
LEFTOVER_LIFE_S = 6 * 3600


class JobMonitor:
    def __init__(self, workspace: Workspace, metrics: Metrics) -> None:
        self.workspace, self.metrics = workspace, metrics
        self.jobs = JobStore(workspace)
        self.keep_s = Settings().keep_jobs_hours * 3600
        self.started = time.time()
        self.counted: dict[Path, float] = {}

    def run(self) -> None:
        while True:
            self.tick()
            time.sleep(TICK_S)

    def tick(self) -> None:
        counted, waiting = {}, []
        for work in map(Work, self.jobs.folders()):
            with suppress(SegwrightError, FileNotFoundError):  # Damaged, or just deleted.
                if not (work.folder / JOB).exists():  # Its worker wrote on after a delete.
                    self.jobs.delete(work.folder.name)
                elif (ended := work.ended_at) is None:
                    waiting.append(((work.folder / JOB).stat().st_mtime, work))
                elif time.time() - ended > self.keep_s:
                    self.jobs.delete(work.folder.name)
                else:
                    counted[work.folder] = ended
                    if ended > self.started and self.counted.get(work.folder) != ended:
                        self.metrics.count_job(self.jobs.get(work.folder.name))
        self.counted = counted
        for _, work in sorted(waiting, key=lambda pair: pair[0]):
            with suppress(SegwrightError):
                work.ensure_queued(TASK)
        broker(self.workspace).announce_workspace()
        self._sweep()

    def _sweep(self) -> None:
        """Remove the uploads and drafts that killed processes left."""
        workspace = self.workspace
        drafts = (*workspace.jobs.glob(".*"), *workspace.models.glob(".*"))
        for path in (*workspace.uploads.glob("*"), *drafts):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > LEFTOVER_LIFE_S:
                    shutil.rmtree(path, ignore_errors=True)
