"""Where training runs, and in what precision."""

import ctypes
import logging
import platform
from functools import cache

import torch

from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.gpus import OUT_OF_MEMORY, Device, has_gpu, on_cpu_because

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

log = logging.getLogger(__name__)


@cache
def torch_device() -> Device:
    """The GPU if a convolution runs on it. torch calls even a card available that is too old."""
    if not (has_gpu() or torch.cuda.is_available()):
        return Device(is_gpu=False)
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        torch.conv2d(ones, ones).item()
    except (AssertionError, RuntimeError) as error:  # The first is from a build without CUDA.
        if OUT_OF_MEMORY.search(str(error)):  # That may pass, so it decides nothing.
            raise
        device = on_cpu_because("torch", str(error).partition("\n")[0][:300])
        log.warning("%s", device.fault)
        return device
    return Device(is_gpu=True)


@cache
def training_device() -> torch.device:
    """cuDNN is not left to tune: that costs seconds per architecture."""
    if torch_device().is_gpu:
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
