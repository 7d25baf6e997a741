"""`segment --each` on 200 ACDC volumes, from a cold start, beside a warm loop in Python."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import segwright
from benchmarks.measure import seconds

VOLUMES = 200


def main():
    data = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
    sources = itertools.cycle(sorted(data.glob("acdc/*/*frame??.nii.gz")))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEGWRIGHT_HOME"] = f"{folder}/home"
        (scans := Path(folder, "scans")).mkdir()
        files = [shutil.copy(next(sources), scans / f"{n}.nii.gz") for n in range(VOLUMES)]
        segwright.segment(files[0], "cardiac")
        words = ["segment", scans, "--each", "--model", "cardiac", "--out", f"{folder}/out"]

        def command():
            line = [sys.executable, "-m", "segwright", *words]
            subprocess.run(line, check=True, capture_output=True)

        loop_s = seconds(lambda: [segwright.segment(file, "cardiac") for file in files], 1, False)
        each_s, resumed_s = seconds(command, 1, False), seconds(command, 1, False)
    print(f"A warm loop that writes nothing: {loop_s:.1f} s")
    print(f"segment --each: {each_s:.1f} s, or {each_s / loop_s:.2f} times that")
    print(f"The same again, resuming: {resumed_s:.1f} s")


if __name__ == "__main__":
    main()
