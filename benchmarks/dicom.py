"""Reading DICOM beside SimpleITK's series reader, discovery included; and writing a SEG."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK

from benchmarks.measure import seconds
from segwright.cli.printing import show_table
from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.io.inputs import read_volume
from tests.support import dicom
from tests.support.hearts import segmented


def write_study(folder, shape, template):
    """With a real image as `template`, every header is as long as a scanner's."""
    images = dicom.series(dicom.voxels(*shape))
    for image in images:
        image.update({e.tag: e for e in template if e.tag not in image and e.tag.group < 0x28})
    return dicom.save(images, folder)


def simpleitk(folder):
    reader = SimpleITK.ImageSeriesReader
    for uid in reader.GetGDCMSeriesIDs(str(folder)):
        SimpleITK.ReadImage(reader.GetGDCMSeriesFileNames(str(folder), uid))


def timed(run):
    """Wall and CPU seconds; the second holds on a busy machine."""
    run()
    started = time.process_time()
    wall_s = seconds(run, 3, warm_up=False)
    return np.array([wall_s, (time.process_time() - started) / 3])


def compare(folder, images):
    ours, theirs = timed(lambda: read_volume(folder)), timed(lambda: simpleitk(folder))
    return f"Read {images} images", *map(both, (ours, theirs, theirs / ours))


def write_seg(folder, labels):
    """Of 512 x 512 x 300; the time includes measuring the mask."""
    found = segmented(
        folder, lambda voxels: voxels % (labels + 1), "abc"[:labels], Channel(name="CT")
    )
    ours = timed(lambda: write_outputs(found, folder.with_name("out"), ["seg"]))
    return f"Write a SEG: 300 slices, {labels} label(s)", both(ours), "", ""


def both(pair):
    return "{:.2f} ({:.2f})".format(*pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--like", type=Path, help="a zip of DICOM images whose header to copy")
    like = parser.parse_args().like
    template = dicom.unzipped(like)[0] if like else ()
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    rows = []
    for shape in ((256, 256, 10, 20), (256, 256, 40, 50)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(write_study(Path(folder), shape, template), shape[2] * shape[3]))
    with tempfile.TemporaryDirectory() as folder:
        study = write_study(Path(folder, "in"), (512, 512, 300), template)
        rows += [write_seg(study, labels) for labels in (1, 3)]
    show_table(("Seconds: wall (CPU)", "Segwright", "SimpleITK", "Times faster"), rows)


if __name__ == "__main__":
    main()
