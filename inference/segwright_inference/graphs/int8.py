"""A network with 8-bit activations and 7-bit weights.

A CPU without VNNI adds pairs of products in 16 bits, which 8-bit weights would overflow. With 7,
every CPU computes the same integers.

Each channel's scale is folded into the weights that read it, so all tensors have scale 1 and are
joined, pooled and upsampled as they are. They are (z, y, x, channels) for a 2D network, and
(1, z, y, x, channels) for a 3D one. Any other operators between layers stay in float32.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import helper

from segwright_inference.graphs.builder import Graph
from segwright_inference.graphs.calibration import channel_peaks
from segwright_inference.graphs.layers import Layer, Layers, inputs_of, nodes_behind, shifted
from segwright_shared.models.files import INPUT

LARGEST_ACTIVATION, LARGEST_WEIGHT = 255, 63
HEADROOM = 1.2
"""New scans may drive a channel this much further than those that it was calibrated on."""
LEAST_PEAK_SHARE = 0.1
"""A channel that calibration hardly stirred keeps this share of its layer's largest range."""
VECTOR_FILTERS = 32
BILINEAR_SIXTEENTHS = np.einsum("py,qx->pqyx", *[np.array([[1, 3, 0], [0, 3, 1]])] * 2)


def int8_graph(layers: Layers, images: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Calibrated on `images`, which are (channels, z, y, x)."""
    graph, head = Graph(), layers.head
    dimensions, depth = head.weights.ndim - 2, max(layer.level for layer in layers.hidden)
    scales = {name: _scales(peak) for name, peak in channel_peaks(layers, images).items()}
    to_real = {name: np.diag(scale) for name, scale in scales.items()}
    to_real |= {name: np.kron([[1, -1]], to_real[name]) for name in (INPUT, *layers.passed)}
    tensors = {(INPUT, 0): _quantized_image(graph, scales[INPUT], dimensions)}
    for layer in layers.hidden:
        for name, step, bilinear in layer.sources:
            if (name, step) in tensors:
                continue
            if not step:
                tensors[name, 0] = _passed_through(graph, layers, name, tensors, scales)
            elif bilinear:
                tensors[name, step] = _bilinear(graph, tensors[name, 0], len(scales[name]))
            else:
                resized = _pooled if step == 1 else _doubled
                tensors[name, step] = resized(graph, tensors[name, 0], dimensions)
        x = graph.concat([tensors[source.name, source.step] for source in layer.sources], -1)
        scale = scales[layer.name]
        weights = _folded(layer, to_real) / _per_filter(scale, layer.weights)
        voxels = _voxels_at_once(len(weights), row_multiple=2 ** (depth - layer.level))
        tensors[layer.name, 0] = _convolved(graph, x, weights, layer.bias / scale, voxels)
    features = graph(
        "Cast", graph("Flatten", tensors[head.sources[0].name, 0], axis=-1), to=graph.type
    )
    weights = _folded(head, to_real).reshape(len(head.bias), -1)
    logits = graph(
        "Gemm", graph.weights(weights), features, graph.weights(head.bias[:, None]), transB=1
    )
    return graph.model(graph.shaped_like_image(logits), layers.channels, len(head.bias))


def _scales(peaks: np.ndarray) -> np.ndarray:
    least = LEAST_PEAK_SHARE * peaks.max() or 1
    return HEADROOM * np.maximum(peaks, least) / LARGEST_ACTIVATION


def _quantized_image(graph: Graph, scales: np.ndarray, dimensions: int) -> str:
    """The image's positive parts, and then its negative ones."""
    signs = np.kron([[1, -1]], np.diag(1 / scales))
    parts = _quantized(
        graph, graph("Gemm", graph("Flatten", INPUT), graph.weights(signs), transA=1)
    )
    batch = [graph.integers(1)] if dimensions == 3 else []
    shape = graph.concat([*batch, graph("Shape", INPUT, start=1), graph.integers(-1)], 0)
    return graph("Reshape", parts, shape)


def _passed_through(
    graph: Graph,
    layers: Layers,
    name: str,
    tensors: Mapping[tuple[str, int], str],
    scales: Mapping[str, np.ndarray],
) -> str:
    """A tensor that the exported graph's own nodes make, in positive and negative parts."""
    exported, made = layers.model.graph, {x for node in graph.nodes for x in node.output}
    missing = {layer.name for layer in layers.hidden} - made
    nodes = nodes_behind(exported, name, made | missing)
    read = {x for node in nodes for x in inputs_of(node)} - {x.name for x in graph.constants}
    for source in sorted(read & missing):
        x = graph("Cast", tensors[source, 0], to=graph.type)
        x = graph("Mul", x, graph.weights(scales[source]))
        graph.nodes.append(helper.make_node("Transpose", [x], [source], perm=[0, 3, 1, 2]))
    graph.constants += [each for each in exported.initializer if each.name in read]
    graph.nodes += nodes
    x = graph("Div", graph("Transpose", name, perm=[0, 2, 3, 1]), graph.weights(scales[name]))
    return _quantized(graph, graph.concat([x, graph("Neg", x)], -1))


def _quantized(graph: Graph, x: str) -> str:
    return graph("QuantizeLinear", x, graph.weights(np.ones(())), graph.constant(np.uint8(0)))


def _folded(layer: Layer, to_real: Mapping[str, np.ndarray]) -> np.ndarray:
    """The layer's weights for its sources' integers."""
    ends = np.cumsum([len(to_real[source.name]) for source in layer.sources])
    parts = zip(np.split(layer.weights, ends[:-1], axis=1), layer.sources, strict=True)
    folded = [np.einsum("fc...,ci->fi...", part, to_real[source.name]) for part, source in parts]
    return np.concatenate(folded, axis=1)


def _voxels_at_once(filters: int, row_multiple: int) -> int:
    """A narrow layer fills the vectors by making several voxels of a row at once."""
    return max(n for n in (1, 2, 4) if n == 1 or n <= min(row_multiple, VECTOR_FILTERS / filters))


def _convolved(graph: Graph, x: str, weights: np.ndarray, bias: np.ndarray, voxels: int) -> str:
    """Saturating at 0 is the ReLU."""
    filters, dimensions = len(weights), weights.ndim - 2
    steps = np.maximum(np.abs(weights).reshape(filters, -1).max(axis=1), 1e-6) / LARGEST_WEIGHT
    kernel, pads = _rounded(weights / _per_filter(steps, weights)), [1] * dimensions
    if voxels > 1:
        x, kernel = _grouped(graph, x, kernel, voxels)
        pads[-1] = 0
    bias = np.clip(np.round(bias / steps), -(2**30), 2**30)
    x = _integer_convolution(graph, x, kernel, np.tile(steps, voxels), np.tile(bias, voxels), pads)
    return graph("Reshape", x, graph.integers(*[0] * dimensions, -1, filters))


def _grouped(graph: Graph, x: str, kernel: np.ndarray, voxels: int) -> tuple[str, np.ndarray]:
    """The same convolution, with each group of `voxels` in a row as the channels of one voxel."""
    (filters, width), kept = kernel.shape[:2], [0] * (kernel.ndim - 2)
    rows = graph("Reshape", x, graph.integers(*kept, -1))
    rows = graph("Pad", rows, graph.integers(*kept, width, *kept, (voxels - 1) * width))
    taps = np.pad(shifted(voxels), ((0, 0), (0, voxels - 2), (0, 0))).reshape(voxels, 2, voxels, 3)
    kernel = np.einsum("vtux,fc...x->vfuc...t", taps, kernel)
    return (
        graph("Reshape", rows, graph.integers(*kept, -1, voxels * width)),
        kernel.reshape(voxels * filters, voxels * width, *kernel.shape[4:]),
    )


def _rounded(weights: np.ndarray) -> np.ndarray:
    """Rounded so that each kernel keeps its sum, which is all that a smooth input feels."""
    taps = weights.reshape(*weights.shape[:2], -1)
    floors = np.floor(taps)
    raised = np.round((taps - floors).sum(axis=-1, keepdims=True))
    ranks = np.argsort(np.argsort(floors - taps, axis=-1), axis=-1)
    return np.clip(floors + (ranks < raised), -LARGEST_WEIGHT, LARGEST_WEIGHT).reshape(
        weights.shape
    )


def _integer_convolution(
    graph: Graph, x: str, kernel: np.ndarray, steps: np.ndarray, bias: np.ndarray, pads: list[int]
) -> str:
    as_they_are = graph.weights(np.ones(())), graph.constant(np.uint8(0))
    return _channels_first(
        graph,
        "QLinearConv",
        x,
        len(pads),
        *as_they_are,
        graph.constant(kernel.astype(np.int8)),
        graph.weights(steps),
        graph.constant(np.zeros(len(kernel), np.int8)),
        *as_they_are,
        graph.constant(bias.astype(np.int32)),
        pads=pads * 2,
    )


def _pooled(graph: Graph, x: str, dimensions: int) -> str:
    twos = [2] * dimensions
    return _channels_first(graph, "MaxPool", x, dimensions, kernel_shape=twos, strides=twos)


def _doubled(graph: Graph, x: str, dimensions: int) -> str:
    """`Resize` is slow on integers."""
    shape = graph("Mul", graph("Shape", x), graph.integers(1, *[2] * dimensions, 1))
    x = graph("Unsqueeze", x, graph.integers(*range(2, 2 * dimensions + 1, 2)))
    return graph("Reshape", graph("Expand", x, graph.integers(*[2, 1] * dimensions)), shape)


def _bilinear(graph: Graph, x: str, width: int) -> str:
    """A convolution makes each voxel's four."""
    shape = graph("Mul", graph("Shape", x), graph.integers(1, 2, 2, 1))
    kernel = np.einsum("pqyx,fc->pqfcyx", BILINEAR_SIXTEENTHS, np.eye(width))
    x = graph("Pad", x, graph.integers(0, 1, 1, 0, 0, 1, 1, 0), mode="edge")
    steps = np.full(4 * width, 1 / 16)
    x = _integer_convolution(graph, x, kernel.reshape(-1, width, 3, 3), steps, 0 * steps, [0, 0])
    x = graph("Reshape", x, graph.integers(0, 0, 0, 2, -1))
    return graph("Reshape", graph("Transpose", x, perm=[0, 1, 3, 2, 4]), shape)


def _channels_first(
    graph: Graph, operator: str, x: str, dimensions: int, *inputs: str, **attributes: object
) -> str:
    """ONNX wants the channels first. The runtime's kernels want them last, so it moves nothing."""
    order = [0, dimensions + 1, *range(1, dimensions + 1)]
    x = graph(operator, graph("Transpose", x, perm=order), *inputs, **attributes)
    return graph("Transpose", x, perm=np.argsort(order).tolist())


def _per_filter(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values.reshape(-1, *[1] * (weights.ndim - 1))
