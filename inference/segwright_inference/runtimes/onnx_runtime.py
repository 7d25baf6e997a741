"""An exported network as a function, run by ONNX Runtime in this process."""

import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.errors import SegwrightError
from segwright_shared.models.files import INPUT, OUTPUT, half_graphs

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Runner = Callable[[np.ndarray], np.ndarray]
"""float32 (channels, z, y, x) to logits (classes, z, y, x)."""

CUDA = "CUDAExecutionProvider"


def onnx_runner(path: Path) -> Runner:
    """On a GPU, the graph's fp16 copy runs in its place."""
    session = onnx_session(min(half_graphs(path).values(), default=path) if uses_gpu() else path)
    return lambda image: session.run([OUTPUT], {INPUT: image})[0]


def onnx_session(path: Path) -> "InferenceSession":
    """On the GPU if one works; the session's `get_providers()` says whether it did."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    providers: list[object] = ["CPUExecutionProvider"]
    if uses_gpu():
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    try:
        return onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise SegwrightError(f"The network {path} cannot be loaded: {error}") from None


def uses_gpu() -> bool:
    """The GPU build lists CUDA on any machine, so this looks for the driver too."""
    has_driver = any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg"))
    return has_driver and CUDA in import_onnxruntime().get_available_providers()


def import_onnxruntime() -> ModuleType:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise SegwrightError(
            "ONNX Runtime is not installed. Install Segwright with its [cpu] or [gpu] extra."
        ) from None
