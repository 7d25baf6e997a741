"""A published network as a function, run by ONNX Runtime in this process or by Triton."""

import importlib
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from segwright_shared.errors import SegwrightError
from segwright_shared.models import INPUT, OUTPUT, PublishedModel, half_graphs
from segwright_shared.settings import Settings

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Network = Callable[[np.ndarray], np.ndarray]
"""float32 (channels, z, y, x) to logits (classes, z, y, x)."""

CUDA = "CUDAExecutionProvider"
LOADED_MODELS = 8


def load_network(model: PublishedModel) -> Network:
    """The model's network, loaded once: in Triton if `SEGWRIGHT_TRITON_URL` is set."""
    written_ns = model.onnx.stat().st_mtime_ns  # A workspace made anew reuses the paths.
    return _load(model.onnx, written_ns, model.card.method.classes, Settings().triton_url)


def check_runtime() -> str:
    """Say what runs the networks, or raise if it cannot."""
    if url := Settings().triton_url:
        from segwright_inference.triton import check_server

        return check_server(url)
    return f"ONNX Runtime {_onnxruntime().__version__}, in process."


def onnx_network(path: Path) -> Network:
    """On a GPU, the graph's fp16 twin runs in its place."""
    session = onnx_session(min(half_graphs(path).values(), default=path) if uses_gpu() else path)
    return lambda image: session.run([OUTPUT], {INPUT: image})[0]


def onnx_session(path: Path) -> "InferenceSession":
    """On the GPU if one works; the session's `get_providers()` says whether it did."""
    onnxruntime = _onnxruntime()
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
    return has_driver and CUDA in _onnxruntime().get_available_providers()


def _onnxruntime() -> ModuleType:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise SegwrightError(
            "ONNX Runtime is not installed. Install Segwright with its [cpu] or [gpu] extra."
        ) from None


def cpu_threads() -> int:
    """The cores that this process may use, or fewer if `OMP_NUM_THREADS` says so."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked) or cores) if asked.isdecimal() else cores


@lru_cache(maxsize=LOADED_MODELS)
def _load(path: Path, written_ns: int, classes: int, triton_url: str | None) -> Network:
    if triton_url is None:
        return onnx_network(path)
    from segwright_inference.triton import TritonNetwork

    return TritonNetwork(triton_url, path, classes)
