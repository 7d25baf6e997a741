"""A published version's ONNX graphs, and the configuration that Triton serves them by."""

import hashlib
from pathlib import Path

from segwright_shared.models.card import ModelCard
from segwright_shared.workspace.paths import HALF_ONNX

INPUT, OUTPUT = "image", "logits"
DIGEST = "onnx_sha256"
CONFIG_TEMPLATE = """\
backend: "onnxruntime"
max_batch_size: 0
input {{ name: "{input}" data_type: TYPE_FP32 dims: [{channels}, -1, -1, -1] }}
output {{ name: "{output}" data_type: TYPE_FP32 dims: [{classes}, -1, -1, -1] }}
parameters {{ key: "cudnn_conv_algo_search" value {{ string_value: "1" }} }}
parameters {{ key: "{key}" value {{ string_value: "{digest}" }} }}
"""
HALF_TEMPLATE = 'cc_model_filenames {{ key: "{}" value: "{}" }}\n'


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def half_graphs(onnx: Path) -> dict[str, Path]:
    """A graph's fp16 copies, by compute capability."""
    return {path.stem.partition("-")[2]: path for path in onnx.parent.glob(HALF_ONNX.format("*"))}


def triton_config(card: ModelCard, onnx: Path) -> str:
    config = CONFIG_TEMPLATE.format(
        input=INPUT,
        output=OUTPUT,
        channels=card.method.preprocessing.network_channels,
        classes=card.method.classes,
        key=DIGEST,
        digest=digest(onnx),
    )
    halves = (HALF_TEMPLATE.format(key, path.name) for key, path in half_graphs(onnx).items())
    return config + "".join(halves)
