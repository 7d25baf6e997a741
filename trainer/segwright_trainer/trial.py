"""Train one candidate briefly, and say how it did."""

import os
import socket
import tempfile
import time
from pathlib import Path

import numpy as np

from segwright_inference.runtime import onnx_network
from segwright_shared.attempts import Work
from segwright_shared.models import WEIGHTS
from segwright_shared.trainings import Trial, TrialResult
from segwright_trainer.export import export
from segwright_trainer.networks import save_network
from segwright_trainer.scoring import score_case
from segwright_trainer.session import Session
from segwright_trainer.validation import Validation


def run_trial(request: Trial, work: Work) -> TrialResult:
    started = time.monotonic()
    session = Session(request, work)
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
        save_network(session.network, session.method, work.folder / WEIGHTS)
    return TrialResult(
        dice=float(np.mean(scores)),
        steps=trainer.step,
        training_s=trainer.spent_s,
        latency_s=served_seconds(session) if request.measures_latency else None,
        total_s=time.monotonic() - started,
        worker=f"{socket.gethostname()}:{os.getpid()}",
    )


def served_seconds(session: Session) -> float:
    """How long the exported network takes, on this machine, for a case of middling size."""
    cases = sorted(session.dataset.cases, key=lambda case: np.prod(case.shape))
    case = cases[len(cases) // 2]
    study, truth = session.datasets.read_case(session.dataset, case)
    with tempfile.TemporaryDirectory() as folder:
        export(session.network, session.method, path := Path(folder, "model.onnx"))
        return score_case(case, study, truth, session.method, onnx_network(path))[0].seconds
