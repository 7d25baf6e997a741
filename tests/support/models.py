"""Tiny real models that need no training."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from segwright_searcher.planning.dense import starting_network
from segwright_shared.channels import Channel
from segwright_shared.labels import Label
from segwright_shared.models.card import ModelCard, Provenance
from segwright_shared.models.files import INPUT, OUTPUT
from segwright_shared.models.inference_config import InferenceConfig, Patching, Preprocessing
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.models.scores import CaseScores, Estimate, LabelScores, Scores
from segwright_shared.vocabulary.contrasts import contrast_named
from segwright_shared.vocabulary.names import structure_named
from segwright_shared.workspace.paths import ONNX


def threshold_graph(thresholds, channels=1):
    """Class n + 1 wins where the first channel, normalised, is above `thresholds[n]`."""
    slopes = np.arange(len(thresholds) + 1, dtype=np.float32)
    offsets = -np.cumsum([0, *thresholds]).astype(np.float32)
    constants = {
        "first": np.array([0]),
        "slopes": 4 * slopes.reshape(-1, 1, 1, 1),
        "offsets": 4 * offsets.reshape(-1, 1, 1, 1),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Gather", [INPUT, "first"], ["channel"]),
            helper.make_node("Mul", ["channel", "slopes"], ["scaled"]),
            helper.make_node("Add", ["scaled", "offsets"], [OUTPUT]),
        ],
        "threshold",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [channels, "z", "y", "x"])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [len(slopes), "z", "y", "x"])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def threshold_config(labels=("bright",), channels=("MR",), kind="organ", **changes):
    method = InferenceConfig(
        labels=[
            Label(value=value, name=name, kind=kind, structure=structure_named(name))
            for value, name in enumerate(labels, 1)
        ],
        preprocessing=Preprocessing(
            channels=[
                Channel(name=c, modality="MR", contrast=contrast_named(c))
                if isinstance(c, str)
                else c
                for c in channels
            ],
            spacing_mm=(None, None, None),
            thick_slices=True,
        ),
        architecture=starting_network(2, 2),
        patching=Patching(window=(16, 512, 512), overlap=(0, 32, 32)),
    )
    return method.replace(**changes)


def card_for(name, method):
    estimate = Estimate(mean=0.5, low=0.4, high=0.6)
    return ModelCard(
        name=name,
        version=0,
        created=datetime.now(UTC),
        method=method,
        parameters=2 * method.classes,
        size_bytes=0,
        macs_per_voxel=method.classes,
        scores=Scores(
            split="test",
            patients=1,
            dice=estimate,
            labels={x.name: LabelScores(dice=estimate, hd95_mm=None) for x in method.scored_labels},
            cases=[CaseScores(case="made-up", dice=0.5)],
            seconds_per_case=0.01,
        ),
        training=Provenance(
            command="made in a test",
            dataset="none",
            dataset_digest="",
            patients=0,
            steps=0,
            seconds=0,
            device="CPU",
        ),
    )


def publish_graph(workspace, name, method, graph):
    """Publish and promote an ONNX graph as the next version of `name`."""
    models = ModelRegistry(workspace)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / ONNX).parent.mkdir()
        onnx.save(graph, Path(folder) / ONNX)
        model = models.publish(card_for(name, method), Path(folder))
    models.promote(name, model.card.version)
    return model


def publish_threshold_model(
    workspace, name="bright", labels=("bright",), thresholds=None, channels=("MR",), **method
):
    """Label n is where the first channel is `thresholds[n - 1]` deviations above its mean."""
    thresholds = thresholds or [1 + 0.5 * n for n in range(len(labels))]
    graph = threshold_graph(thresholds, len(channels))
    return publish_graph(workspace, name, threshold_config(labels, channels, **method), graph)
