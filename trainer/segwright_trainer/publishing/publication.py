"""The final training: train in full, export, choose the postprocessing, score, and publish."""

import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.models.card import ModelCard, Provenance, Scores
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import WORKER_START_S, Publication, PublicationResult
from segwright_shared.workspace.paths import ONNX, TRIAL_REQUEST, WEIGHTS
from segwright_trainer.networks.weights import save_network
from segwright_trainer.publishing.evaluation import FinalEvaluation
from segwright_trainer.publishing.export import export
from segwright_trainer.training.device import device_name
from segwright_trainer.training.loop import Trainer
from segwright_trainer.training.session import TrainingSession

LEAST_TRAINING_SHARE = 0.4
REFIT_NOTE = "It was refitted on every patient. The scores are from before that, in run {}."
SCORE_NOTES = {
    "validation": (
        "There are too few patients for a test set. The scores are validation scores: those "
        "patients also guided the choices, so expect less on new ones.",
    ),
    "training": (
        "The model that this one was tuned from had already learnt from the scored patients, so "
        "expect less on new ones.",
    ),
}


def train_and_publish(request: Publication, work: Work) -> PublicationResult:
    waited_s = time.time() - (work.folder / TRIAL_REQUEST).stat().st_mtime
    started = time.monotonic() - min(waited_s, WORKER_START_S)
    session = TrainingSession(request, work)
    models = ModelRegistry(session.workspace)
    parent = models.get(request.parent).card if request.parent else None
    evaluation = FinalEvaluation(session, parent)
    model = _already_published(models, request)
    if model is None:
        scoring_s = evaluation.expected_s(request.seconds)
        left_s = request.seconds - (time.monotonic() - started)
        trainer = session.trainer(max(left_s - scoring_s, LEAST_TRAINING_SHARE * request.seconds))
        trainer.run(work.check_cancelled, work.note_progress)
        trainer.save()
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder)
            export(session.network, session.config, files / ONNX)
            if parent and request.fold is None:
                source = parent.scores.source or parent.training.search or parent.reference
                config, scores = parent.method, parent.scores.replace(source=source)
            else:
                config, scores = evaluation.run(onnx_runner(files / ONNX), files, scoring_s)
            save_network(session.network, config, files / WEIGHTS)
            card = _card(request, session, trainer, parent, config, scores, files)
            work.check_cancelled()
            model = models.publish(card, files)
    blocker = evaluation.promotion_blocker(model, models)
    if blocker is None:
        models.promote(model.card.name, model.card.version)
    return PublicationResult(model=model.card.reference, notes=(blocker,) if blocker else ())


def _already_published(models: ModelRegistry, request: Publication) -> PublishedModel | None:
    """An earlier attempt may have died between publishing and saying so."""
    history = models.history(request.name)
    return next((model for model in history if model.card.training.search == request.search), None)


def _card(
    request: Publication,
    session: TrainingSession,
    trainer: Trainer,
    parent: ModelCard | None,
    config: InferenceConfig,
    scores: Scores,
    files: Path,
) -> ModelCard:
    learnt_from = session.split.training + session.split.validation
    seen = {case.digest for case in learnt_from} | set(parent.training.seen if parent else ())
    terms = (*(parent.terms if parent else ()), session.dataset.terms)
    commands = (parent.training.command, request.command) if parent else (request.command,)
    channels = config.preprocessing.network_channels
    notes = (*request.notes, *SCORE_NOTES.get(scores.split, ()))
    if parent and scores.source:
        notes = tuple(dict.fromkeys((*parent.notes, *notes, REFIT_NOTE.format(scores.source))))
    return ModelCard(
        name=request.name,
        version=0,
        created=datetime.now(UTC),
        method=config,
        parameters=sum(weight.numel() for weight in session.network.parameters()),
        size_bytes=(files / ONNX).stat().st_size,
        macs_per_voxel=config.architecture.macs_per_voxel(channels, config.classes),
        scores=scores,
        training=Provenance(
            command=" && ".join(commands),
            dataset=session.dataset.name,
            dataset_digest=session.dataset.digest,
            patients=len({case.patient for case in session.split.training}),
            steps=trainer.step,
            seconds=round(trainer.spent_s, 1),
            device=device_name(session.device),
            search=request.search,
            parent=request.parent,
            seen=tuple(sorted(seen)),
        ),
        notes=notes,
        terms=tuple(dict.fromkeys(filter(None, terms))),
    )
