"""A cardiac volume and a whole cine through each interface, beside nnU-Net 2D without mirroring."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import segwright
from benchmarks import nnunet
from benchmarks.measure import alone, by_stage, peak_mb, peak_mb_of, seconds
from segwright.cli.printing import show_table
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.workspace.paths import Workspace
from tests.support.http import serve
from tests.support.stack import Stack

DATA = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"))
VOLUME = DATA / "acdc" / "patient001" / "patient001_frame01.nii.gz"
CINE = DATA / "dicom" / "cine" / "dicom.zip"
PEER_PHASES = 3
SEGWRIGHT = nnunet.BIN / "segwright"


def cold(command, repeats=3, environment=None):
    """The median seconds of a command, and its peak MB."""
    peaks = []

    def run():
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        peaks.append(usage.ru_maxrss / 1024)

    return seconds(run, repeats, warm_up=False), max(peaks)


def by_command(source, out, formats):
    timing = cold(
        [SEGWRIGHT, "segment", source, "--model", "cardiac", "--out", out, "--format", formats]
    )
    return *timing, json.loads((out / "result.json").read_text())["seconds"]


def by_api(source, out, formats):
    def run():
        return segwright.segment(source, model="cardiac", out=out, formats=formats.split(","))

    return seconds(run), peak_mb(), run().result.seconds


def by_http(gateway, processes, source, answer):
    def post(kind):
        route = f"/v1/models/cardiac/segment?format={kind}"
        response = gateway.request("POST", route, data=source.read_bytes())
        response.raise_for_status()
        return response

    taken = seconds(lambda: post(answer))
    peak = max(peak_mb_of(process.pid) for process in processes())
    return taken, peak, post("json").json()["seconds"]


def warm_peer(volume, phases, out):
    predict = nnunet.predictor()
    volume_s = seconds(lambda: predict(volume, out), repeats=3)
    started = time.perf_counter()
    for phase in phases:
        predict(phase, out)
    return volume_s, (time.perf_counter() - started) / len(phases), peak_mb()


def peers(folder):
    """nnU-Net's seconds and MB: for the volume and the cine, cold and warm."""
    nnunet.plan(DATA / "acdc", folder)
    nnunet.copy(VOLUME, volume := folder / "in" / "volume_0000.nii.gz")
    cine = read_volume(CINE)
    phases = [folder / f"phase{n}.nii.gz" for n in range(PEER_PHASES)]
    for path, data in zip(phases, cine.phases, strict=False):
        write_nifti(replace(cine, data=data), path)
    cold_s, cold_mb = alone(cold, nnunet.command(volume.parent, folder / "out"), 1)
    volume_s, phase_s, warm_mb = alone(warm_peer, volume, phases, folder / "mask.nii.gz")
    return (cold_s, cold_mb), (volume_s, warm_mb), (phase_s * len(cine.phases), warm_mb)


def row(name, ours, theirs=None):
    taken, peak, *stages = ours
    beside = (
        (f"{theirs[0]:.2f}", f"{theirs[1]:.0f}", f"{theirs[0] / taken:.1f}x")
        if theirs
        else [None] * 3
    )
    return name, f"{taken:.2f}", f"{peak:.0f}", *beside, "".join(map(by_stage, stages))


def main(folder):
    os.environ["SEGWRIGHT_HOME"] = str(folder / "home")
    out = folder / "ours"
    cold_peer, volume_peer, cine_peer = peers(folder)
    print(f"nnU-Net's cine is {PEER_PHASES} phases timed, and multiplied up to 20.")
    rows = [
        row("volume, command, cold", alone(by_command, VOLUME, out, "nifti"), cold_peer),
        row("cine, command, cold", alone(by_command, CINE, out, "nifti")),
        row("volume, Python, warm", alone(by_api, VOLUME, out, "nifti"), volume_peer),
        row("cine, Python, warm", alone(by_api, CINE, out, "nifti"), cine_peer),
        row("cine to SEG and report, Python", alone(by_api, CINE, out, "seg,sr")),
    ]

    def over_http(runtime, gateway, processes):
        rows.append(
            row(
                f"volume, HTTP, {runtime}",
                by_http(gateway, processes, VOLUME, "nifti"),
                volume_peer,
            )
        )
        rows.append(
            row(f"cine, HTTP, {runtime}", by_http(gateway, processes, CINE, "nifti"), cine_peer)
        )
        rows.append(row(f"cine to zip, HTTP, {runtime}", by_http(gateway, processes, CINE, "zip")))

    with serve(Workspace.from_settings()) as gateway:
        over_http("ONNX Runtime", gateway, lambda: [gateway.role("gateway")])
    if shutil.which("redis-server"):
        with Stack(folder) as stack:
            stack.up("redis", "triton", "jobs", "gateway")
            over_http("Triton", stack, lambda: stack.family("gateway"))
    show_table(("", "s", "MB", "nnU-Net s", "MB", "ratio", "seconds by stage"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
