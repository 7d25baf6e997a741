"""A training step replayed as one CUDA graph, in place of hundreds of kernel launches."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

EAGER_STEPS = 3
"""The first steps of a shape run as usual, so that cuDNN and the optimizers set themselves up."""


class CapturedStep:
    """Calls `step(images, classes)`, with one graph for each shape of batch.

    Only the step's kernels are replayed. So it must not wait for the GPU, and whatever changes
    from one step to the next must be a tensor that is changed in place.
    """

    def __init__(self, step: Callable[[Tensor, Tensor], None]) -> None:
        self.step = step
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.calls: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, images: Tensor, classes: Tensor) -> None:
        self.calls[images.shape] += 1
        if self.calls[images.shape] <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(images, classes)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if images.shape not in self.graphs:
            graph, inputs = torch.cuda.CUDAGraph(), (images.clone(), classes.clone())
            with torch.cuda.graph(graph, self.pool, self.stream):
                self.step(*inputs)
            self.graphs[images.shape] = (graph, *inputs)
        graph, own_images, own_classes = self.graphs[images.shape]
        own_images.copy_(images)
        own_classes.copy_(classes)
        graph.replay()
