"""The final training: train in full, export, choose the refinement, score, and publish."""

import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from segwright_inference.runtime import onnx_network
from segwright_shared.attempts import Work
from segwright_shared.card import Method, ModelCard, Provenance, Scores
from segwright_shared.models import ONNX, WEIGHTS, Models, PublishedModel
from segwright_shared.trainings import REQUEST, WORKER_START_S, Publication, Published
from segwright_trainer.device import describe_device
from segwright_trainer.examination import Examination
from segwright_trainer.export import export
from segwright_trainer.loop import Trainer
from segwright_trainer.networks import save_network
from segwright_trainer.session import Session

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


def train_and_publish(request: Publication, work: Work) -> Published:
    waited_s = time.time() - (work.folder / REQUEST).stat().st_mtime
    started = time.monotonic() - min(waited_s, WORKER_START_S)
    session = Session(request, work)
    models = Models(session.workspace)
    base = models.get(request.base).card if request.base else None
    examination = Examination(session, base)
    model = _already_published(models, request)
    if model is None:
        scoring_s = examination.expected_s(request.seconds)
        left_s = request.seconds - (time.monotonic() - started)
        trainer = session.trainer(max(left_s - scoring_s, LEAST_TRAINING_SHARE * request.seconds))
        trainer.run(work.check_cancelled, work.note_progress)
        trainer.save()
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder)
            export(session.network, session.method, files / ONNX)
            if base and request.fold is None:
                source = base.scores.source or base.training.search or base.reference
                method, scores = base.method, base.scores.but(source=source)
            else:
                method, scores = examination.run(onnx_network(files / ONNX), files, scoring_s)
            save_network(session.network, method, files / WEIGHTS)
            card = _card(request, session, trainer, base, method, scores, files)
            work.check_cancelled()
            model = models.publish(card, files)
    objection = examination.objection_to(model, models)
    if objection is None:
        models.promote(model.card.name, model.card.version)
    return Published(model=model.card.reference, notes=(objection,) if objection else ())


def _already_published(models: Models, request: Publication) -> PublishedModel | None:
    """An earlier attempt may have died between publishing and saying so."""
    history = models.history(request.name)
    return next((model for model in history if model.card.training.search == request.search), None)


def _card(
    request: Publication,
    session: Session,
    trainer: Trainer,
    base: ModelCard | None,
    method: Method,
    scores: Scores,
    files: Path,
) -> ModelCard:
    learnt_from = session.split.training + session.split.validation
    seen = {case.digest for case in learnt_from} | set(base.training.seen if base else ())
    terms = (*(base.terms if base else ()), session.dataset.terms)
    commands = (base.training.command, request.command) if base else (request.command,)
    channels = method.preprocessing.network_channels
    notes = (*request.notes, *SCORE_NOTES.get(scores.split, ()))
    if base and scores.source:
        notes = tuple(dict.fromkeys((*base.notes, *notes, REFIT_NOTE.format(scores.source))))
    return ModelCard(
        name=request.name,
        version=0,
        created=datetime.now(UTC),
        method=method,
        parameters=sum(weight.numel() for weight in session.network.parameters()),
        size_bytes=(files / ONNX).stat().st_size,
        macs_per_voxel=method.architecture.macs_per_voxel(channels, method.classes),
        scores=scores,
        training=Provenance(
            command=" && ".join(commands),
            dataset=session.dataset.name,
            dataset_digest=session.dataset.digest,
            patients=len({case.patient for case in session.split.training}),
            steps=trainer.step,
            seconds=round(trainer.spent_s, 1),
            device=describe_device(session.device),
            search=request.search,
            parent=request.base,
            seen=tuple(sorted(seen)),
        ),
        notes=notes,
        terms=tuple(dict.fromkeys(filter(None, terms))),
    )
