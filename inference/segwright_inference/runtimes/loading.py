"""A published network as a function, run by ONNX Runtime in this process or by Triton."""

from functools import lru_cache
from pathlib import Path

from segwright_inference.runtimes.onnx_runtime import (
    Runner,
    import_onnxruntime,
    onnx_runner,
    onnx_session,
    session_runner,
    uses_gpu,
)
from segwright_shared.models.architecture import Architecture
from segwright_shared.models.files import cpu_graph
from segwright_shared.models.registry import PublishedModel
from segwright_shared.settings import Settings

LOADED_MODELS = 8


def load_runner(model: PublishedModel) -> Runner:
    """The model's network, loaded once: in Triton if `SEGWRIGHT_TRITON_URL` is set."""
    written_ns = model.onnx.stat().st_mtime_ns  # A workspace made anew reuses the paths.
    config = model.card.method
    return _load(model.onnx, written_ns, config.architecture, config.classes, Settings().triton_url)


def check_loads(model: PublishedModel) -> None:
    """Raise unless the runtime can load the model."""
    from segwright_inference.runtimes.triton import TritonRunner

    if isinstance(runner := load_runner(model), TritonRunner):
        runner.check_loads()


def check_runtime() -> str:
    """Say what runs the networks, or raise if it cannot."""
    if url := Settings().triton_url:
        from segwright_inference.runtimes.triton import check_server

        return check_server(url)
    return f"ONNX Runtime {import_onnxruntime().__version__}, in process."


@lru_cache(maxsize=LOADED_MODELS)
def _load(
    path: Path, written_ns: int, architecture: Architecture, classes: int, triton_url: str | None
) -> Runner:
    if triton_url:
        from segwright_inference.runtimes.triton import TritonRunner

        return TritonRunner(triton_url, path, classes)
    if architecture.dimensions == 3 and cpu_graph(path) == path and not uses_gpu():
        # A published folder never changes, so a model without a graph for a CPU gets one here.
        from segwright_inference.graphs.layers import read_layers
        from segwright_inference.graphs.stacked import stacked_graph

        if (layers := read_layers(path)) and layers.is_3d:
            return session_runner(onnx_session(stacked_graph(layers).SerializeToString()))
    return onnx_runner(path)
