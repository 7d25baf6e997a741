"""Each case's scores and volumes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from segwright.evaluation.pairing import Pair, Pairing
from segwright_shared.datasets.layouts.acdc import ACDC_LABELS
from segwright_shared.datasets.layouts.files import image_key
from segwright_shared.errors import InputError
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.masks.matching import Match, matched
from segwright_shared.io.masks.reading import as_mask, read_masks
from segwright_shared.labels import values_by_name
from segwright_shared.metrics.masks import LabelScore, structure_scores, voxel_counts
from segwright_shared.vocabulary.names import is_placeholder, name_key

MASK_FOLDER = re.compile(r"(?i)labels(tr|ts)?|gt_segmentations")
ACDC_MASK = re.compile(r"(?i)patient\d+_frame\d+_gt\.nii.*")
MOMENT = re.compile(r"(?i)(^|[-_. /])(frame\d+|ed|es|(end.?)?(dia|sy)stole)$")

Structures = Mapping[str, tuple[int, ...]]


class Case(NamedTuple):
    """`scores` has its metrics, and each label's under `labels`. A `beat` has a case a phase.

    `volumes_ml` has the prediction's and the reference's, by the keys of `labels`.
    """

    patient: str
    beat: str
    scores: dict[str, Any]
    volumes_ml: dict[str, tuple[float, float]]


@dataclass
class Scorer:
    """`lent` names the labels of a reference that has none. `names` gathers each label's by key."""

    references: Path
    lesions: bool
    tolerance_mm: float
    lent: Structures
    names: dict[str, str] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.lent = self.lent or self._described_names()
        self.patients = self._listed_patients()

    def score(self, pairing: Pairing) -> tuple[dict[str, Case], dict[str, str]]:
        """The cases, and why any others could not be scored."""
        cases, faults = dict[str, Case](), dict(pairing.faults)
        for pair in pairing.pairs:
            try:
                cases |= dict(self._cases(pair))
            except InputError as error:
                faults[pair.case] = str(error)
        return cases, faults

    def _cases(self, pair: Pair) -> Iterator[tuple[str, Case]]:
        """A cine gives a case for each phase that the reference is drawn in."""
        prediction, reference, notes = self._read(pair)
        self.notes.update(notes)
        phases = range(len(reference.phases))
        drawn = [n for n in phases if reference.phases[n].any()] or phases
        if len(drawn) < len(phases):
            self.notes.add("The phases in which a reference is empty were not scored.")
        beat = pair.case if reference.is_cine else MOMENT.sub("", pair.case)
        patient = min(self.patients.get(image_key(pair.case), {beat}))
        score = _score_lesions if self.lesions else self._score_labels
        for n in drawn:
            masks = (replace(reference, data=x.phases[n]) for x in (prediction, reference))
            name = f"{pair.case} phase {n}" if reference.is_cine else pair.case
            yield name, Case(patient, beat, *score(*masks))

    def _read(self, pair: Pair) -> Match:
        prediction, reference = read_masks(pair.prediction, pair.reference)
        if len(prediction.phases) != len(reference.phases):
            raise InputError(
                f"{pair.prediction} does not match {pair.reference}: "
                f"it has {len(prediction.phases)} phases, not {len(reference.phases)}."
            )
        if not reference.structures:
            is_acdc = ACDC_MASK.fullmatch(pair.reference.name)
            lent = self.lent or values_by_name(ACDC_LABELS if is_acdc else ())
            reference = as_mask(Mask.of(reference, lent), None, str(pair.reference))
        return matched(prediction, reference)

    def _score_labels(
        self, prediction: Mask, reference: Mask
    ) -> tuple[dict[str, Any], dict[str, tuple[float, float]]]:
        counts = voxel_counts(prediction.data), voxel_counts(reference.data)
        unnamed = sorted(set().union(*counts).difference(*reference.structures.values()))
        structures = {**reference.structures, **{f"label_{value}": (value,) for value in unnamed}}
        labels, volumes_ml = dict[str, dict[str, float]](), {}
        scores = structure_scores(prediction, reference, structures, self.tolerance_mm)
        for name, score in scores.items():
            key = self._key(name, values := structures[name])
            key = name if key in labels else key
            found, true = (
                sum(own.get(x, 0) for x in values) * reference.voxel_ml for own in counts
            )
            labels[key], volumes_ml[key] = score._asdict(), (found, true)
        return {**means(list(labels.values()), LabelScore._fields), "labels": labels}, volumes_ml

    def _key(self, name: str, values: tuple[int, ...]) -> str:
        """A label goes by its value in the first case that has it, and a region by its name."""
        key = str(values[0]) if len(values) == 1 else name
        if is_placeholder(name):
            return key
        for known, other in self.names.items():
            if name_key(other) == name_key(name):
                return known
        key = name if key in self.names else key
        self.names[key] = name
        return key

    def _described_names(self) -> Structures:
        if path := self._beside("dataset.json"):
            from segwright_shared.datasets.layouts.description import Description

            return values_by_name(Description.read(path).all_labels)
        return {}

    def _listed_patients(self) -> dict[str, set[str]]:
        if path := self._beside("patients.csv"):
            from segwright_shared.datasets.patients import read_patients

            with suppress(OSError, InputError):
                return read_patients(path)
            self.notes.add("The table of patients cannot be read, so names stand for patients.")
        return {}

    def _beside(self, name: str) -> Path | None:
        """A dataset's own file, which lies in or beside its folder of masks."""
        folder = self.references.resolve()
        folder = folder if folder.is_dir() else folder.parent
        places = [folder, *[folder.parent] * bool(MASK_FOLDER.fullmatch(folder.name))]
        return next((place / name for place in places if (place / name).is_file()), None)


def means(rows: list[dict[str, Any]], metrics: tuple[str, ...]) -> dict[str, float | None]:
    known = {name: [row[name] for row in rows if row[name] is not None] for name in metrics}
    return {name: fmean(values) if values else None for name, values in known.items()}


def _score_lesions(
    prediction: Mask, reference: Mask
) -> tuple[dict[str, Any], dict[str, tuple[float, float]]]:
    from segwright_shared.metrics.lesions import OTHER_PATHOLOGY, lesion_masks, lesion_scores

    if (highest := reference.data.max()) > OTHER_PATHOLOGY:
        raise InputError(
            f"A reference holds the label {highest:g}. For lesions it may hold only 1 (lesion) "
            "and 2 (other pathology)."
        )
    found, true = (
        float(np.count_nonzero(x) * reference.voxel_ml) for x in lesion_masks(prediction, reference)
    )
    return lesion_scores(prediction, reference)._asdict(), {"lesions": (found, true)}
