"""Training on synthetic CT of 512 x 512 x 600, and segmenting one, beside nnU-Net's predictor."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import nnunet
from benchmarks.budget import NAME, options, trained, workspaces
from benchmarks.measure import alone, by_stage
from benchmarks.versions import CURRENT, call
from segwright.cli.printing import show_table
from segwright_shared.io.readers import read_image
from segwright_shared.metrics.masks import label_dice
from tests.support.large_scans import ct_phantom, write_ct_phantoms

SHAPE, SPACING_MM, PATIENTS = (512, 512, 600), (0.8, 0.8, 1), 5
TENTH = np.s_[:, :, 320:380]
"""These slices cross the organs, so they hold at least their share of the work."""


def segment(scan, model, out):
    """In a new process: the seconds from file to file, once the model is warm, and the peak MB."""
    import resource
    import time

    import numpy as np

    import segwright

    segwright.segment(np.arange(32.0**3).reshape(32, 32, 32), model, affine=np.diag([4, 4, 4, 1]))
    started = time.perf_counter()
    result = segwright.segment(scan, model, out=out).result
    taken = time.perf_counter() - started
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, result.seconds


def write_unseen(folder, labels, share):
    image, truth = ct_phantom(PATIENTS, SHAPE, SPACING_MM, labels, share)
    for name, part in (("whole", np.s_[:, :, :]), ("tenth", TENTH)):
        image.slicer[part].to_filename(folder / f"{name}.nii")
        truth.slicer[part].to_filename(folder / f"{name}-truth.nii")


def timed(name, home, folder):
    out = folder / name
    taken, peak_mb, stages = call(
        CURRENT, segment, folder / f"{name}.nii", NAME, out, SEGWRIGHT_HOME=home
    )
    mask, truth = read_image(out / "mask.nii.gz"), read_image(folder / f"{name}-truth.nii")
    dice = np.mean(list(label_dice(mask.data, truth.data).values()))
    per_voxel = round(1e9 * taken / mask.data.size)
    return name, f"{taken:.2f}", per_voxel, round(peak_mb), f"{dice:.3f}", by_stage(stages)


def main():
    parser = options(__doc__, 480)
    parser.add_argument("--labels", type=int, default=30)
    parser.add_argument("--share", type=float, default=1, help="Of each side, that has organs.")
    parser.add_argument("--sample", type=int, help="A side. Small ones learn phantoms sooner.")
    parser.add_argument("--skip", nargs="+", choices=("segment", "nnunet"), default=())
    given = parser.parse_args()
    with workspaces(given.keep) as kept, tempfile.TemporaryDirectory() as scratch:
        scans, home = kept / "scans", kept / "home"
        if not scans.exists():
            anatomy = SHAPE, SPACING_MM, given.labels, given.share
            alone(write_ct_phantoms, scans, PATIENTS, *anatomy)
            alone(write_unseen, kept, given.labels, given.share)
        recipe = {"sample_shapes": [[given.sample] * 3]} if given.sample else {}
        (file := kept / "config.json").write_text(json.dumps({"recipe": recipe}))
        config = trained(CURRENT, home, scans, given.budget, "--config", file).card.method
        print(f"{config.preprocessing.spacing_mm} mm, coarse factor {config.coarse_factor}")
        if "segment" not in given.skip:
            rows = [timed(name, home, kept) for name in ("whole", "tenth")]
            show_table(("scan", "s", "ns a voxel", "MB", "Dice", "seconds by stage"), rows)
        if "nnunet" not in given.skip:
            print(f"nnU-Net: {alone(nnunet.seconds_in_3d, scans, Path(scratch)):.0f} s")


if __name__ == "__main__":
    main()
