"""An MD-GRU as one ONNX graph, for a volume of any size.

Each axis of each layer is one Scan that steps both directions together. Its convolutions are
inside the loop, so only volumes of states, never of gates, are held in memory.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

from segwright_inference.graphs.builder import Graph
from segwright_shared.models.files import INPUT
from segwright_trainer.networks.mdgru.sweep import AXES, DIRECTIONS

if TYPE_CHECKING:
    from segwright_trainer.networks.mdgru.network import MdGruNetwork

# Channels are padded with zeros to a multiple of this, which cuDNN's fp16 kernels need, and which
# lets ONNX Runtime use its blocked layout on a CPU.
BLOCK = 8


def mdgru_graph(network: MdGruNetwork, half: bool = False) -> onnx.ModelProto:
    """Float32 (channels, z, y, x) to float32 logits; with `half`, fp16 in between, for a GPU."""
    graph = Graph(dtype=np.float16 if half else np.float32)
    logits = mdgru_nodes(graph, graph("Cast", INPUT, to=graph.type), network)
    return graph.model(logits, network.channels, network.head.out_features)


def mdgru_nodes(graph: Graph, x: str, network: MdGruNetwork) -> str:
    """From (channels, z, y, x) to (classes, z, y, x)."""
    layers: list[Any] = list(network.layers)
    size = graph("Shape", x, start=1)
    x = graph("Pad", x, graph.integers(0, 0, 0, 0, -network.channels % BLOCK, 0, 0, 0))
    for layer, linear in zip(layers, [*network.linears, network.head], strict=True):
        total = _sweep(graph, x, size, layer, axis=0)
        for axis in (1, 2):
            total = graph("Add", total, _sweep(graph, x, size, layer, axis))
        is_head = linear is network.head
        x = _linear(graph, total, size, linear, padded=() if is_head else (0,))
        x = x if is_head else graph("Tanh", x)
    return x


def _padded(parameter: Tensor, *axes: int) -> np.ndarray:
    array = parameter.detach().float().cpu().numpy()
    sizes = enumerate(array.shape)
    return np.pad(array, [(0, -size % BLOCK if axis in axes else 0) for axis, size in sizes])


def _linear(graph: Graph, total: str, size: str, linear: Any, padded: tuple[int, ...]) -> str:
    """The voxel-wise layer, which also turns the sum of the six states into their mean."""
    weight = graph.weights(_padded(linear.weight, *padded, 1) / (AXES * DIRECTIONS))
    bias = graph.weights(_padded(linear.bias[:, None], *padded))
    flat = graph("Gemm", weight, graph("Flatten", total), bias)
    return graph("Reshape", flat, graph("Concat", graph.integers(0), size, axis=0))


def _sweep(graph: Graph, x: str, size: str, layer: Any, axis: int) -> str:
    """Take (channels, z, y, x) to the sum of the two directions' states along an axis."""
    input_weight = _padded(layer.input_weight[axis], 2, 3)
    state_weight = _padded(layer.state_weight[axis], 2, 3)
    bias = _padded(layer.bias[axis], 2)
    in_plane = [other for other in range(AXES) if other != axis]
    order = [axis + 1, 0, *(other + 1 for other in in_plane)]
    planes = graph("Unsqueeze", graph("Transpose", x, perm=order), graph.integers(1))
    plane_size = graph("Gather", size, graph.integers(*in_plane))
    state_shape = graph("Concat", graph.integers(DIRECTIONS, bias.shape[2]), plane_size, axis=0)
    zero = numpy_helper.from_array(np.zeros(1, graph.dtype))
    _, forward, backward = graph.many(
        3,
        "Scan",
        graph("ConstantOfShape", state_shape, value=zero),
        planes,
        planes,
        body=_step(Graph(graph.names, graph.dtype), input_weight, state_weight, bias),
        num_scan_inputs=2,
        scan_input_directions=[0, 1],
        scan_output_directions=[0, 1],
    )
    both = graph("Squeeze", graph("Add", forward, backward), graph.integers(1))
    return graph("Transpose", both, perm=np.argsort(order).tolist())


def _step(
    step: Graph, input_weight: np.ndarray, state_weight: np.ndarray, bias: np.ndarray
) -> onnx.GraphProto:
    """The state is (direction, channels, rows, columns), and each direction has its own plane."""
    _, _, channels, inputs, kernel, _ = input_weight.shape

    def gates(x: str, weight: np.ndarray, *bias: str) -> list[str]:
        filters = step.weights(weight.reshape(-1, *weight.shape[3:]))
        both = step("Conv", x, filters, *bias, group=DIRECTIONS, pads=[kernel // 2] * 4)
        by_direction = step("Reshape", both, step.integers(DIRECTIONS, -1, 0, 0))
        return step.split(by_direction, 1, channels, channels, channels)

    state, *planes = (next(step.names) for _ in range(1 + DIRECTIONS))
    xr, xz, xc = gates(step("Concat", *planes, axis=1), input_weight, step.weights(bias.ravel()))
    hr, hz, hc = gates(step("Reshape", state, step.integers(1, -1, 0, 0)), state_weight)
    reset, update = step("Sigmoid", step("Add", xr, hr)), step("Sigmoid", step("Add", xz, hz))
    candidate = step("Tanh", step("Add", xc, step("Mul", reset, hc)))
    new_state = step("Add", candidate, step("Mul", update, step("Sub", state, candidate)))
    states = step.split(new_state, 0, 1, 1)

    def declared(state: str, planes: list[str], width: int) -> list[onnx.ValueInfoProto]:
        shapes = {state: [DIRECTIONS, channels]} | {plane: [1, width] for plane in planes}
        return [
            helper.make_tensor_value_info(name, step.type, [*shape, None, None])
            for name, shape in shapes.items()
        ]

    takes, gives = declared(state, planes, inputs), declared(new_state, states, channels)
    return helper.make_graph(step.nodes, "step", takes, gives, step.constants)
