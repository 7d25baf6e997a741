"""The layers of a dense network, read back from its exported graph."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from segwright_shared.models.files import INPUT, OUTPUT

PLUMBING = {"Constant", "Identity", "Shape", "Gather", "Slice", "Equal", "If", "Concat"}
PLUMBING |= {"Unsqueeze", "Squeeze", "Transpose", "Reshape"}
"""An export moves the axes of the image and of the logits with these."""


class Source(NamedTuple):
    """A tensor that a layer reads. A `step` of 1 pools it first, and one of -1 upsamples it."""

    name: str
    step: int = 0
    bilinear: bool = False


class Layer(NamedTuple):
    """A 3-wide convolution over its `sources` in order, and a ReLU. The head is 1 wide."""

    name: str
    sources: list[Source]
    weights: np.ndarray
    bias: np.ndarray
    level: int


class Layers(NamedTuple):
    """`model` is the exported graph."""

    model: onnx.ModelProto
    hidden: list[Layer]
    head: Layer

    @property
    def is_3d(self) -> bool:
        return self.head.weights.ndim == 5

    @property
    def channels(self) -> int:
        return self.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value

    @property
    def passed(self) -> list[str]:
        """Sources that are neither the image nor a layer, but are made by other operators."""
        known = {INPUT, *(layer.name for layer in self.hidden)}
        names = (source.name for layer in self.hidden for source in layer.sources)
        return [name for name in dict.fromkeys(names) if name not in known]


def read_layers(path: Path) -> Layers | None:
    """None unless a head follows layers. Only a 2D network may have other operators among them."""
    try:
        model = onnx.load(path)
    except DecodeError:  # The runtime says what is wrong with it.
        return None
    graph, layers = model.graph, dict[str, Layer]()
    made_by = {name: node for node in graph.node for name in node.output}
    constants = _constants(graph)

    def only_moves(name: str, origin: str) -> bool:
        return {node.op_type for node in nodes_behind(graph, name, {origin})} <= PLUMBING

    def sources(name: str) -> list[Source]:
        if name in layers:
            return [Source(name)]
        if only_moves(name, INPUT):
            return [Source(INPUT)]
        node = made_by[name]
        if node.op_type == "Concat" and _attributes(node)["axis"] == 1:
            return [source for part in node.input for source in sources(part)]
        if (step := _level_step(node, constants)) and node.input[0] in layers:
            return [Source(node.input[0], step, _attributes(node).get("mode") == b"linear")]
        return [Source(name)]

    def layer(name: str, convolution: onnx.NodeProto) -> Layer:
        read = sources(convolution.input[0])
        levels = (layers[x.name].level + x.step for x in read if x.name in layers)
        lowest = max((each.level for each in layers.values()), default=0)
        weights, bias = (constants[name] for name in convolution.input[1:])
        return Layer(name, read, weights, bias, next(levels, lowest))

    for node in graph.node:
        if node.op_type == "Relu" and _is_plain(made_by.get(node.input[0]), constants, 3):
            layers[node.output[0]] = layer(node.output[0], made_by[node.input[0]])
    last = next((node for node in reversed(graph.node) if node.op_type == "Conv"), None)
    if not (last and _is_plain(last, constants, 1) and last.input[0] in layers):
        return None
    found = Layers(model, list(layers.values()), layer(last.output[0], last))
    is_whole = only_moves(OUTPUT, last.output[0]) and not (found.is_3d and found.passed)
    return found if is_whole else None


def nodes_behind(graph: onnx.GraphProto, name: str, given: Collection[str]) -> list[onnx.NodeProto]:
    """The nodes that make a tensor from those that are `given`, in their order."""
    wanted, nodes = {name}, []
    for node in reversed(graph.node):
        if any(output in wanted and output not in given for output in node.output):
            nodes.append(node)
            wanted.update(inputs_of(node))
    return nodes[::-1]


def inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its branches read."""
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from inputs_of(inner)


def shifted(outputs: int) -> np.ndarray:
    """(outputs, taps, 3): which tap of a wider kernel each of some neighbouring outputs reads."""
    return np.array([np.eye(outputs + 2, 3, -output) for output in range(outputs)], np.float32)


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and "value" in (given := _attributes(node)):
            constants[node.output[0]] = numpy_helper.to_array(given["value"])
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _level_step(node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> int:
    """1 for a max pooling that halves every side, and -1 for an upsampling that doubles them."""
    given = _attributes(node)
    if node.op_type == "MaxPool":
        return int({*given["kernel_shape"], *given["strides"]} == {2})
    if node.op_type == "Resize" and node.input[-1] in constants:
        return -int(set(constants[node.input[-1]][2:]) == {2})
    return 0


def _is_plain(node: onnx.NodeProto | None, constants: dict[str, np.ndarray], size: int) -> bool:
    """Whether it is a 2D or 3D convolution of this size, with a bias, that keeps every side."""
    if node is None or node.op_type != "Conv" or sum(x in constants for x in node.input[1:]) < 2:
        return False
    given, kernel = _attributes(node), constants[node.input[1]].shape[2:]
    steps = {given.get("group", 1), *given.get("strides", ()), *given.get("dilations", ())}
    is_padded = set(given.get("pads", [0])) == {size // 2}
    return steps == {1} and is_padded and len(kernel) > 1 and set(kernel) == {size}
