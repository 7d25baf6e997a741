"""A mask that someone drew or corrected, made ready to be measured and written as a model's is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from segwright_inference.segmentation import Correction, Segmentation
from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.grids import reordered_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.labels import Label
from segwright_shared.metrics.masks import label_values, relabelled, whole_labels
from segwright_shared.models.card import ModelCard
from segwright_shared.vocabulary.names import (
    is_placeholder,
    name_key,
    names_lesions,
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
        names: The mask's own names for its values. They are matched to the model's.
        ed_phase, es_phase: End-diastole and end-systole, counted from 0. By default they are the
            drawn phases with the largest and smallest left ventricle.
    """
    mask = whole_labels(mask, "The mask")
    if study is None:
        study = Study([_stand_in(mask)])
    elif study.tilted:
        study = replace(study, channels=[study.tilted], tilted=None)
    mask = _placed(mask, study.channels[0])
    values = label_values(mask.data).tolist()
    if card:
        labels = card.method.scored_labels
        mask = replace(mask, data=relabelled(mask.data, _model_values(values, names or {}, card)))
    else:
        labels = _own_labels(values, names or {})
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
        return reordered_like(mask, image)
    except InputError as error:
        raise InputError(f"The mask does not match its image: {error}.") from None


def _model_values(
    values: Sequence[int], names: Mapping[int, str], card: ModelCard
) -> dict[int, int]:
    """By name where the mask gives one, since a viewer may number its segments afresh."""
    labels = card.method.labels
    by_name = {name_key(label.name): label for label in labels}
    by_value = {label.value: label for label in labels}
    found = {
        value: by_name.get(name_key(name := names.get(value, "")))
        or (by_value.get(value) if is_placeholder(name) else None)
        for value in values
    }
    if unknown := [f"{v} {names.get(v, '')[:64]}".strip() for v in values if not found[v]]:
        known = ", ".join(f"{label.value} {label.name}" for label in labels)
        raise InputError(
            f"The mask has the labels {', '.join(unknown[:LISTED])}, and {card.reference} has only "
            f"{known}. Rename them, or measure without the model."
        )
    return {value: 0 if x.ignored else x.value for value, x in found.items() if x}


def _own_labels(values: Sequence[int], names: Mapping[int, str]) -> list[Label]:
    named = {value: names.get(value) or f"label_{value}" for value in sorted({*values, *names})}
    every = list(named.values())
    return [
        Label(
            value=value,
            name=name if every.count(name) == 1 else f"{name}_{value}",
            kind="lesions" if names_lesions(name) else "organ",
            structure=structure_named(name),
        )
        for value, name in (named or {1: "label_1"}).items()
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
