"""Several networks as one graph, which any runtime serves as it does a single one."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import compose, helper

from segwright_shared.models.files import INPUT, OUTPUT


def ensemble_graph(paths: Sequence[Path]) -> onnx.ModelProto:
    """The mean of their logits, as in nnU-Net."""
    models = [onnx.load(path) for path in paths]
    first, prefixes = models[0].graph, [f"network{n}/" for n in range(len(models))]
    graph = helper.make_graph([], "ensemble", first.input, first.output)
    for model, prefix in zip(models, prefixes, strict=True):
        member = compose.add_prefix_graph(model.graph, prefix)
        graph.node.extend([helper.make_node("Identity", [INPUT], [prefix + INPUT]), *member.node])
        graph.initializer.extend(member.initializer)
    graph.node.append(helper.make_node("Mean", [prefix + OUTPUT for prefix in prefixes], [OUTPUT]))
    opsets = {(each.domain, each.version) for model in models for each in model.opset_import}
    return helper.make_model(
        graph,
        ir_version=max(model.ir_version for model in models),
        opset_imports=[helper.make_opsetid(*each) for each in dict(sorted(opsets)).items()],
    )
