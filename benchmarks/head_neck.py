"""A warm `head_neck` case from file to file, beside the released version and nnU-Net 3D.

Each version trains a model. The released one's is served by both versions, and the current one's
as it was published and in float32. Each is scored on its own test patients, without a CRF.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import nnunet
from benchmarks.budget import HEAD_NECK, NAME, options, trained, workspaces
from benchmarks.measure import alone
from benchmarks.versions import CURRENT, RELEASED, VERSIONS, call
from segwright.cli.printing import show_table
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.masks import label_dice
from segwright_shared.workspace.paths import ONNX
from segwright_trainer.publishing.export import export_for_cpu


def segment(scans, model, out):
    """In a new process: each scan's seconds, and the peak MB."""
    import resource
    import time

    import segwright

    segwright.segment(scans[0], model, crf=False)
    times = []
    for number, scan in enumerate(scans):
        started = time.perf_counter()
        segwright.segment(scan, model, crf=False, out=out / str(number))
        times.append(time.perf_counter() - started)
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def served(version, model, out):
    """The median seconds, the peak MB and the mean Dice."""
    cases = [each.case for each in model.card.scores.cases]
    scans = [HEAD_NECK.resolve() / "imagesTr" / f"{case}_0000.nii.gz" for case in cases]
    times, peak_mb = call(
        version, segment, scans, NAME, out, SEGWRIGHT_HOME=model.folder.parents[1]
    )
    dices = []
    for number, case in enumerate(cases):
        mask = read_image(out / str(number) / "mask.nii.gz")
        truth = read_image(HEAD_NECK / "labelsTr" / f"{case}.nii.gz")
        dices.append(np.mean(list(label_dice(mask.data, truth.data).values())))
    return np.median(times), peak_mb, np.mean(dices)


def in_float32(model, home):
    """A copy of the model in another workspace, with the graph that it has without int8."""
    folder = shutil.copytree(model.folder, home / "models" / model.folder.name)
    shutil.copytree(model.folder.parents[1] / "names", home / "names")
    export_for_cpu(folder / ONNX)
    return replace(model, folder=folder)


def main():
    given = options(__doc__, 480).parse_args()
    with workspaces(given.keep) as kept, tempfile.TemporaryDirectory() as scratch:
        old, new = (trained(each, kept / each, HEAD_NECK, given.budget) for each in VERSIONS)
        runs = [
            (RELEASED, RELEASED, "float32", old),
            (RELEASED, CURRENT, "float32", old),
            (CURRENT, CURRENT, "float32", in_float32(new, Path(scratch, "float32"))),
            (CURRENT, CURRENT, f"{new.card.method.precision}, as published", new),
        ]
        figures = [served(version, model, Path(scratch, "out")) for _, version, _, model in runs]
        peer_s = alone(nnunet.seconds_in_3d, HEAD_NECK, Path(scratch))
    rows = [
        (*run[:3], f"{s:.3f}", f"{figures[0][0] / s:.2f}x", round(mb), f"{dice:.4f}")
        for run, (s, mb, dice) in zip(runs, figures, strict=True)
    ]
    show_table(("trained by", "served by", "precision", "s", "speed", "MB", "Dice"), rows)
    print(f"nnU-Net 3D without mirroring: {peer_s:.1f} s, {peer_s / figures[-1][0]:.0f}x as long")


if __name__ == "__main__":
    main()
