"""A request's time and memory at a usual size and at ten times that, and the cost of a refusal.

The network is a threshold, so that what is measured is everything around it.
"""

import gzip
import re
import time
from pathlib import Path

import nibabel
import numpy as np

from segwright.cli.printing import show_table
from segwright_shared.input_limits import MAX_FILES
from tests.support.dicom import zipped
from tests.support.http import (
    RELATED,
    dicom_slices,
    fresh_workspace,
    nifti_bytes,
    related,
    serve,
)


def requests():
    for slices in (30, 300):
        yield f"NIfTI, 512 x 512 x {slices}", nifti_bytes(size=512, slices=slices), None
    for count in (200, 2000):
        slices = dicom_slices(size=256, slices=count)
        yield (
            f"{count} DICOM images, zip",
            zipped(dict(zip(map(str, range(count)), slices, strict=True))),
            None,
        )
        yield f"{count} DICOM images, multipart", related(slices), RELATED
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    header.set_sform(np.eye(4), 1)
    yield "Too many voxels", gzip.compress(header.binaryblock + bytes(2**20)), None
    yield "Too many files, zip", zipped({str(n): b"x" for n in range(MAX_FILES + 1)}), None
    yield "Too many files, multipart", related([b"x"] * (MAX_FILES + 1)), RELATED


def memory_mb(process, field):
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        / 1024
    )


def measure(workspace, body, media_type):
    """On a new gateway, warmed by small requests."""
    with serve(workspace) as gateway:
        route, process = "/v1/models/bright/segment", gateway.role("gateway")
        gateway.request(
            "POST", route, data=related(dicom_slices()), headers={"Content-Type": RELATED}
        )
        idle_mb, started = memory_mb(process, "VmRSS"), time.perf_counter()
        answer = gateway.request("POST", route, data=body, headers={"Content-Type": media_type})
        took_s = time.perf_counter() - started
        return answer.status_code, round(took_s, 2), round(memory_mb(process, "VmHWM") - idle_mb)


def main():
    with fresh_workspace() as workspace:
        rows = [
            (name, round(len(body) / 2**20), *measure(workspace, body, media_type))
            for name, body, media_type in requests()
        ]
    show_table(("Request", "MB sent", "Status", "Seconds", "MB above idle"), rows)


if __name__ == "__main__":
    main()
