"""Predicted masks scored against their references."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from segwright.api.pairing import Pair, pair_masks
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import reordered_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.masks import LabelScore, label_scores, whole_labels


def evaluate(
    prediction: str | PathLike[str], reference: str | PathLike[str], lesions: bool = False
) -> dict[str, Any]:
    """Score two mask files, or two folders of them: the means, with `cases` and `labels` beside.

    With `lesions`, the scores are the WMH challenge's five. A structure that is in only one of
    two masks has Dice 0, and the image's diagonal as its HD95. One in neither is not scored.
    """
    pairs, unscored = pair_masks(Path(prediction), Path(reference))
    score = _score_lesions if lesions else _score_labels
    cases = {name: score(*masks) for pair in pairs for name, *masks in _phases(pair)}
    metrics = [name for name in next(iter(cases.values())) if name != "labels"]
    report: dict[str, Any] = _means(cases.values(), metrics)
    if not lesions:
        by_case = [case["labels"] for case in cases.values()]
        report["labels"] = {
            label: _means([labels[label] for labels in by_case if label in labels], metrics)
            for label in sorted(set().union(*by_case), key=int)
        }
    return report | {"cases": cases, "without_reference": unscored}


def _phases(pair: Pair) -> Iterator[tuple[str, Volume, Volume]]:
    """The two masks on the reference's grid; a cine gives a case for each phase."""
    prediction, reference = _read_mask(pair.prediction), _read_mask(pair.reference)
    try:
        prediction = reordered_like(prediction, reference)
        if len(prediction.phases) != len(reference.phases):
            raise InputError(f"it has {len(prediction.phases)} phases, not {len(reference.phases)}")
    except InputError as error:
        raise InputError(f"{pair.prediction} does not match {pair.reference}: {error}.") from None
    for phase, (found, true) in enumerate(zip(prediction.phases, reference.phases, strict=True)):
        name = f"{pair.case} phase {phase}" if reference.is_cine else pair.case
        yield name, replace(reference, data=found), replace(reference, data=true)


def _read_mask(path: Path) -> Volume:
    return whole_labels(read_image(path), str(path))


def _score_labels(prediction: Volume, reference: Volume) -> dict[str, Any]:
    scores = label_scores(prediction, reference)
    labels = {str(label): score._asdict() for label, score in scores.items()}
    return {**_means(labels.values(), LabelScore._fields), "labels": labels}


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
