"""Train one candidate briefly, and say how it did."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.onnx_runtime import Runner, onnx_runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import Trial, TrialResult
from segwright_shared.workspace.paths import WEIGHTS
from segwright_trainer.networks.weights import save_network
from segwright_trainer.publishing.export import export
from segwright_trainer.training.session import TrainingSession
from segwright_trainer.training.validation import Validation


def run_trial(request: Trial, work: Work) -> TrialResult:
    started = time.monotonic()
    session = TrainingSession(request, work)
    validation = Validation(
        session.prepared(session.split.validation), request.plan, session.device
    )
    trainer = session.trainer(request.seconds)
    last = request.plan.recipe.steps or 0
    checked_at = {last - n * request.validation_steps for n in range(1, request.validations)}
    scores = []

    def after_step() -> None:
        work.check_cancelled()
        if trainer.step in checked_at:
            scores.append(validation.dice(session.network))

    trainer.run(after_step, work.note_progress)
    scores.append(validation.dice(session.network))
    if request.keeps_weights:
        save_network(session.network, session.config, work.folder / WEIGHTS)
    return TrialResult(
        dice=float(np.mean(scores)),
        steps=trainer.step,
        training_s=trainer.spent_s,
        latency_s=served_seconds(session) if request.measures_latency else None,
        total_s=time.monotonic() - started,
        worker=f"{socket.gethostname()}:{os.getpid()}",
    )


def served_seconds(session: TrainingSession) -> float:
    """How long the exported network takes, on this machine, for a case of middling size."""
    cases = sorted(session.dataset.cases, key=lambda case: np.prod(case.shape))
    case = cases[len(cases) // 2]
    study, _ = session.datasets.read_case(session.dataset, case)
    with served(session) as runner:
        started = time.perf_counter()
        segment_study(study, session.config, runner, Stopwatch())
        return time.perf_counter() - started


@contextmanager
def served(session: TrainingSession) -> Iterator[Runner]:
    """The network as it is now, exported and loaded."""
    with tempfile.TemporaryDirectory() as folder:
        export(session.network, session.config, path := Path(folder, "model.onnx"))
        yield onnx_runner(path)
