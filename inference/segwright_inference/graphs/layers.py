"""The layers of a dense network, read back from its exported graph."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from segwright_shared.models.files import INPUT

OPERATORS = {"Conv", "Relu", "MaxPool", "Resize", "Concat"}
# These only move the axes of the image and the logits, or hold constants.
PLUMBING = {"Constant", "Identity", "Shape", "Gather", "Slice", "Equal", "If"}
AXIS_MOVES = {"Unsqueeze", "Squeeze", "Transpose", "Reshape"}
LEVEL_STEPS = {"MaxPool": 1, "Resize": -1}


class Source(NamedTuple):
    """The image or a layer's output. A `step` of 1 pools it first, and one of -1 upsamples it."""

    name: str
    width: int
    step: int = 0
    bilinear: bool = False


class Layer(NamedTuple):
    """A convolution over its `sources` in order. All but the last, the head, end in a ReLU."""

    name: str
    sources: list[Source]
    weights: np.ndarray
    bias: np.ndarray
    level: int

    @property
    def is_3d(self) -> bool:
        return self.weights.ndim == 5


def read_layers(path: Path) -> list[Layer] | None:
    """None unless it has only 3-wide kernels, ReLU and max pooling, as planned networks do."""
    try:
        graph = onnx.load(path).graph
    except DecodeError:  # The runtime says what is wrong with it.
        return None
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    if (
        not convolutions
        or {node.op_type for node in graph.node} - OPERATORS - PLUMBING - AXIS_MOVES
    ):
        return None
    made_by = {name: node for node in graph.node for name in node.output}
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    constants |= {n.output[0]: constants[n.input[0]] for n in graph.node if n.op_type == "Identity"}
    activated = {node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu"}
    widths = {INPUT: constants[convolutions[0].input[1]].shape[1]}
    levels = {INPUT: 0}

    def sources(name: str, step: int = 0, bilinear: bool = False) -> list[Source]:
        if name in widths:
            return [Source(name, widths[name], step, bilinear)]
        node = made_by[name]
        parts = node.input if node.op_type == "Concat" else node.input[:1]
        step += LEVEL_STEPS.get(node.op_type, 0)
        bilinear |= _attributes(node).get("mode") == b"linear"
        return [source for part in parts for source in sources(part, step, bilinear)]

    layers = []
    for node in convolutions:
        weights, bias = (constants[name] for name in node.input[1:])
        is_head = node is convolutions[-1]
        if not _is_plain(node, weights, 1 if is_head else 3):
            return None
        name, read = (
            node.output[0] if is_head else activated[node.output[0]],
            sources(node.input[0]),
        )
        widths[name], levels[name] = len(weights), levels[read[0].name] + read[0].step
        layers.append(Layer(name, read, weights, bias, levels[name]))
    return layers


def shifted(outputs: int) -> np.ndarray:
    """(outputs, taps, 3): which tap of a wider kernel each of some neighbouring outputs reads."""
    return np.array([np.eye(outputs + 2, 3, -output) for output in range(outputs)], np.float32)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _is_plain(convolution: onnx.NodeProto, weights: np.ndarray, size: int) -> bool:
    given = _attributes(convolution)
    steps = {given["group"], *given["strides"], *given["dilations"]}
    return steps == {1} and set(weights.shape[2:]) == {size}
