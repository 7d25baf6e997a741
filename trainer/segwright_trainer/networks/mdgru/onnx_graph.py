"""An MD-GRU as one ONNX graph, for a volume of any size.

Each axis of each layer is one Scan that steps both directions together. Its convolutions are
inside the loop, so only volumes of states, never of gates, are held in memory.
"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

from segwright_shared.models.files import INPUT, OUTPUT
from segwright_trainer.networks.mdgru.sweep import AXES, DIRECTIONS
from segwright_trainer.networks.network import OPSET

if TYPE_CHECKING:
    from segwright_trainer.networks.mdgru.network import MdGruNetwork

IR_VERSION = 10
# Channels are padded with zeros to a multiple of this, which cuDNN's fp16 kernels need, and which
# lets ONNX Runtime use its blocked layout on a CPU.
BLOCK = 8


class Graph:
    """Nodes and constants, under names that are unique across the graphs that share `names`."""

    def __init__(self, names: Iterator[str], dtype: type[np.floating]) -> None:
        self.names, self.dtype = names, dtype
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def many(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [next(self.names) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return self.constants[-1].name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def weights(self, array: np.ndarray) -> str:
        return self.constant(array.astype(self.dtype))

    def split(self, x: str, axis: int, *sizes: int) -> list[str]:
        return self.many(len(sizes), "Split", x, self.integers(*sizes), axis=axis)


def mdgru_graph(network: "MdGruNetwork", half: bool = False) -> onnx.ModelProto:
    """Float32 (channels, z, y, x) to float32 logits; with `half`, fp16 in between, for a GPU."""
    graph = Graph((f"v{n}" for n in itertools.count()), np.float16 if half else np.float32)
    layers: list[Any] = list(network.layers)
    channels, classes = layers[0].input_weight.shape[4], network.head.out_features
    size = graph("Shape", INPUT, start=1)
    x = graph("Cast", INPUT, to=graph.type)
    x = graph("Pad", x, graph.integers(0, 0, 0, 0, -channels % BLOCK, 0, 0, 0))
    for layer, linear in zip(layers, [*network.linears, network.head], strict=True):
        total = _sweep(graph, x, size, layer, axis=0)
        for axis in (1, 2):
            total = graph("Add", total, _sweep(graph, x, size, layer, axis))
        is_head = linear is network.head
        x = _linear(graph, total, size, linear, padded=() if is_head else (0,))
        x = x if is_head else graph("Tanh", x)
    graph.nodes.append(helper.make_node("Cast", [x], [OUTPUT], to=onnx.TensorProto.FLOAT))
    image, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [count, "z", "y", "x"])
        for name, count in ((INPUT, channels), (OUTPUT, classes))
    )
    return helper.make_model(
        helper.make_graph(graph.nodes, "mdgru", [image], [logits], graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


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
