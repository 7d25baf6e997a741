"""How a search scales on Redis: one and two one-core workers, and 64 that run stand-in trials."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import segwright
from segwright.cli.printing import show_table
from segwright.demo.phantoms import write_phantoms
from segwright.processes.supervisor import Child, running
from segwright_searcher.request import SearchRequest
from segwright_searcher.service import run_search
from segwright_searcher.store import SearchStore
from segwright_searcher.strategies import weight_inheritance
from segwright_shared.queue.broker import TRAINING, broker
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import TRIAL_TASK, TrialResult
from segwright_shared.workspace.paths import Workspace
from tests.support.programs import eventually, free_port, program

STAND_INS, STAND_IN_S = 64, 5
TRIAL_STEPS = 25


def between(first, last, **options):
    """Run a search. The trials and seconds from the end of one iteration to the end of another."""
    searches = SearchStore(Workspace.from_settings())
    (search,) = searches.submit([SearchRequest(dataset="phantoms", name="x", **options)])
    conductor = threading.Thread(target=run_search, args=(searches, search.id))
    conductor.start()
    trials = searches.work(search.id).folder / "trials"
    eventually(lambda: (trials / f"{last + 1:03}-000").exists(), timeout_s=600, pause_s=0.5)
    searches.cancel(search.id)
    conductor.join()
    ends = [max(Work(t).outcome.finished for t in trials.glob(f"{n:03}-*")) for n in (first, last)]
    count = sum(len(list(trials.glob(f"{n + 1:03}-*"))) for n in range(first, last))
    return count, (ends[1] - ends[0]).total_seconds()


def trials_an_hour(workers):
    """Of one whole iteration, once the workers are warm. Both runs have the same trials."""
    weight_inheritance.TRIAL_STEPS, weight_inheritance.START_SHARE = (
        (TRIAL_STEPS, TRIAL_STEPS),
        0.001,
    )
    config = {"search": {"perturbations": 10}}
    with running([Child(["trainer", "cpu", "own"], {"OMP_NUM_THREADS": "1"})] * workers):
        count, taken_s = between(0, 1, config=config)
    return 3600 * count / taken_s


def stand_ins():
    """A Celery worker whose 64 threads each sleep through a trial."""
    app = broker(Workspace.from_settings()).app

    def sleep():
        time.sleep(STAND_IN_S)
        dice = int(time.time()) % 7 / 7
        return TrialResult(dice=dice, steps=1, training_s=5, total_s=5, worker="stand-in")

    @app.task(name=TRIAL_TASK)
    def trial(path):
        Work.at(path).perform(sleep)

    app.WorkController(pool_cls="threads", concurrency=STAND_INS, queues=[TRAINING]).start()


@contextmanager
def started(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def main(folder):
    port = str(free_port())
    os.environ.update(SEGWRIGHT_HOME=str(folder / "home"), SEGWRIGHT_LOG_LEVEL="error")
    os.environ["SEGWRIGHT_BROKER_URL"] = f"redis://127.0.0.1:{port}"
    segwright.add_dataset("phantoms", write_phantoms(folder / "phantoms"))
    with started(program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""):
        one, two = trials_an_hour(1), trials_an_hour(2)
        with started(sys.executable, "-c", "from benchmarks.workers import *; stand_ins()"):
            config = {"search": {"perturbations": STAND_INS}}
            round_s = between(0, 4, preset="paper", config=config)[1] / 4
    rows = [
        ("trials an hour, two workers and one", f"{two:.0f}", f"{one:.0f}", f"{two / one:.2f}"),
        (
            f"seconds an iteration, {STAND_INS} stand-ins and the ideal",
            f"{round_s:.2f}",
            STAND_IN_S,
            f"{round_s / STAND_IN_S:.2f}",
        ),
    ]
    show_table(("", "measured", "beside", "ratio"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
