"""Predicted masks scored against their references."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from segwright.api.pairing import Pair, pair_masks
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.masks.matching import Match, matched
from segwright_shared.io.masks.reading import as_mask, read_masks
from segwright_shared.labels import values_by_name
from segwright_shared.metrics.masks import LabelScore, label_values, structure_scores
from segwright_shared.vocabulary.names import is_placeholder, name_key

MASK_FOLDER = re.compile(r"(?i)labels(tr|ts)?|gt_segmentations")


def evaluate(
    prediction: str | PathLike[str], reference: str | PathLike[str], lesions: bool = False
) -> dict[str, Any]:
    """Score two mask files, or two folders of them: the means, with `cases` and `labels` beside.

    With `lesions`, the scores are the WMH challenge's five. A structure that is in only one of
    two masks has Dice 0, and the image's diagonal as its HD95. One in neither is not scored.
    Labels are matched by name where both masks have names, and else by value.
    """
    pairs, unscored = pair_masks(Path(prediction), Path(reference))
    described, names = _described_names(Path(reference)), dict[str, str]()
    cases, notes = {}, []
    for pair in pairs:
        match = _read(pair, described)
        notes += match.notes
        for name, found, true in _phases(pair, match):
            cases[name] = (
                _score_lesions(found, true) if lesions else _score_labels(found, true, names)
            )
    metrics = [name for name in next(iter(cases.values())) if name != "labels"]
    report: dict[str, Any] = _means(cases.values(), metrics)
    if not lesions:
        by_case = [case["labels"] for case in cases.values()]
        keys = list(dict.fromkeys(key for labels in by_case for key in labels))
        report["labels"] = {
            key: _means([labels[key] for labels in by_case if key in labels], metrics)
            for key in sorted(keys, key=lambda key: int(key) if key.isdecimal() else math.inf)
        }
        report["names"] = {key: names[key] for key in report["labels"] if key in names}
    return report | {"cases": cases, "without_reference": unscored, "notes": sorted(set(notes))}


def _described_names(references: Path) -> dict[str, tuple[int, ...]]:
    """Those of a dataset's own `dataset.json`, which lies beside its folder of masks."""
    folder = references.resolve() if references.is_dir() else references.resolve().parent
    for path in (folder / "dataset.json", folder.parent / "dataset.json"):
        if path.is_file() and (path.parent == folder or MASK_FOLDER.fullmatch(folder.name)):
            from segwright_shared.datasets.layouts.description import Description

            return values_by_name(Description.read(path).all_labels)
    return {}


def _read(pair: Pair, described: Mapping[str, tuple[int, ...]]) -> Match:
    prediction, reference = read_masks(pair.prediction, pair.reference)
    if len(prediction.phases) != len(reference.phases):
        raise InputError(
            f"{pair.prediction} does not match {pair.reference}: "
            f"it has {len(prediction.phases)} phases, not {len(reference.phases)}."
        )
    if not reference.structures:
        reference = as_mask(Mask.of(reference, described), None, str(pair.reference))
    return matched(prediction, reference)


def _phases(pair: Pair, match: Match) -> Iterator[tuple[str, Mask, Mask]]:
    """A cine gives a case for each phase that its reference is drawn on."""
    prediction, reference, _ = match
    is_blank = not reference.data.any()
    for phase, (found, true) in enumerate(zip(prediction.phases, reference.phases, strict=True)):
        name = f"{pair.case} phase {phase}" if reference.is_cine else pair.case
        if is_blank or true.any():
            yield name, replace(reference, data=found), replace(reference, data=true)


def _score_labels(prediction: Mask, reference: Mask, names: dict[str, str]) -> dict[str, Any]:
    present = {int(x) for mask in (prediction, reference) for x in label_values(mask.data)}
    unnamed = sorted(present.difference(*reference.structures.values()))
    structures = {**reference.structures, **{f"label_{value}": (value,) for value in unnamed}}
    labels = {}
    for name, score in structure_scores(prediction, reference, structures).items():
        key = _key(name, structures[name], names)
        labels[name if key in labels else key] = score._asdict()
    return {**_means(labels.values(), LabelScore._fields), "labels": labels}


def _key(name: str, values: tuple[int, ...], names: dict[str, str]) -> str:
    """A label goes by its value in the first case that has it, and a region by its name.

    `names` gathers the name of each key, since other cases may number it otherwise.
    """
    key = str(values[0]) if len(values) == 1 else name
    if is_placeholder(name):
        return key
    for known, other in names.items():
        if name_key(other) == name_key(name):
            return known
    key = name if key in names else key
    names[key] = name
    return key


def _score_lesions(prediction: Volume, reference: Volume) -> dict[str, Any]:
    from segwright_shared.metrics.lesions import OTHER_PATHOLOGY, lesion_scores

    if (highest := reference.data.max()) > OTHER_PATHOLOGY:
        raise InputError(
            f"A reference holds the label {highest:g}. For lesions it may hold only 1 (lesion) "
            "and 2 (other pathology)."
        )
    return lesion_scores(prediction, reference)._asdict()


def _means(rows: Iterable[dict[str, Any]], metrics: Iterable[str]) -> dict[str, float | None]:
    rows = list(rows)
    known = {name: [row[name] for row in rows if row[name] is not None] for name in metrics}
    return {name: fmean(values) if values else None for name, values in known.items()}
