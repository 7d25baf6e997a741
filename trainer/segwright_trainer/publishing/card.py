"""A new model's card."""

from datetime import UTC, datetime
from pathlib import Path

from segwright_inference.runtimes.onnx_runtime import onnx_device
from segwright_shared.datasets.dataset import FEW_PATIENTS, Case
from segwright_shared.metrics.appearance import ranges_of
from segwright_shared.models.card import ModelCard, Provenance
from segwright_shared.models.limits import Limits
from segwright_shared.training.tasks import Publication, Trained
from segwright_shared.workspace.paths import ONNX
from segwright_trainer.publishing.evaluation import Evaluated
from segwright_trainer.publishing.exposure import seen_and_validated
from segwright_trainer.training.device import device_name, torch_device
from segwright_trainer.training.session import TrainingSession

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


def card_for(
    request: Publication,
    session: TrainingSession,
    trained: Trained,
    parent: ModelCard | None,
    evaluated: Evaluated,
    files: Path,
) -> ModelCard:
    config, scores, _ = evaluated
    notes = (*request.notes, *trained.notes, *SCORE_NOTES.get(scores.split, ()))
    if parent and scores.source:
        notes = (*parent.notes, *notes, REFIT_NOTE.format(scores.source))
    terms = (*(parent.terms if parent else ()), session.dataset.terms)
    channels = config.preprocessing.network_channels
    return ModelCard(
        name=request.name,
        version=0,
        created=datetime.now(UTC),
        method=config,
        parameters=sum(weight.numel() for weight in session.network.parameters()),
        size_bytes=(files / ONNX).stat().st_size,
        macs_per_voxel=config.architecture.macs_per_voxel(channels, config.classes),
        scores=scores,
        limits=limits_of([*session.split.training, *session.split.validation], evaluated, parent),
        training=_provenance(request, session, trained, parent.training if parent else None),
        notes=tuple(dict.fromkeys(notes)),
        terms=tuple(dict.fromkeys(filter(None, terms))),
    )


def _provenance(
    request: Publication, session: TrainingSession, trained: Trained, parent: Provenance | None
) -> Provenance:
    stages: list[Trained | Provenance] = [trained, request.inherited, *([parent] if parent else [])]
    recipe = request.plan.recipe
    seen, validated = seen_and_validated(session.split.training, session.split.validation, parent)
    return Provenance(
        command=f"{parent.command} && {request.command}" if parent else request.command,
        dataset=session.dataset.name,
        dataset_digest=session.dataset.digest,
        patients=len({case.patient for case in session.split.training}),
        steps=sum(stage.steps for stage in stages),
        seconds=round(sum(stage.seconds for stage in stages), 1),
        device=device_name(session.device),
        scoring_device=onnx_device().kind,
        gpu_faults=tuple(filter(None, (torch_device().fault, onnx_device().fault))),
        mirror=(recipe.rehearsal or recipe).augmentation.mirror,
        search=request.search,
        parent=request.parent,
        seen=seen,
        validated=validated,
    )


def limits_of(cases: list[Case], evaluated: Evaluated, parent: ModelCard | None) -> Limits:
    config, inherited = evaluated.config, parent.limits if parent else None
    masks = ranges_of((case.mask_features for case in cases), inherited.masks if inherited else {})
    is_enough = inherited or len({case.patient for case in cases}) >= FEW_PATIENTS
    always_present = [
        label.value
        for label in config.scored_labels
        if is_enough and label.kind == "organ"
        if all(case.has(label) or label.value in case.undrawn for case in cases)
        if inherited is None or label.value in inherited.always_present
    ]
    return Limits(
        images=ranges_of(
            (case.image_features for case in cases), inherited.images if inherited else {}
        ),
        masks=masks,
        always_present=tuple(always_present),
        calibration=evaluated.calibration,
    )
