"""A cardiac model on its unseen ACDC patients, straight and turned, and on a GE cine."""

import argparse
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import segwright
from segwright.cli.printing import show_table
from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import dice
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
LEFT_VENTRICLE = 3
EXPERTS = {"lv_edv_ml": 229.7, "lv_esv_ml": 179.6, "lv_ef_percent": 21.8}

# Each changes the voxels and not the header, as a scanner at another angle would.
VIEWS = {
    "as scanned": lambda array, order: array,
    "turned 37 degrees": lambda array, order: ndimage.rotate(array, 37, order=order),
    "mirrored, turned 90 degrees, slices reversed": lambda array, order: array.transpose(1, 0, 2)[
        ..., ::-1
    ],
}


def on_unseen_patients(model, view):
    """Mean Dice, and the mean error of the ejection fraction from a patient's two frames."""
    datasets = DatasetRegistry(Workspace.from_settings())
    dataset = datasets.get(model.card.training.dataset)
    scores, volumes = [], defaultdict(list)
    for case in split(dataset, 0).test:
        assert case.digest not in model.card.training.seen, "Give a model that was not refitted."
        study, truth = datasets.read_case(dataset, case)
        image = replace(study.channels[0], data=view(study.channels[0].data.astype(np.float32), 3))
        shares = [view((truth.data == label).astype(np.float32), 1) for label in range(4)]
        labels = np.argmax(shares, axis=0)
        mask = segment_study(
            Study([image]), model.card.method, load_runner(model), Stopwatch()
        ).mask
        scores.append([dice(mask.data == label, labels == label) for label in (1, 2, 3)])
        cavities = [np.count_nonzero(array == LEFT_VENTRICLE) for array in (mask.data, labels)]
        volumes[case.id.partition("_")[0]].append(cavities)
    fractions = np.array([100 * (1 - np.divide(es, ed)) for ed, es in volumes.values()])
    return f"{np.mean(scores):.4f}", f"{np.abs(np.diff(fractions)).mean():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    name = parser.parse_args().model
    model = ModelRegistry(Workspace.from_settings()).get(name)
    rows = [(view, *on_unseen_patients(model, change)) for view, change in VIEWS.items()]
    show_table(("unseen ACDC patients", "Dice", "LV EF error, points"), rows)
    found = segwright.segment(DATA / "dicom" / "cine" / "dicom.zip", model=name).result.cardiac
    show_table(
        ("Sunnybrook cine", name, "experts"),
        [(k, getattr(found, k), v) for k, v in EXPERTS.items()],
    )


if __name__ == "__main__":
    main()
