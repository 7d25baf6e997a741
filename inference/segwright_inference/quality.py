"""How far to trust a result: whether its scan and mask are like those the model has seen."""

import itertools
from collections.abc import Iterator, Sequence

from segwright_inference.measurements.table import ANALYSES
from segwright_inference.result import WRONG_INPUT, Quality
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.study import ResultWarning
from segwright_shared.metrics.appearance import Appearance, label_voxels, looks_like_ct, unfamiliar
from segwright_shared.models.limits import Limits

SAME_IMAGE_CORRELATION = 0.999
MOST_LISTED = 4
INFORMATIVE = {
    *("registered", "missing_voxels", "unscored_label"),
    *("slices_replaced", "phases_matched", "uneven_slices"),
    *(code for kind in ANALYSES.values() for code in kind.informative),
}
"""The warnings that do not call for a review."""


def doubts(segmentation: Segmentation) -> list[ResultWarning]:
    """For a segmentation that is still on the grid that the network saw.

    They are doubts of the model, so a user's mask has none.
    """
    if segmentation.correction or (card := segmentation.card) is None:
        return []
    appearance = Appearance(segmentation.study.channels, card.method.preprocessing.channels)
    found = dict(_wrong_images(segmentation, appearance, card.limits))
    if limits := card.limits:
        found |= _unlike_training(segmentation, appearance, limits)
    if names := card.scores.unlearnt:
        found["unlearnt_label"] = (
            f"The model has not learnt {', '.join(names)}, and mostly misses it."
        )
    if names := tuple(name for name in card.scores.unscored if name not in card.scores.unlearnt):
        found["unscored_label"] = f"The model's accuracy on {', '.join(names)} is not known."
    return [ResultWarning(code=code, message=message) for code, message in found.items()]


def quality_of(segmentation: Segmentation, warnings: Sequence[ResultWarning]) -> Quality:
    """The calibration holds only for scans of the model's own kind."""
    is_foreign = any(warning.code in (*WRONG_INPUT, "unfamiliar_scan") for warning in warnings)
    reasons = [warning.message for warning in warnings if warning.code not in INFORMATIVE]
    return Quality(
        expected_dice=None if is_foreign else _expected_dice(segmentation),
        review=bool(reasons),
        reasons=reasons,
    )


def _expected_dice(segmentation: Segmentation) -> float | None:
    card, confidence = segmentation.card, segmentation.confidence
    limits = card.limits if card else None
    if limits is None or limits.calibration is None or confidence is None:
        return None
    return limits.calibration.expected_dice(confidence)


def _wrong_images(
    segmentation: Segmentation, appearance: Appearance, limits: Limits | None
) -> Iterator[tuple[str, str]]:
    channels, samples = appearance.channels, appearance.samples
    is_mr = channels[0].modality == "MR" and not segmentation.study.is_dicom
    if is_mr and looks_like_ct(samples[0]):
        yield "looks_like_ct", "The image has the values of CT, and the model was trained on MRI."
    features = appearance.correlations()
    for a, b in itertools.combinations(range(len(channels)), 2):
        key = f"correlation {a} {b}"
        highest_seen = limits.images.get(key, (0, 0))[1] if limits else 0
        if highest_seen < SAME_IMAGE_CORRELATION <= features[key]:
            yield (
                "identical_channels",
                f"{channels[a].name} and {channels[b].name} are the same image.",
            )


def _unlike_training(
    segmentation: Segmentation, appearance: Appearance, limits: Limits
) -> dict[str, str]:
    found, labels = {}, label_voxels(segmentation.mask.phases[0])
    image_faults = unfamiliar(appearance.of_image(), limits.images)
    features, mask_faults = appearance.of_mask(labels), []
    for label in segmentation.labels:
        own = {key: x for key, x in features.items() if key.split()[1] == str(label.value)}
        volume = f"volume {label.value}"
        if label.kind == "lesions" and volume in own and volume in limits.masks:
            own[volume] = max(own[volume], limits.masks[volume][0])  # Few lesions are no surprise.
        if not own and label.value in limits.always_present:
            mask_faults.append(f"{label.name} is missing")
        elif titles := unfamiliar(own, limits.masks):
            mask_faults.append(f"{label.name} has an unusual {' and '.join(titles)}")
    image_text = f"unlike those that the model was trained on, in its {', '.join(image_faults)}"
    mask_text = "; ".join(mask_faults[:MOST_LISTED]) + "; and more" * (
        len(mask_faults) > MOST_LISTED
    )

    expected = _expected_dice(segmentation)
    least = limits.calibration.review_below if limits.calibration else 0
    is_unsure = expected is not None and expected < least
    if image_faults and (mask_faults or is_unsure or not labels):
        found["wrong_kind_of_scan"] = (
            f"The scan is {image_text}, and so is its mask. "
            "Check its body part, modality and channels."
        )
        return found
    if image_faults:
        found["unfamiliar_scan"] = f"The scan is {image_text}."
    if mask_faults:
        found["unfamiliar_mask"] = (
            f"The mask is unlike those that the model was trained on: {mask_text}."
        )
    if is_unsure and labels:
        found["low_expected_dice"] = (
            f"The model is unsure of this mask, and expects a Dice of {expected:.2f}."
        )
    return found
