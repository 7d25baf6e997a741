"""How far each channel of a network is driven, measured while the network does its usual work."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from segwright_inference.graphs.layers import Layer
from segwright_inference.graphs.stacked import stacked_graph
from segwright_inference.runtimes.onnx_runtime import onnx_session, run_session
from segwright_shared.models.files import INPUT

ACROSS_VOXELS = numpy_helper.from_array(np.array([0, 2, 3]), "across_voxels")


class CalibratingRunner:
    """Runs in float32, and keeps in `peaks` what `int8_graph` needs."""

    def __init__(self, path: Path, layers: list[Layer]) -> None:
        model = stacked_graph(layers) if layers[0].is_3d else onnx.load(path)
        self.names = [layer.name for layer in layers[:-1]]
        model.graph.initializer.append(ACROSS_VOXELS)
        for name in self.names:
            peak = helper.make_tensor_value_info(f"{name}.peak", onnx.TensorProto.FLOAT, None)
            node = helper.make_node(
                "ReduceMax", [name, ACROSS_VOXELS.name], [peak.name], keepdims=0
            )
            model.graph.node.append(node)
            model.graph.output.append(peak)
        self.session = onnx_session(model.SerializeToString())
        self.peaks: dict[str, np.ndarray] = {}

    def __call__(self, image: np.ndarray) -> np.ndarray:
        logits, *peaks = run_session(self.session, image)
        found = zip([INPUT, *self.names], [np.abs(image).max(axis=(1, 2, 3)), *peaks], strict=True)
        self.peaks = {name: np.maximum(peak, self.peaks.get(name, 0)) for name, peak in found}
        return logits
