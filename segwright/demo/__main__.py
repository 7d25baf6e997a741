"""The whole job in a few minutes: `python -m segwright.demo [DATASET_FOLDER]`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from segwright.api.client import Client
from segwright.demo.phantoms import write_phantoms
from segwright.processes.services import serving
from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.masks import dice
from segwright_shared.workspace.paths import Workspace

FOLDER = Path("demo").absolute()
NAME = "demo"
BUDGETS = {"synthetic": "70s", "real": "3m"}
CASES = 4


def main(data: str | None = None) -> None:
    for name in ("BROKER_URL", "TRITON_URL"):
        os.environ.pop(f"SEGWRIGHT_{name}", None)
    FOLDER.mkdir(exist_ok=True)
    run = Path(tempfile.mkdtemp(prefix="run-", dir=FOLDER))
    os.environ.update(SEGWRIGHT_HOME=str(run / "workspace"), SEGWRIGHT_LOG_LEVEL="warning")
    kind = "real" if data else "synthetic"
    if not data:
        print(
            "These scans are synthetic phantoms, not patients. For real ones: make demo DATA=path"
        )
    _segwright("dataset", "add", NAME, data or str(write_phantoms(run / "phantoms")))
    _segwright("search", NAME, "--name", NAME, "--budget", BUDGETS[kind])

    datasets = DatasetRegistry(Workspace.from_settings())
    dataset = datasets.get(NAME)
    _, validation, test = split(dataset, 0)
    with serving("127.0.0.1", 0) as gateway:
        print(f"\nSegmenting over HTTP at {gateway.url}", flush=True)
        client = Client(gateway.url, gateway.token)
        scores = [
            _served_dice(client, datasets, dataset, case, run / f"case-{number}")
            for number, case in enumerate((test or validation)[:CASES])
        ]
    picture = shutil.copy(run / "case-0" / "preview.png", FOLDER)
    held_out = "unseen" if test else "validation"
    print(f"Dice on {len(scores)} {held_out} {kind} cases: {np.mean(scores):.3f}")
    print(f"Picture: {picture}")
    print(f"To look around: SEGWRIGHT_HOME={run / 'workspace'} .venv/bin/segwright serve")


def _segwright(*words: str) -> None:
    print("\n$ segwright", *words, flush=True)
    if status := subprocess.run([sys.executable, "-m", "segwright", *words]).returncode:
        sys.exit(status)


def _served_dice(
    client: Client, datasets: DatasetRegistry, dataset: Dataset, case: Case, out: Path
) -> float:
    study, truth = datasets.read_case(dataset, case)
    inputs = []
    for number, (channel, image) in enumerate(zip(dataset.channels, study.channels, strict=True)):
        write_nifti(image, path := out / f"image-{number}.nii.gz")
        inputs.append(f"{channel.name}={path}")
    client.segment(inputs, model=NAME, out=out, formats=("nifti", "png"))
    mask = read_image(out / "mask.nii.gz")
    values = [label.value for label in dataset.labels if not label.ignored]
    return float(np.mean([dice(mask.data == value, truth.data == value) for value in values]))


if __name__ == "__main__":
    main(*sys.argv[1:])
