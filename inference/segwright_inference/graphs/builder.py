"""An ONNX graph, built one node at a time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from segwright_shared.models.files import INPUT, OUTPUT

IR_VERSION, OPSET = 10, 18


class Graph:
    """Nodes and constants, under names that are unique across the graphs that share `names`."""

    def __init__(
        self, names: Iterator[str] | None = None, dtype: type[np.floating] = np.float32
    ) -> None:
        self.names, self.dtype = names or (f"v{n}" for n in itertools.count()), dtype
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def many(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [next(self.names) for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def constant(self, array: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), next(self.names)))
        return self.constants[-1].name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def weights(self, array: np.ndarray) -> str:
        return self.constant(array.astype(self.dtype))

    def split(self, x: str, axis: int, *sizes: int) -> list[str]:
        return self.many(len(sizes), "Split", x, self.integers(*sizes), axis=axis)

    def concat(self, parts: list[str], axis: int) -> str:
        return self("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def slices(self, x: str, start: int, stop: int = 2**31, step: int = 1) -> str:
        """`x[start:stop:step]`."""
        return self("Slice", x, *map(self.integers, (start, stop, 0, step)))

    def shaped_like_image(self, rows: str) -> str:
        """From (n, voxels) to (n, z, y, x)."""
        size = self("Shape", INPUT, start=1)
        return self("Reshape", rows, self.concat([self.integers(0), size], 0))

    def model(self, result: str, channels: int, classes: int) -> onnx.ModelProto:
        """The network from float32 (channels, z, y, x) to the logits in `result`."""
        self.nodes.append(helper.make_node("Cast", [result], [OUTPUT], to=onnx.TensorProto.FLOAT))
        image, logits = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [count, "z", "y", "x"])
            for name, count in ((INPUT, channels), (OUTPUT, classes))
        )
        return helper.make_model(
            helper.make_graph(self.nodes, "network", [image], [logits], self.constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
