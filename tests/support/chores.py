"""Stand-in work for a real worker: `python -m tests.support.chores` takes `training.chore`.

A chore's folder holds `chore.json`. Each run appends its process id to `runs`.
"""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

from celery import shared_task

from segwright_shared.queue.work import Work
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import Workspace
from tests.support.programs import ROOT

TASK = "training.chore"


class Done(StoredRecord):
    pid: int


def chore(workspace, **request):
    """`until` names a file in the folder to wait for; with `die`, the worker is killed.

    `error` is raised in the first run.
    """
    folder = workspace.root / "chores" / uuid.uuid4().hex
    folder.mkdir(parents=True)
    (folder / "chore.json").write_text(json.dumps(request))
    (folder / "runs").touch()
    return Work(folder)


def runs(work):
    return [int(pid) for pid in (work.folder / "runs").read_text().split()]


@contextmanager
def worker():
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


@shared_task(name=TASK)
def _perform(path):
    work = Work.at(path)
    work.perform(lambda: _run(work))


def _run(work):
    request = json.loads((work.folder / "chore.json").read_text())
    with (work.folder / "runs").open("a") as file:
        print(os.getpid(), file=file)
    if request.get("die"):
        os.kill(os.getpid(), signal.SIGKILL)
    if "error" in request and len(runs(work)) == 1:
        raise RuntimeError(request["error"])
    while "until" in request and not (work.folder / request["until"]).exists():
        time.sleep(0.02)
    return Done(pid=os.getpid())


if __name__ == "__main__":
    from segwright.processes.roles import run_worker

    run_worker(Workspace.from_settings(), "training", "__main__")
