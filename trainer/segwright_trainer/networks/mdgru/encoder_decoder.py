"""MD-GRU layers at the lowest level of a dense network, where they see the whole volume."""

import itertools
from typing import Self

import onnx
import torch
from torch import Tensor, nn

from segwright_inference.graphs.builder import Graph
from segwright_shared.models.mdgru import MdGru
from segwright_trainer.networks.dense.network import DenseNetwork
from segwright_trainer.networks.mdgru.network import MdGruNetwork
from segwright_trainer.networks.mdgru.onnx_graph import mdgru_nodes
from segwright_trainer.networks.network import Network


class MdGruEncoderDecoder(DenseNetwork):
    """At the start, the recurrence adds nothing."""

    def __init__(
        self, architecture: MdGru, channels: int, classes: int, weight_noise: bool = False
    ) -> None:
        assert architecture.encoder_decoder
        super().__init__(architecture.encoder_decoder, channels, classes)
        self.architecture, width = architecture, self.dense.lowest_width
        self.recurrence = MdGruNetwork(architecture, width, width, weight_noise)
        nn.init.zeros_(self.recurrence.head.weight)

    @classmethod
    def of(cls, architecture: MdGru, channels: int, classes: int, weight_noise: bool) -> Network:
        """Without an encoder-decoder, the recurrence is the whole network."""
        kind = cls if architecture.encoder_decoder else MdGruNetwork
        return kind(architecture, channels, classes, weight_noise)

    def inherit(self, parent: Self, images: Tensor) -> None:
        super().inherit(parent, images)
        self.recurrence.inherit(parent.recurrence, images)

    def onnx_graph(self, example: Tensor) -> onnx.ModelProto:
        """Tracing would unroll the recurrence, so it is traced as a negation, and then replaced."""
        model, graph = super().onnx_graph(example), Graph(f"gru{n}" for n in itertools.count())
        nodes = list(model.graph.node)
        place = [node.op_type for node in nodes].index("Neg")
        (x,), output = nodes[place].input, nodes[place].output
        if self.flat:
            x = mdgru_nodes(graph, graph("Transpose", x, perm=[1, 0, 2, 3]), self.recurrence)
            graph("Transpose", x, perm=[1, 0, 2, 3])
        else:
            x = mdgru_nodes(graph, graph("Squeeze", x, graph.integers(0)), self.recurrence)
            graph("Unsqueeze", x, graph.integers(0))
        graph.nodes[-1].output[:] = output
        del model.graph.node[place:]
        model.graph.node.extend([*graph.nodes, *nodes[place + 1 :]])
        model.graph.initializer.extend(graph.constants)
        return model

    def _bridge(self, x: Tensor, samples: int) -> Tensor:
        if torch.jit.is_tracing():
            return x + x.neg()
        if not self.flat:
            return x + self.recurrence(x)
        volumes = x.unflatten(0, (samples, -1)).transpose(1, 2)
        return x + self.recurrence(volumes).transpose(1, 2).flatten(0, 1)
