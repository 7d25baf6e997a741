"""An exported network as a function, run by ONNX Runtime in this process."""

import importlib
import io
import logging
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.errors import SegwrightError
from segwright_shared.gpus import OUT_OF_MEMORY, Device, has_gpu, on_cpu_because
from segwright_shared.models.files import INPUT, cpu_graph, half_graphs

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Runner = Callable[[np.ndarray], np.ndarray]
"""float32 (channels, z, y, x) to logits (classes, z, y, x)."""

CUDA = "CUDAExecutionProvider"

log = logging.getLogger(__name__)


def onnx_runner(path: Path) -> Runner:
    """The graph's copy for this machine runs in its place: fp16 on a GPU, or that for a CPU."""
    if uses_gpu():
        return session_runner(onnx_session(min(half_graphs(path).values(), default=path)))
    return session_runner(onnx_session(cpu_graph(path)))


def session_runner(session: InferenceSession) -> Runner:
    return lambda image: run_session(session, image)[0]


def run_session(session: InferenceSession, image: np.ndarray) -> list[np.ndarray]:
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


def onnx_session(graph: Path | bytes, on_cpu: bool = False) -> InferenceSession:
    """On the `onnx_device`."""
    import_onnxruntime()
    try:
        return _session(graph, on_gpu=not on_cpu and uses_gpu())
    except Exception as error:  # ONNX Runtime's errors have no common base.
        name = graph if isinstance(graph, Path) else "in memory"
        raise SegwrightError(f"The network {name} cannot be loaded: {error}") from None


def uses_gpu() -> bool:
    return onnx_device().is_gpu


@cache
def onnx_device() -> Device:
    """The GPU if a convolution runs on it. The GPU build lists CUDA even where none can."""
    if not has_gpu():
        return Device(is_gpu=False)
    if (cause := _why_cuda_fails()) is None:
        return Device(is_gpu=True)
    device = on_cpu_because("ONNX Runtime", cause)
    log.warning("%s", device.fault)
    return device


def _why_cuda_fails() -> str | None:
    onnxruntime = import_onnxruntime()
    if CUDA not in onnxruntime.get_available_providers():
        return "it is the CPU build. Uninstall onnxruntime, then install Segwright's [gpu] extra"
    with redirect_stdout(io.StringIO()) as printed:  # It prints each library that is missing.
        onnxruntime.preload_dlls()
    try:
        _session(_probe_graph(), on_gpu=True).run(None, {INPUT: np.ones((1, 1, 3, 3), np.float32)})
    except Exception as error:
        return (printed.getvalue() or str(error) or "CUDA does not start").splitlines()[0][:300]
    return None


def _probe_graph() -> bytes:
    """cuDNN's kernels run the convolution, and ONNX Runtime's own the sum."""
    from onnx import TensorProto, helper

    nodes = [
        helper.make_node("Conv", [INPUT, INPUT], ["convolved"]),
        helper.make_node("Add", ["convolved", INPUT], ["sum"]),
    ]
    given, found = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, 3, 3])]
        for name in (INPUT, "sum")
    )
    graph, opsets = helper.make_graph(nodes, "probe", given, found), [helper.make_opsetid("", 18)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def _session(graph: Path | bytes, on_gpu: bool) -> InferenceSession:
    """Left to itself, ONNX Runtime falls back to the CPU, and at most prints that it did."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It doubles the memory, and saves no time.
    options.log_severity_level = 4
    providers: list[object] = ["CPUExecutionProvider"]
    if on_gpu:
        providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    if on_gpu and CUDA not in session.get_providers():
        raise SegwrightError("its CUDA provider does not start")
    return session


def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # By default it reports to Microsoft.
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise SegwrightError(
            "ONNX Runtime is not installed. Install Segwright with its [cpu] or [gpu] extra."
        ) from None
