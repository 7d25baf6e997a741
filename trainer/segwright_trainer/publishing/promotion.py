"""Whether a new version takes over its name."""

from collections.abc import Sequence
from statistics import fmean

from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.errors import SegwrightError
from segwright_shared.models.card import ModelCard
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.training.tasks import Publication
from segwright_trainer.publishing.evaluation import FinalEvaluation
from segwright_trainer.publishing.exposure import Exposure, exposures

SPLIT_EXPOSURES = {
    "test": Exposure.UNSEEN,
    "validation": Exposure.VALIDATED,
    "training": Exposure.TRAINED,
}


def promotion_blocker(
    model: PublishedModel, models: ModelRegistry, evaluation: FinalEvaluation
) -> str | None:
    """Why the name stays where it is, or None.

    The two versions are compared on patients whom neither was trained on, and who guided the
    choices of both or of neither. A refit of the current version needs no comparison.
    """
    new = model.card
    try:
        current = models.get(new.name)
    except SegwrightError:
        return None
    old = current.card
    if old.version == new.version:
        return None
    keeps = (
        f"so {old.reference} keeps the name. To use {new.reference} instead, run "
        f"`segwright models promote {new.reference}`."
    )
    if isinstance(request := evaluation.session.request, Publication) and not request.promote:
        return f"This version waits to be compared, {keeps}"
    if new.scores.source and old.reference == new.training.parent:
        return None
    if difference := _difference(new.method, old.method):
        return f"This version {difference}, {keeps}"
    dataset = evaluation.session.dataset
    ours, theirs = (_exposures(card, dataset) for card in (new, old))
    scored = {each.case for each in new.scores.cases} if not new.scores.source else set()
    fair = [
        case
        for case in dataset.cases
        if case.id in scored and ours[case.patient] == theirs[case.patient] != Exposure.TRAINED
    ]
    if not fair:
        return f"The two versions cannot be compared on any patient whom neither has seen, {keeps}"
    new_dice = _stored_dice(new, fair)
    if _is_cross_validated(old, dataset):
        old_dice = _stored_dice(old, fair)
    else:
        old_dice = evaluation.mean_dice(old.method, onnx_runner(current.onnx), fair)
    if old_dice <= new_dice:
        return None
    patients = len({case.patient for case in fair})
    return f"Its Dice is {new_dice:.3f} against {old_dice:.3f} on {patients} patient(s), {keeps}"


def _is_cross_validated(card: ModelCard, dataset: Dataset) -> bool:
    is_own = card.training.dataset_digest == dataset.digest and not card.scores.source
    return is_own and bool(card.scores.folds)


def _exposures(card: ModelCard, dataset: Dataset) -> dict[str, Exposure]:
    """A cross-validated version is judged by the network that each patient was held out of."""
    if not _is_cross_validated(card, dataset):
        return exposures(card.training, dataset)
    scored = {each.case for each in card.scores.cases}
    held_out = (case.patient for case in dataset.cases if case.id in scored)
    everyone = dict.fromkeys(dataset.patients, Exposure.TRAINED)
    return everyone | dict.fromkeys(held_out, SPLIT_EXPOSURES[card.scores.split])


def _stored_dice(card: ModelCard, cases: Sequence[Case]) -> float:
    by_case = {each.case: each.dice for each in card.scores.cases}
    return fmean(by_case[case.id] for case in cases)


def _difference(new: InferenceConfig, old: InferenceConfig) -> str | None:
    ours, theirs = (
        ", ".join(channel.shows or channel.name for channel in config.preprocessing.channels)
        for config in (new, old)
    )
    if ours != theirs:
        return f"takes {ours}, not {theirs}"
    new_labels, old_labels = ([(x.value, x.name) for x in c.scored_labels] for c in (new, old))
    return "has other labels" if new_labels != old_labels else None
