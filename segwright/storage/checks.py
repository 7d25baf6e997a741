"""What a model from elsewhere must pass. Each fault completes "It cannot be imported: ..."."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from segwright_inference.runtimes.onnx_runtime import onnx_session, session_runner
from segwright_shared.errors import InputError
from segwright_shared.models.card import ModelCard
from segwright_shared.models.files import INPUT, OUTPUT, cpu_graph
from segwright_shared.workspace.paths import ONNX, WEIGHTS

MOST_PROBE_VOXELS = 2**24
MOST_HEADER_BYTES = 2**25


def check_model(card: ModelCard, folder: Path) -> None:
    for path in (folder / ONNX).parent.iterdir():
        _check_graph(read_graph(path))
    for path in {folder / ONNX, cpu_graph(folder / ONNX)}:
        _check_runs(card, path)
    if (folder / WEIGHTS).exists() and not _is_safetensors(folder / WEIGHTS):
        raise InputError("its weights are not a whole safetensors file")


def read_graph(path: Path) -> onnx.ModelProto:
    """Unlike `onnx.load`, this opens no file that the graph names."""
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise InputError("it is damaged, or is not a file that `models export` wrote") from None


def _check_graph(model: onnx.ModelProto) -> None:
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise InputError("its network takes weights from another file")
        # A runtime's own operators can load libraries, and a loop need never end.
        if isinstance(part, onnx.NodeProto) and (
            part.domain not in ("", "ai.onnx") or part.op_type == "Loop"
        ):
            raise InputError(
                f"its network has the operator {part.op_type[:40]!r}, as ours never do"
            )
    if [each.name for each in model.graph.output] != [OUTPUT]:
        raise InputError(f"its network does not give {OUTPUT!r}")


def _parts(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)


def _check_runs(card: ModelCard, path: Path) -> None:
    config = card.method
    z, y, x = config.architecture.multiple
    shape = config.preprocessing.network_channels, 2 * z, 2 * y, 2 * x
    if not 0 < math.prod(shape) <= MOST_PROBE_VOXELS:
        raise InputError("its card describes a network that cannot be run")
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    try:
        logits = session_runner(onnx_session(path.read_bytes(), on_cpu=True))(image)
    except Exception:  # ONNX Runtime's errors have no common base.
        raise InputError(f"its network does not run on the {INPUT} that its card gives") from None
    if logits.shape != (config.classes, *shape[1:]) or not np.isfinite(logits).all():
        raise InputError("its network does not give the labels that its card names")


def _is_safetensors(path: Path) -> bool:
    """The format is a length, a JSON header, and the tensors. Serving has no reader of it."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        try:
            header = json.loads(file.read(min(length, MOST_HEADER_BYTES)))
            del header["__metadata__"]
            end = max(tensor["data_offsets"][1] for tensor in header.values())
            return bool(8 + length + end == path.stat().st_size)
        except ValueError, LookupError, TypeError, RecursionError:
            return False
