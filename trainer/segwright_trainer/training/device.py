"""Where training runs, and in what precision."""

import ctypes
import platform
from functools import cache

import torch

from segwright_inference.runtimes.resources import cpu_threads

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@cache
def training_device() -> torch.device:
    """The GPU when there is one. cuDNN is not left to tune: that costs seconds per architecture."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is handed back to the kernel and faulted in again, which
        # takes a third of a step.
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(torch.get_num_threads(), cpu_threads()))
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} thread(s)"


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, has_fast_bf16(device), cache_enabled=False)


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """A CPU needs AMX, or AMD's AVX-512. With Intel's, convolutions take 1.8 times as long."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has = torch.cpu.get_capabilities().get
    is_amd = has("sse4a")
    in_hardware = has("amx_bf16") or (has("avx512_bf16") and is_amd)
    return bool(in_hardware and torch.ops.mkldnn._is_mkldnn_bf16_supported())
