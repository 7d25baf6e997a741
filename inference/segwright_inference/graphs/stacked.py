"""A 3D network as 2D convolutions over stacked slices, which gives the same logits.

ONNX Runtime's 2D convolution uses a CPU's vector units well, and its 3D convolution does not.
Tensors here are (z, channels, y, x), so that the slices are the batch.
"""

import numpy as np
import onnx
from onnx import helper

from segwright_inference.graphs.builder import Graph
from segwright_inference.graphs.layers import Layer, Layers, shifted
from segwright_shared.models.files import INPUT

VECTOR_WIDTH = 16
# (outputs, taps, 3), as in `shifted`. Upsampled slices come in equal pairs, so the outputs 2k - 1
# and 2k read only the coarse slices k - 1 and k.
UPSAMPLED = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)


def stacked_graph(layers: Layers) -> onnx.ModelProto:
    """Each layer's output keeps its name."""
    graph, head = Graph(), layers.head
    widths = {INPUT: layers.channels} | {layer.name: len(layer.bias) for layer in layers.hidden}
    tensors = {(INPUT, 0): graph("Transpose", INPUT, perm=[1, 0, 2, 3])}
    for layer in layers.hidden:
        for name, step, _ in layer.sources:
            if step == 1 and (name, 1) not in tensors:
                tensors[name, 1] = _pooled(graph, name)
        output = _convolved(graph, layer, tensors, widths)
        graph.nodes.append(helper.make_node("Identity", [output], [layer.name]))
        tensors[layer.name, 0] = layer.name
    features = graph("Flatten", graph("Transpose", head.sources[0].name, perm=[1, 0, 2, 3]))
    weights = graph.weights(head.weights.reshape(len(head.bias), -1))
    logits = graph("Gemm", weights, features, graph.weights(head.bias[:, None]))
    return graph.model(graph.shaped_like_image(logits), layers.channels, len(head.bias))


def _convolved(
    graph: Graph, layer: Layer, tensors: dict[tuple[str, int], str], widths: dict[str, int]
) -> str:
    """Two slices are made at once where that saves arithmetic, or fills the vectors."""
    filters, first = len(layer.bias), layer.sources[0]
    coarse = widths[first.name] if first.step == -1 else 0
    fine = layer.sources[bool(coarse) :]
    slices = 2 if coarse or (filters % VECTOR_WIDTH and layer.level == 0) else 1

    def term(x: str, weights: np.ndarray, taps: np.ndarray, *bias: str) -> str:
        kernel = np.einsum("stz,fczyx->sftcyx", taps, weights).reshape(slices * filters, -1, 3, 3)
        return graph("Conv", x, graph.weights(kernel), *bias, pads=[1] * 4)

    terms, bias = [], [graph.weights(np.tile(layer.bias, slices))]
    if coarse:
        x = _upsampled(graph, _stack(graph, first.name, coarse, taps=2, stride=1))
        terms.append(term(x, layer.weights[:, :coarse], UPSAMPLED, bias.pop()))
    if fine:
        x = graph.concat([tensors[source.name, source.step] for source in fine], 1)
        x = _stack(graph, x, layer.weights.shape[1] - coarse, taps=slices + 2, stride=slices)
        terms.append(term(x, layer.weights[:, coarse:], shifted(slices), *bias))
    output = graph("Relu", graph("Add", *terms) if len(terms) > 1 else terms[0])
    if slices == 1:
        return output
    return graph.slices(_with_width(graph, output, filters), 1, -1)


def _stack(graph: Graph, x: str, width: int, taps: int, stride: int) -> str:
    """Each run of `taps` slices as the channels of one slice. Past the ends lie zeros."""
    padded = graph("Pad", x, graph.integers(taps // 2, 0, 0, 0, taps // 2, 0, 0, 0))
    stop = graph("Squeeze", graph("Sub", graph("Shape", padded, end=1), graph.integers(taps - 1)))
    starts = graph("Range", graph.constant(np.int64(0)), stop, graph.constant(np.int64(stride)))
    runs = graph("Add", graph("Unsqueeze", starts, graph.integers(1)), graph.integers(*range(taps)))
    return _with_width(graph, graph("Gather", padded, runs), taps * width)


def _with_width(graph: Graph, x: str, width: int) -> str:
    shape = graph.concat([graph.integers(-1, width), graph("Shape", x, start=-2)], 0)
    return graph("Reshape", x, shape)


def _pooled(graph: Graph, x: str) -> str:
    x = graph("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    return graph("Max", graph.slices(x, 0, step=2), graph.slices(x, 1, step=2))


def _upsampled(graph: Graph, x: str) -> str:
    nearest = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    return graph("Resize", x, "", graph.weights(np.array([1, 1, 2, 2])), **nearest)
