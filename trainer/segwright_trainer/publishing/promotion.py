"""Whether a new version takes over its name."""

from statistics import fmean

from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.errors import SegwrightError
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_trainer.publishing.evaluation import FinalEvaluation
from segwright_trainer.publishing.exposure import Exposure, exposures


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
    if old.version == new.version or (new.scores.source and old.reference == new.training.parent):
        return None
    keeps = (
        f"so {old.reference} keeps the name. To use {new.reference} instead, run "
        f"`segwright models promote {new.reference}`."
    )
    if difference := _difference(new.method, old.method):
        return f"This version {difference}, {keeps}"
    ours, theirs = (exposures(card.training, evaluation.session.dataset) for card in (new, old))
    fair = [c for c in evaluation.cases if ours[c.patient] == theirs[c.patient] != Exposure.TRAINED]
    if not fair:
        return f"The two versions cannot be compared on any patient whom neither has seen, {keeps}"
    new_by_case = {each.case: each.dice for each in new.scores.cases}
    new_dice = fmean(new_by_case[case.id] for case in fair)
    old_dice = evaluation.mean_dice(old.method, onnx_runner(current.onnx), fair)
    if old_dice <= new_dice:
        return None
    patients = len({case.patient for case in fair})
    return f"Its Dice is {new_dice:.3f} against {old_dice:.3f} on {patients} patient(s), {keeps}"


def _difference(new: InferenceConfig, old: InferenceConfig) -> str | None:
    ours, theirs = (
        ", ".join(channel.shows or channel.name for channel in config.preprocessing.channels)
        for config in (new, old)
    )
    if ours != theirs:
        return f"takes {ours}, not {theirs}"
    new_labels, old_labels = ([(x.value, x.name) for x in c.scored_labels] for c in (new, old))
    return "has other labels" if new_labels != old_labels else None
