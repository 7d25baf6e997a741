"""This machine's NVIDIA GPUs, found without starting CUDA, and what to say when one is unusable."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LEAST_DRIVER, LEAST_CAPABILITY = 580, 7.5  # CUDA 13's.
NEEDS = (
    f"NVIDIA's driver {LEAST_DRIVER} or later, and a card of compute capability "
    f"{LEAST_CAPABILITY} (Turing) or later"
)
DRIVER_DEVICE = Path("/dev/nvidiactl")
CUDA_FAILURE = re.compile(r"CUDA (driver )?(error|failure)|CU(DNN|BLAS)_STATUS_", re.IGNORECASE)
OUT_OF_MEMORY = re.compile(
    r"bad_alloc|failed to allocate|out of memory|_ALLOC(ATION)?_FAILED", re.IGNORECASE
)


class Device(NamedTuple):
    """Where something runs. `fault` says why that is the CPU, on a machine that has a GPU."""

    is_gpu: bool
    fault: str | None = None

    @property
    def kind(self) -> str:
        return "GPU" if self.is_gpu else "CPU"


def gpus() -> list[str]:
    """The devices to use, as CUDA names them."""
    present, chosen = _query("uuid"), _chosen()
    return chosen if present and chosen is not None else present


def has_gpu() -> bool:
    """Whether there is one that the user has not hidden. With a broken driver, `gpus` is empty."""
    return _chosen() != [] and (DRIVER_DEVICE.exists() or bool(gpus()))


def on_cpu_because(user: str, cause: str) -> Device:
    """`user` is the library that could not use the GPU."""
    found = next(iter(_query("name,compute_cap,driver_version")), None)
    has = f"This machine's card, capability and driver: {found}." if found else "nvidia-smi fails."
    return Device(
        is_gpu=False,
        fault=f"{user} runs on the CPU, since it cannot use the GPU: {cause.rstrip('.')}. It needs "
        f"{NEEDS}. {has} To choose the CPU, set CUDA_VISIBLE_DEVICES=-1.",
    )


def is_cuda_failure(error: BaseException) -> bool:
    """After some of these every CUDA call fails until the process ends, and no API says which."""
    return bool(CUDA_FAILURE.search(str(error))) and not OUT_OF_MEMORY.search(str(error))


def _chosen() -> list[str] | None:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return None
    return [gpu for gpu in chosen.replace(" ", "").split(",") if gpu not in ("", "-1")]


def _query(fields: str) -> list[str]:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        answer = subprocess.run(command, capture_output=True, check=True, text=True, timeout=30)
        return answer.stdout.strip().splitlines()
    return []
