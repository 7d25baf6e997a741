"""A published version's ONNX graphs, and the configuration that Triton serves them by."""

import hashlib
from pathlib import Path

from segwright_shared.models.card import ModelCard
from segwright_shared.workspace.paths import CPU_ONNX, HALF_ONNX

INPUT, OUTPUT = "image", "logits"
DIGEST, CARD_KEY = "onnx_sha256", "segwright.card"
CONFIG_TEMPLATE = """\
backend: "onnxruntime"
max_batch_size: 0
input {{ name: "{input}" data_type: TYPE_FP32 dims: [{channels}, -1, -1, -1] }}
output {{ name: "{output}" data_type: TYPE_FP32 dims: [{classes}, -1, -1, -1] }}
parameters {{ key: "cudnn_conv_algo_search" value {{ string_value: "1" }} }}
parameters {{ key: "{key}" value {{ string_value: "{digest}" }} }}
"""
GPU_TEMPLATE = 'cc_model_filenames {{ key: "{}" value: "{}" }}\n'
# Triton has no word for "any GPU". On one that is not listed, it runs the graph made for a CPU.
GPU_CAPABILITIES = "6.0 6.1 7.0 7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.3 11.0 12.0 12.1"


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def embed_card(card: ModelCard, path: Path) -> None:
    """Put the card in the graph's metadata, as JSON."""
    import onnx

    graph = onnx.load(path, load_external_data=False)
    others = {each.key: each.value for each in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {CARD_KEY: card.model_dump_json()})
    path.write_bytes(graph.SerializeToString())


def served_digest(onnx: Path) -> str:
    return digest(*dict.fromkeys([onnx, cpu_graph(onnx)]))


def cpu_graph(onnx: Path) -> Path:
    """The graph's copy for a CPU, where it has one."""
    return path if (path := onnx.with_name(CPU_ONNX)).exists() else onnx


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
        digest=served_digest(onnx),
    )
    on_gpus = half_graphs(onnx)
    if (on_cpu := cpu_graph(onnx)) != onnx:
        config += f'default_model_filename: "{on_cpu.name}"\n'
        on_gpus = dict.fromkeys(GPU_CAPABILITIES.split(), onnx) | on_gpus
    return config + "".join(GPU_TEMPLATE.format(key, path.name) for key, path in on_gpus.items())
