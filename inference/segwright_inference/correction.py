"""A mask that someone drew or corrected, made ready to be measured and written as a model's is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from segwright_inference.segmentation import Correction, Segmentation
from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.grids import padded_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.masks.mask import Mask, distinct_names
from segwright_shared.io.study import Study
from segwright_shared.labels import HIGHEST_VALUE, Label, labels_of
from segwright_shared.metrics.masks import label_values, relabelled, whole_labels
from segwright_shared.models.card import ModelCard
from segwright_shared.vocabulary.names import (
    is_placeholder,
    structure_named,
)

LISTED = 8


def corrected(
    study: Study | None,
    mask: Volume,
    card: ModelCard | None = None,
    *,
    names: Mapping[int, str] | None = None,
    ed_phase: int | None = None,
    es_phase: int | None = None,
) -> Segmentation:
    """What `measure` and `write_outputs` take, with no network run.

    Args:
        study: The scan that was drawn on. Without it, the mask stands in for the image.
        mask: On the grid that the scan was read on, in any axis order. A cine's empty phases are
            taken as not drawn.
        card: The model that lends its labels. Without it, they are made of `names`.
        names: The mask's own names for its values, unless it is a `Mask`.
            They are matched to the model's.
        ed_phase, es_phase: End-diastole and end-systole, counted from 0. By default they are the
            drawn phases with the largest and smallest left ventricle.
    """
    structures = {name: (v,) for v, name in distinct_names(names or {}).items()}
    named = Mask.of(mask, mask.structures if isinstance(mask, Mask) else structures)
    mask = whole_labels(mask, "The mask")
    if study is None:
        study = Study([_stand_in(mask)])
    elif study.tilted:
        study = replace(study, channels=[study.tilted], tilted=None)
    mask = _placed(mask, study.channels[0])
    values = label_values(mask.data).tolist()
    if card:
        labels = card.method.scored_labels
        mask = replace(mask, data=relabelled(mask.data, _model_values(values, named, card)))
    else:
        labels = _own_labels(values, named)
    chosen = {name: n for name, n in (("ed", ed_phase), ("es", es_phase)) if n is not None}
    segmentation = Segmentation(card, study, mask, correction=Correction(labels, chosen))
    _check_phases(segmentation, list(chosen.values()))
    return segmentation


def _stand_in(mask: Volume) -> Volume:
    """A blank image has no edge that could cut a structure, and suits a mask cropped to its box."""
    box = bounding_box(mask.data.max(axis=3) if mask.is_cine else mask.data)
    is_cropped = box == tuple(slice(0, size) for size in mask.shape)
    return replace(mask, data=((mask.data > 0) & (not is_cropped)).view(np.uint8))


def _placed(mask: Volume, image: Volume) -> Volume:
    try:
        if len(mask.phases) != len(image.phases):
            raise InputError(f"it has {len(mask.phases)} phase(s), not {len(image.phases)}")
        return padded_like(mask, image)
    except InputError as error:
        raise InputError(f"The mask does not match its image: {error}.") from None


def _model_values(values: Sequence[int], mask: Mask, card: ModelCard) -> dict[int, int]:
    """By name where the mask gives one, since a viewer may number its segments afresh."""
    labels = card.method.labels
    names, matched = {x.value: x.name for x in mask.labels}, mask.values_among(labels)
    by_value = {label.value: label for label in labels}
    found = {
        value: by_value.get(matched.get(value, value * is_placeholder(names.get(value, ""))))
        for value in values
    }
    if unknown := [f"{v} {names.get(v, '')[:64]}".strip() for v in values if not found[v]]:
        known = ", ".join(f"{label.value} {label.name}" for label in labels)
        raise InputError(
            f"The mask has the labels {', '.join(unknown[:LISTED])}, and {card.reference} has only "
            f"{known}. Rename them, or measure without the model."
        )
    return {value: 0 if x.ignored else x.value for value, x in found.items() if x}


def _own_labels(values: Sequence[int], mask: Mask) -> list[Label]:
    if max(values, default=0) > HIGHEST_VALUE:
        raise InputError(f"The mask holds {max(values)}, and the highest label is {HIGHEST_VALUE}.")
    unnamed = set(values).difference(*mask.structures.values())
    structures = {**mask.structures, **{f"label_{value}": (value,) for value in unnamed}}
    return [
        label.replace(
            kind="lesions" if label.is_named_as_lesions else "organ",
            structure=structure_named(label.name),
        )
        for label in labels_of(structures or {"label_1": (1,)})
    ]


def _check_phases(segmentation: Segmentation, chosen: Sequence[int]) -> None:
    count = len(segmentation.mask.phases)
    if chosen and count == 1:
        raise InputError("End-diastole and end-systole can be chosen only in a cine.")
    if len(set(chosen)) < len(chosen):
        raise InputError("End-diastole and end-systole cannot be the same phase.")
    if not all(0 <= phase < count for phase in chosen):
        raise InputError(f"Counted from 0, the cine has phases 0 to {count - 1}.")
    if not set(chosen) <= set(segmentation.drawn_phases):
        raise InputError("The mask is empty in a phase that was chosen.")
