"""A cardiac model on its unseen patients, by vendor and made harder, and on a GE cine."""

import argparse
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import segwright
from segwright.cli.printing import show_table
from segwright_inference.measuring import measure
from segwright_inference.pipeline import segment_study
from segwright_inference.result import Result
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.segmentation import Segmentation
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.datasets.dataset import Case
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import dice
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from tests.support import degraded
from tests.support.degraded import LEFT_VENTRICLE

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
EXPERTS = {"lv_edv_ml": 229.7, "lv_esv_ml": 179.6, "lv_ef_percent": 21.8}
GROUPS = {
    "ACDC": "patient",
    "M&Ms": ("siemens", "philips"),
    "M&Ms, Siemens": "siemens",
    "M&Ms, Philips": "philips",
}
"""By how their cases' names begin."""
CHANGES = {
    "turned by 37 degrees": partial(degraded.turned, degrees=37),
    "mirrored, turned and reversed": degraded.mirrored,
    "0.6 of the size": partial(degraded.scaled, factor=0.6),
    "0.45 of the size": partial(degraded.scaled, factor=0.45),
    "noise at 15 % of the blood": partial(degraded.noisy, share=0.15),
    "shaded tenfold": partial(degraded.shaded, factor=10),
    "cut 5 pixels from the heart": partial(degraded.cropped, margin=5),
    "two basal slices missing": partial(degraded.without_base, count=2),
    "three basal slices missing": partial(degraded.without_base, count=3),
}
COLUMNS = ("cases", "Dice", "LV EF error, points", "for review")


class Scored(NamedTuple):
    """`cavities` are the left ventricle's voxels: the model's, and the experts'."""

    case: Case
    dice: float
    cavities: list[int]
    result: Result


def scored(model, case, image, truth):
    study = Study([image])
    found = segment_study(study, model.card.method, load_runner(model), Stopwatch())
    masks = found.mask.data, truth.data
    return Scored(
        case,
        np.mean([dice(*(mask == label for mask in masks)) for label in (1, 2, 3)]),
        [np.count_nonzero(mask == LEFT_VENTRICLE) for mask in masks],
        measure(Segmentation(model.card, study, **found._asdict())),
    )


def summary(cases):
    """The ejection fraction is from each patient's two volumes."""
    cavities = defaultdict(list)
    for each in cases:
        cavities[each.case.id.partition("_")[0]].append(each.cavities)
    fractions = np.array([100 * (1 - np.divide(es, ed)) for ed, es in cavities.values()])
    return (
        len(cases),
        f"{np.mean([each.dice for each in cases]):.4f}",
        f"{np.abs(np.diff(fractions)).mean():.2f}",
        sum(each.result.quality.review for each in cases),
    )


def labelled_cases(model, part):
    datasets = DatasetRegistry(Workspace.from_settings())
    dataset = datasets.get(model.card.training.dataset)
    for case in getattr(split(dataset, 0), part):
        study, truth = datasets.read_case(dataset, case)
        yield case, study.channels[0], truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--patients", choices=("test", "validation"), default="test")
    options = parser.parse_args()
    model = ModelRegistry(Workspace.from_settings()).get(options.model)
    assert model.card.scores.source is None, "Give a model that was not refitted."
    cases = list(labelled_cases(model, options.patients))

    plain, rows = [scored(model, *each) for each in cases], []
    for title, prefix in GROUPS.items():
        group = [each for each in plain if each.case.id.startswith(prefix)]
        worst = sorted(group, key=lambda each: each.dice)[: len(group) // 10]
        held = sum(each.result.quality.review for each in worst)
        rows.append((title, *summary(group), f"{held} of {len(worst)}"))
    show_table(("as scanned", *COLUMNS, "of the worst tenth"), rows)

    acdc = [each for each in cases if each[0].id.startswith(GROUPS["ACDC"])]
    rows = [
        (title, *summary([scored(model, case, *change(*volumes)) for case, *volumes in acdc]))
        for title, change in CHANGES.items()
    ]
    show_table(("ACDC", *COLUMNS), rows)

    found = segwright.segment(DATA / "dicom/cine/dicom.zip", model=options.model).result.cardiac
    rows = [(name, getattr(found, name), value) for name, value in EXPERTS.items()]
    show_table(("Sunnybrook cine", options.model, "experts"), rows)


if __name__ == "__main__":
    main()
