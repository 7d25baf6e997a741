"""An exported network as a function, run by ONNX Runtime in this process."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.errors import SegwrightError
from segwright_shared.models.files import INPUT, cpu_graph, half_graphs

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Runner = Callable[[np.ndarray], np.ndarray]
"""float32 (channels, z, y, x) to logits (classes, z, y, x)."""

CUDA = "CUDAExecutionProvider"
OUT_OF_MEMORY = re.compile(
    r"bad_alloc|failed to allocate|out of memory|_ALLOC_FAILED", re.IGNORECASE
)


def onnx_runner(path: Path) -> Runner:
    """The graph's copy for this machine runs in its place: fp16 on a GPU, or that for a CPU."""
    if uses_gpu():
        return session_runner(onnx_session(min(half_graphs(path).values(), default=path)))
    return session_runner(onnx_session(cpu_graph(path)))


def session_runner(session: "InferenceSession") -> Runner:
    return lambda image: run_session(session, image)[0]


def run_session(session: "InferenceSession", image: np.ndarray) -> list[np.ndarray]:
    """The logits, and any other outputs.

    If memory runs out it tries once more, and then gives back all that the runtime has taken.
    """
    giving_back = import_onnxruntime().RunOptions()
    devices = "cpu:0;gpu:0" if CUDA in session.get_providers() else "cpu:0"
    giving_back.add_run_config_entry("memory.enable_memory_arena_shrinkage", devices)
    for options in (None, giving_back):
        try:
            return session.run(None, {INPUT: image}, options)
        except Exception as error:
            if not OUT_OF_MEMORY.search(str(error)):
                raise
    raise MemoryError


def onnx_session(graph: Path | bytes, on_cpu: bool = False) -> "InferenceSession":
    """On the GPU if one works; the session's `get_providers()` says whether it did."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It doubles the memory, and saves no time.
    options.log_severity_level = 4
    providers: list[object] = ["CPUExecutionProvider"]
    if uses_gpu() and not on_cpu:
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    try:
        return onnxruntime.InferenceSession(graph, options, providers)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        name = graph if isinstance(graph, Path) else "in memory"
        raise SegwrightError(f"The network {name} cannot be loaded: {error}") from None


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
