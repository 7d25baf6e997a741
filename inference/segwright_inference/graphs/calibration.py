"""How far each channel of a network is driven, which sets the range of its integers."""

import copy
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from segwright_inference.graphs.layers import Layers
from segwright_inference.graphs.stacked import stacked_graph
from segwright_inference.runtimes.onnx_runtime import onnx_session, run_session
from segwright_shared.models.files import INPUT

ACROSS_VOXELS = numpy_helper.from_array(np.array([0, 2, 3]), "across_voxels")


def channel_peaks(layers: Layers, images: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """The largest magnitudes in the image and in each source, over images (channels, z, y, x)."""
    model = stacked_graph(layers) if layers.is_3d else copy.deepcopy(layers.model)
    names = [layer.name for layer in layers.hidden] + layers.passed
    model.graph.initializer.append(ACROSS_VOXELS)
    for name in names:
        size, peak = f"{name}.size", f"{name}.peak"
        model.graph.node.append(helper.make_node("Abs", [name], [size]))
        model.graph.node.append(
            helper.make_node("ReduceMax", [size, ACROSS_VOXELS.name], [peak], keepdims=0)
        )
        model.graph.output.append(helper.make_tensor_value_info(peak, onnx.TensorProto.FLOAT, None))
    session = onnx_session(model.SerializeToString())
    found = [(np.abs(x).max(axis=(1, 2, 3)), *run_session(session, x)[1:]) for x in images]
    peaks = (np.stack(each).max(axis=0) for each in zip(*found, strict=True))
    return dict(zip([INPUT, *names], peaks, strict=True))
