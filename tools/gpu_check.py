"""Train, export and serve each family of networks on the GPU, and compare with the CPU.

Run it from the repository's root, as `python -m tools.gpu_check`. It exits with 1 if a check fails,
and with 2 if one could not run. With --rehearse the CPU stands in for the GPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import requests
import torch

from segwright import Client
from segwright.demo.phantoms import phantom, write_phantoms
from segwright.processes.services import serving
from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.onnx_runtime import CUDA, import_onnxruntime
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.masks import dice
from segwright_shared.models.families import FAMILIES
from segwright_shared.models.files import half_graphs
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.workspace.paths import WEIGHTS, Workspace
from segwright_trainer.networks.network import OneVolume
from segwright_trainer.networks.weights import load_network

LEAST_DICE = 0.7
LEAST_AGREEMENT = 0.98  # A GPU computes in TF32 or fp16, and the CPU maybe in int8.
VERDICTS = {True: "ok", False: "FAILED", None: "NOT RUN"}

Finding = tuple[bool | None, str]
"""Whether a check passed, or None if it could not run; and what it found."""


class GpuCheck:
    def __init__(self, folder: Path, budget: str, is_rehearsal: bool) -> None:
        self.folder, self.budget, self.is_rehearsal = folder, budget, is_rehearsal
        self.device = "CPU" if is_rehearsal else "GPU"
        self.has_runtime = is_rehearsal or CUDA in import_onnxruntime().get_available_providers()
        self.scan = folder / "scan.nii.gz"
        image, self.truth = phantom(seed=1000)
        write_nifti(image, self.scan)
        self.on_cpu: dict[str, tuple[np.ndarray, dict[str, Any]]] = {}

    def findings(self, families: list[str]) -> Iterator[Finding]:
        checks = {check["name"]: check for check in _segwright("doctor", may_fail=True)}
        yield self._is_on_device(checks["training"])
        if self.has_runtime:
            yield self._is_on_device(checks["runtime"])
        else:
            yield not checks["gpu"]["ok"], f"The doctor warns: {checks['gpu']['message']}"
            yield None, "Serving on the GPU, and fp16 graphs: this is ONNX Runtime's CPU build."
        if f"on the {self.device}" not in checks["training"]["message"]:
            yield None, "Training, exporting and serving: torch has no GPU."
            return
        patients = 4 if self.is_rehearsal else 20
        _segwright("dataset", "add", "phantoms", write_phantoms(self.folder / "data", patients))
        for family in families:
            yield from _unless_it_fails(partial(self._train, family))
        yield from _unless_it_fails(self._serve)

    def _is_on_device(self, check: dict[str, Any]) -> Finding:
        return check["ok"] and f"on the {self.device}" in check["message"], check["message"]

    def _train(self, family: str) -> Iterator[Finding]:
        _segwright(
            "train", "phantoms", "--name", family, "--network", family, "--budget", self.budget
        )
        model = ModelRegistry(Workspace.from_settings()).get(family)
        made, copies = model.card.training, ", ".join(half_graphs(model.onnx)) or "none"
        yield (
            made.device.startswith("CPU") == self.is_rehearsal
            and made.scoring_device == (self.device if self.has_runtime else "CPU"),
            f"{family}: {made.steps} steps in {made.seconds} s on {made.device}; scored on the "
            f"{made.scoring_device}; fp16 graphs: {copies}.",
        )
        out = self.folder / f"{family}-cpu"
        result = _segwright(
            "segment", self.scan, "--model", family, "--out", out, CUDA_VISIBLE_DEVICES="-1"
        )
        mask = read_image(out / "mask.nii.gz").data
        self.on_cpu[family] = mask, result
        yield self._agrees(family, self._by_torch(model), f"torch's on the {self.device}")
        if not self.is_rehearsal:
            score = _mean_dice(mask, self.truth.data)
            yield score >= LEAST_DICE, f"{family}: Dice {score:.3f} on an unseen phantom."

    def _by_torch(self, model: PublishedModel) -> np.ndarray:
        device = "cpu" if self.is_rehearsal else "cuda"
        network = OneVolume(load_network(model.folder / WEIGHTS)).to(device).eval()

        @torch.no_grad()
        def runner(image: np.ndarray) -> np.ndarray:
            return network(torch.tensor(image, device=device)).cpu().numpy()

        config = model.card.method
        study = read_study([Input(self.scan)], config.preprocessing.channels)
        return segment_study(study, config, runner, Stopwatch()).mask.data

    def _serve(self) -> Iterator[Finding]:
        with serving("127.0.0.1", 0) as gateway:
            runs_on = requests.get(f"{gateway.url}/readyz", timeout=120).json()["runs_on"]
            device = self.device if self.has_runtime else "CPU"
            yield runs_on["segmenting"] == device, f"/readyz says {runs_on}."
            for family, (_, local) in self.on_cpu.items():
                out = self.folder / f"{family}-served"
                for _ in range(2):  # The first loads the model.
                    served = Client(gateway.url, gateway.token).segment(self.scan, family, out)
                took, on_cpu = (f"{1000 * r['seconds']['network']:.0f} ms" for r in (served, local))
                other = f"that served on the {device}, in {took} against {on_cpu}"
                yield self._agrees(family, read_image(out / "mask.nii.gz").data, other)

    def _agrees(self, family: str, mask: np.ndarray, other: str) -> Finding:
        score = _mean_dice(mask, self.on_cpu[family][0])
        text = f"{family}: Dice {score:.4f} between the CPU's mask and {other}."
        return score >= LEAST_AGREEMENT, text


def _unless_it_fails(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """One failure should not hide what the later checks would find."""
    try:
        yield from check()
    except Exception as error:
        yield False, f"{type(error).__name__}: {error}"


def _mean_dice(mask: np.ndarray, other: np.ndarray) -> float:
    values = np.union1d(mask, other)
    return float(np.mean([dice(mask == v, other == v) for v in values[values > 0]] or [1]))


def _segwright(*words: object, may_fail: bool = False, **environment: str) -> Any:
    """A command's JSON, which fails to parse if a library has printed beside it."""
    command = [sys.executable, "-m", "segwright", *map(str, words), "--json"]
    env = os.environ | environment
    return json.loads(
        subprocess.run(command, env=env, stdout=subprocess.PIPE, check=not may_fail).stdout
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--budget", default="1m", help="for each training")
    parser.add_argument("--network", choices=FAMILIES, help="only this family")
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SEGWRIGHT_")]:
        del os.environ[name]
    os.environ.update({"CUDA_VISIBLE_DEVICES": "-1"} if given.rehearse else {})
    counts: Counter[bool | None] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SEGWRIGHT_HOME=f"{folder}/home", SEGWRIGHT_LOG_LEVEL="warning")
        check = GpuCheck(Path(folder), given.budget, given.rehearse)
        for verdict, finding in check.findings([given.network] if given.network else [*FAMILIES]):
            print(f"{VERDICTS[verdict]}: {finding}", flush=True)
            counts[verdict] += 1
    print(", ".join(f"{counts[verdict]} {word.lower()}" for verdict, word in VERDICTS.items()))
    print("No GPU was used." if given.rehearse else "Triton is not part of this check.")
    return 1 if counts[False] else 2 if counts[None] else 0


if __name__ == "__main__":
    sys.exit(main())
