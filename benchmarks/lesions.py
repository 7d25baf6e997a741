"""Brain lesions on unseen patients: in five folds, from a centre left out, and made different.

It takes a model from `segwright train flair --fold all`, and trains one more on each centre alone,
unless `SEGWRIGHT_HOME` holds it already.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import segwright
from benchmarks.fine_tuning import copy_patients
from segwright.cli.printing import show_table
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.lesions import lesion_scores
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import OUT_OF_FOLD, Workspace
from tests.support import degraded

CENTRES = ("tabriz", "catania")
METRICS = ("Dice", "HD95, mm", "AVD, %", "lesion recall", "lesion F1", "median volume error, %")
CHANGES = {
    "skull-stripped": degraded.stripped,
    "in slices of 5 mm, or twice as thick": degraded.thickened,
}


def trained(dataset, name, config):
    models = ModelRegistry(Workspace.from_settings())
    if name not in models.names():
        segwright.train(dataset, name, budget="3h", config=config)
    return models.get(name)


def segmented(model, image):
    return segwright.segment((image.data, image.affine), model.card.reference)


def row(title, pairs):
    scores = np.array([lesion_scores(*pair) for pair in pairs], float)
    figures = (*scores.mean(axis=0), np.median(scores[:, 2]))
    return title, len(pairs), *(f"{x:.3f}" if x < 1 else f"{x:.1f}" for x in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="recipes/brain-lesions.yaml")
    parser.add_argument("--model", required=True, help="of `--fold all` on flair")
    options, workspace = parser.parse_args(), Workspace.from_settings()
    datasets, model = DatasetRegistry(workspace), ModelRegistry(workspace).get(options.model)
    flair, cases = datasets.get(model.card.training.dataset), defaultdict(dict)
    for case in flair.cases:
        study, truth = datasets.read_case(flair, case)
        cases[next(x for x in CENTRES if case.id.startswith(x))][case.id] = study.channels[0], truth

    masks, rows = workspace.searches / model.card.training.search / OUT_OF_FOLD, []
    for centre, own in cases.items():
        pairs = [(read_image(masks / f"{id}.nii.gz"), truth) for id, (_, truth) in own.items()]
        rows.append(row(f"{centre}, in five folds", pairs))
    for centre, other in (CENTRES, CENTRES[::-1]):
        if other not in datasets.names():
            with tempfile.TemporaryDirectory() as folder:
                segwright.add_dataset(other, copy_patients("flair", [other], Path(folder)))
        foreign = trained(other, f"only-{other}", options.config)
        pairs = [
            (replace(x, data=segmented(foreign, y).mask), x) for y, x in cases[centre].values()
        ]
        rows.append(row(f"{centre}, trained on {other} alone", pairs))
    show_table(("patients", "", *METRICS), rows)

    rows = []
    for case in split(flair, 0).test:
        image = datasets.read_case(flair, case)[0].channels[0]
        plain, *others = (
            segmented(model, each).result.lesions.volume_ml
            for each in (image, *(change(image) for change in CHANGES.values()))
        )
        rows.append((case.id, f"{plain:.1f}", *(f"{ml / plain - 1:+.0%}" for ml in others)))
    show_table(("fold 0", "ml", *CHANGES), rows)


if __name__ == "__main__":
    main()
