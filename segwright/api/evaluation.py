"""Predicted masks scored against their references."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from segwright.api.images import Image, as_inputs
from segwright.evaluation import tables
from segwright.evaluation.pairing import pair_masks
from segwright.evaluation.scoring import Case, Scorer, means
from segwright_shared.errors import InputError
from segwright_shared.labels import values_by_name
from segwright_shared.logs import quiet_pydicom
from segwright_shared.metrics.masks import TOLERANCE_MM

LISTED = 8


class NotScoredWarning(UserWarning):
    """Some cases are not in the means."""


@quiet_pydicom()
def evaluate(
    prediction: Image,
    reference: Image,
    lesions: bool = False,
    *,
    against: Image = None,
    out: str | PathLike[str] | None = None,
    tolerance_mm: float = TOLERANCE_MM,
    model: str | None = None,
    affine: ArrayLike | None = None,
) -> dict[str, Any]:
    """Score masks against their references, and give what `evaluate --json` prints.

    A structure that is in only one of two masks has Dice 0, and the image's diagonal as its HD95.
    Labels are matched by name where both masks have names, and else by value. A case that cannot be
    scored is listed in `not_scored`, with a `NotScoredWarning`.

    Args:
        prediction, reference: Two masks, as files or in memory; or two folders of them.
        lesions: Give the WMH challenge's five metrics.
        against: Another method's predictions, to compare with case by case.
        out: A folder for the tables and the Bland-Altman plots.
        tolerance_mm: That of the surface Dice.
        model: Lends its label names to references that have none.
        affine: That of any bare array.
    """
    if not 0 <= tolerance_mm < math.inf:
        raise InputError(f"The tolerance is in mm, from 0 upwards, and not {tolerance_mm}.")
    with _as_path(prediction, affine) as ours, _as_path(reference, affine) as true:
        pairing, scorer = pair_masks(ours, true), Scorer(true, lesions, tolerance_mm, _lent(model))
        cases, faults = _some(*scorer.score(pairing))
        keys = _keys(cases)
        report = _report(cases, keys, scorer)
        if against is not None:
            with _as_path(against, affine) as theirs:
                others, other_faults = _some(*scorer.score(pair_masks(theirs, true)))
            report["comparison"] = tables.comparison(cases, others, keys, scorer.names)
            lacking = {x: text for x, text in other_faults.items() if x not in faults}
            faults |= {f"{case} (against)": text for case, text in lacking.items()}
    report |= {
        "not_scored": faults,
        "without_reference": pairing.without_reference,
        "notes": sorted(scorer.notes),
    }
    if out is not None:
        from segwright.evaluation.files import write_report

        write_report(report, Path(out))
    if faults:
        warnings.warn(not_scored_text(faults), NotScoredWarning, stacklevel=3)
    return report


def not_scored_text(faults: Mapping[str, str]) -> str:
    heading = f"{len(faults)} case(s) could not be scored, which may flatter the others' figures:"
    lines = [f"{case}: {reason}" for case, reason in faults.items()]
    more = [f"And {len(lines) - LISTED} more."] * (len(lines) > LISTED)
    return "\n  ".join([heading, *lines[:LISTED], *more])


def _report(cases: Mapping[str, Case], keys: list[str], scorer: Scorer) -> dict[str, Any]:
    scores = [case.scores for case in cases.values()]
    metrics = tuple(name for name in scores[0] if name != "labels")
    report: dict[str, Any] = means(scores, metrics)
    if not scorer.lesions:
        by_case = [each["labels"] for each in scores]
        report["labels"] = {
            x: means([own[x] for own in by_case if x in own], metrics) for x in keys
        }
        report["names"] = {key: scorer.names[key] for key in keys if key in scorer.names}
        report["settings"] = {"tolerance_mm": scorer.tolerance_mm}
    measured = tables.measurements(cases, keys, scorer.names)
    return report | {
        "statistics": tables.statistics(cases, keys, scorer.names),
        "agreement": tables.agreement(measured),
        "measurements": measured,
        "cases": {name: case.scores for name, case in cases.items()},
    }


def _keys(cases: Mapping[str, Case]) -> list[str]:
    """Labels by their values, and then regions."""
    keys = dict.fromkeys(key for case in cases.values() for key in case.volumes_ml)
    return sorted(keys, key=lambda key: int(key) if key.isdecimal() else math.inf)


def _some(cases: dict[str, Case], faults: dict[str, str]) -> tuple[dict[str, Case], dict[str, str]]:
    if not cases:
        reasons = list(faults.values())
        raise InputError(
            "\n  ".join(["No case can be scored:"] * (len(reasons) > 1) + reasons[:LISTED])
        )
    return cases, faults


def _lent(model: str | None) -> dict[str, tuple[int, ...]]:
    if model is None:
        return {}
    from segwright_shared.models.registry import ModelRegistry
    from segwright_shared.workspace.paths import Workspace

    return values_by_name(ModelRegistry(Workspace.from_settings()).get(model).card.method.labels)


@contextmanager
def _as_path(given: Image, affine: ArrayLike | None) -> Iterator[Path]:
    if isinstance(given, str | PathLike):
        yield Path(given)
        return
    with as_inputs(given, affine, "case") as inputs:
        if len(inputs) > 1:
            raise InputError("Give one mask in memory, or a folder of several.")
        yield inputs[0].path
