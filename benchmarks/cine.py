"""A warm 200-image cine with the released version's `cardiac` weights, under each version.

For int8 they are published again by a fine-tuning too slight to change them, on six patients.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import segwright
from benchmarks import versions
from benchmarks.fine_tuning import DATA, copy_patients
from benchmarks.measure import by_stage
from benchmarks.versions import CURRENT, RELEASED, call
from segwright.cli.printing import show_table
from segwright_shared.metrics.masks import label_dice
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import WEIGHTS, Workspace

CINE = DATA.resolve() / "dicom" / "cine" / "dicom.zip"


def segment(cine, model):
    """In a new process: the median seconds from file to file, the mask, and the stages."""
    import statistics
    import timeit

    import segwright

    found = segwright.segment(cine, model, out="out")
    times = timeit.repeat(lambda: segwright.segment(cine, model, out="out"), number=1, repeat=7)
    return statistics.median(times), found.mask, segwright.segment(cine, model).result.seconds


def published_again(reference, folder):
    patients = sorted(path.name for path in (DATA / "acdc").glob("patient0*/"))[::14]
    segwright.add_dataset("few", copy_patients("acdc", patients, folder))
    unchanged = {"recipe": {"steps": 1, "learning_rate": 1e-12}}
    done = segwright.train("few", "again", base=reference, config=unchanged)
    old, new = map(ModelRegistry(Workspace.from_settings()).get, (reference, done.model))
    before, after = (load_file(model.folder / WEIGHTS) for model in (old, new))
    assert all(np.allclose(before[name], after[name], atol=1e-6) for name in before)
    assert old.card.method.refinement == new.card.method.refinement
    return new.card


def main(folder):
    os.environ["SEGWRIGHT_HOME"] = str(folder / "home")
    versions.segwright(RELEASED, "models", "show", "cardiac")
    again = published_again("cardiac:1", folder / "few")
    runs = [
        (RELEASED, "float32", "cardiac:1"),
        (CURRENT, "float32", "cardiac:1"),
        (CURRENT, again.method.precision, again.reference),
    ]
    figures = [call(version, segment, CINE, model) for version, _, model in runs]
    (old_s, old_mask, _), rows = figures[0], []
    for run, (taken, mask, stages) in zip(runs, figures, strict=True):
        dice = np.mean(list(label_dice(mask, old_mask).values()))
        speed = f"{old_s / taken:.2f}x"
        rows.append((*run[:2], f"{taken:.2f}", speed, f"{dice:.4f}", by_stage(stages)))
    show_table(("version", "precision", "s", "speed", "Dice with the first", "by stage"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
