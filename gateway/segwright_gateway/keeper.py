"""The loop of the gateway that holds the lock: send jobs again, count them, delete old files."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from segwright_gateway.jobs import REQUEST, TASK, Jobs
from segwright_gateway.metrics import Metrics
from segwright_shared.attempts import Work
from segwright_shared.errors import SegwrightError
from segwright_shared.settings import Settings
from segwright_shared.workspace import Workspace

TICK_S = 1.0
RESTART_PAUSE_S = 5.0
LEFTOVER_LIFE_S = 6 * 3600

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, workspace: Workspace, metrics: Metrics) -> None:
        self.workspace, self.metrics = workspace, metrics
        self.jobs = Jobs(workspace)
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
                if not (work.folder / REQUEST).exists():  # Its worker wrote on after a delete.
                    self.jobs.delete(work.folder.name)
                elif (ended := work.ended_at) is None:
                    waiting.append(((work.folder / REQUEST).stat().st_mtime, work))
                elif time.time() - ended > self.keep_s:
                    self.jobs.delete(work.folder.name)
                else:
                    counted[work.folder] = ended
                    if ended > self.started and self.counted.get(work.folder) != ended:
                        self.metrics.count_job(self.jobs.get(work.folder.name))
        self.counted = counted
        for _, work in sorted(waiting, key=lambda pair: pair[0]):
            with suppress(SegwrightError):
                work.tend(TASK)
        self._sweep()

    def _sweep(self) -> None:
        """Remove the uploads and drafts that killed processes left."""
        root = self.workspace.root
        for pattern in ("uploads/*", "jobs/.*", "models/.*"):
            for path in root.glob(pattern):
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > LEFTOVER_LIFE_S:
                        shutil.rmtree(path, ignore_errors=True)


def keep_running(loop: Callable[[], None]) -> threading.Thread:
    """Run `loop` in a thread until it returns, starting it again whenever it raises."""

    def run() -> None:
        while True:
            try:
                return loop()
            except Exception:
                log.exception("A background loop failed; restarting it.")
                time.sleep(RESTART_PAUSE_S)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
