"""What fine-tuning an ACDC-only model on a few patients gains at their site, and costs elsewhere.

The parent is release 0.1.0's `cardiac`. The recipe was chosen with `--half 0`.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import segwright
from benchmarks import versions
from segwright.cli.printing import show_table
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import spread
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from segwright_trainer.publishing.scoring import dice_by_label, predicted

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
SCORED_CASES = 40


def copy_patients(name, patients, folder):
    """Those patients' files, in their dataset's layout."""
    for path in (DATA / name).rglob("*.*"):
        copy = folder / path.relative_to(DATA / name)
        if path.name == "dataset.json" or path.name.casefold().startswith(tuple(patients)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    if (table := DATA / name / "patients.csv").exists():
        header, *rows = table.read_text().splitlines()
        rows = [row for row in rows if row.casefold().startswith(tuple(patients))]
        (folder / table.name).write_text("\n".join([header, *rows]))
    return folder


def mean_dice(reference, name, patients):
    workspace = Workspace.from_settings()
    datasets, model = DatasetRegistry(workspace), ModelRegistry(workspace).get(reference)
    dataset, config, runner = datasets.get(name), model.card.method, onnx_runner(model.onnx)
    dices = []
    for case in spread([case for case in dataset.cases if case.patient in patients], SCORED_CASES):
        study, truth = datasets.read_case(dataset, case)
        dices += dice_by_label(predicted(study, truth, config, runner), truth, config).values()
    return np.mean(dices)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    parser.add_argument("--budget", default="1m")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEGWRIGHT_HOME"] = f"{folder}/home"
        versions.segwright(versions.RELEASED, "models", "show", "cardiac")
        acdc, mnms = (segwright.add_dataset(name, DATA / name) for name in ("acdc", "mnms"))
        siemens = sorted({case.patient for case in mnms.cases if case.id.startswith("siemens")})
        tuned = {
            "acdc": sorted(acdc.patients)[options.half :: 30],
            "mnms": siemens[options.half :: 4],
        }
        others = {"acdc": set(acdc.patients) - set(tuned["acdc"])}
        others["mnms"] = set(siemens) - set(tuned["mnms"])
        references = {"the parent": "cardiac:1"}
        for name, patients in tuned.items():
            segwright.add_dataset(f"few-{name}", copy_patients(name, patients, Path(folder, name)))
            search = segwright.train(f"few-{name}", name, base="cardiac:1", budget=options.budget)
            references[f"{len(patients)} patients of {name}"] = search.model
        for title, reference in references.items():
            rows.append((title, *(f"{mean_dice(reference, *each):.4f}" for each in others.items())))
    show_table(("tuned on", "other ACDC patients", "other Siemens patients"), rows)


if __name__ == "__main__":
    main()
