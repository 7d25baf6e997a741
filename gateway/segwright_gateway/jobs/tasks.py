"""The job worker's task."""

import time

from celery import shared_task

from segwright_gateway.jobs.store import TASK, JobStore
from segwright_inference.result import Result
from segwright_inference.runtimes.loading import check_runtime
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.queue.work import Work
from segwright_shared.workspace.paths import Workspace

TRITON_PATIENCE_S = 600


@shared_task(name=TASK)
def segment(path: str) -> None:
    work = Work.at(path)

    def run() -> Result:
        _wait_for_runtime(work)
        return JobStore(Workspace.from_settings()).run(work.folder.name)

    work.perform(run)


def _wait_for_runtime(work: Work) -> None:
    """A restart of Triton must not use up a job's tries; only a crash under the job does."""
    deadline = time.monotonic() + TRITON_PATIENCE_S
    while True:
        try:
            check_runtime()
            return
        except UnavailableError as error:
            if time.monotonic() > deadline:
                raise SegwrightError(str(error)) from None
        work.check_cancelled()
        time.sleep(0.5)
