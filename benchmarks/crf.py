"""The CRF beside pydensecrf on a cardiac volume: a phantom, or a scan through the cardiac model."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.measure import seconds
from segwright.cli.printing import show_table
from segwright_inference.pipeline import segment_files
from segwright_inference.postprocessing.crf import refine
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.io.inputs import Input
from segwright_shared.models.inference_config import Crf
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from tests.support.dense_crf import heart, pydensecrf, uncertain


def from_scan(path):
    model = ModelRegistry(Workspace.from_settings()).get("cardiac")
    segmentation = segment_files([Input(path)], model, crf=False, formats=["probabilities"])
    maps = np.stack([segmentation.probabilities(value).data.T for value in (1, 2, 3)])
    return np.concatenate([1 - maps.sum(axis=0)[None], maps]), segmentation.mask.spacing_mm[::-1]


def compare(name, probabilities, spacing_mm):
    def ours():
        return refine(probabilities, spacing_mm, Crf(), probabilities[:1])

    def theirs():
        return pydensecrf(probabilities, spacing_mm, Crf())

    labels, expected = ours().argmax(axis=0), theirs().argmax(axis=0)
    equal = (labels == expected)[(labels > 0) | (expected > 0)].mean()
    ours_ms, theirs_ms = 1000 * seconds(ours, 15), 1000 * seconds(theirs)
    times = f"{ours_ms:.1f}", f"{theirs_ms:.1f}", f"{theirs_ms / ours_ms:.1f}x"
    return name, labels.shape, *times, f"{100 * equal:.2f} %"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="one 3D short-axis volume")
    scan = parser.parse_args().scan
    probabilities, spacing_mm = from_scan(scan) if scan else (uncertain(heart()), (10, 1.5, 1.5))
    box = bounding_box(probabilities.argmax(axis=0), margin=4)
    rows = [
        compare("whole volume", probabilities, spacing_mm),
        compare("the heart's box", np.ascontiguousarray(probabilities[:, *box]), spacing_mm),
    ]
    show_table(("", "voxels", "Segwright ms", "pydensecrf ms", "speed", "labelled, equal"), rows)


if __name__ == "__main__":
    main()
