"""Start a network from a parent's weights, so that it computes nearly what the parent does.

A new filter's outgoing weights start at zero, so the output does not change. A dropped filter is
replaced, in the layers that read it, by the least-squares mix of those that stay, since merely
deleting one can lose a whole label.
"""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from segwright_shared.models.dense import WiredLayer

if TYPE_CHECKING:
    from segwright_trainer.networks.dense.network import DenseNetwork

RIDGE = 1e-5


class Pruning(NamedTuple):
    """The filters of a layer that stay, and all its outputs as an (all, kept) mix of theirs."""

    filters: list[int]
    mix: Tensor


@torch.no_grad()
def inherit_dense(network: DenseNetwork, parent: DenseNetwork, images: Tensor) -> None:
    old, new = _weights(parent), _weights(network)
    widths = {wiring.name: wiring.layer.filters for wiring in network.wirings}
    kept = {
        "image": _everything(images.shape[1], images),
        "head": _everything(parent.head.out_channels, images),
    }
    # The last layer goes first, so that a filter counts as read only by filters that stay.
    for name, gram in reversed(_grams(parent, images).items()):
        readers = [
            sources[name][kept[reader].filters].transpose(0, 1).flatten(1)
            for reader, sources in old.items()
            if name in sources
        ]
        kept[name] = _narrowed(gram, torch.cat(readers, 1).square().sum(1), widths.get(name, 0))

    for name in new.keys() & old.keys():
        rows = kept[name].filters
        for source, weight in new[name].items():
            weight[: len(rows)] = 0
            if source in old[name]:
                mixed = torch.einsum("oi...,ik->ok...", old[name][source][rows], kept[source].mix)
                weight[: len(rows), : mixed.shape[1]] = mixed
    before = parent.state_dict()
    for key, value in network.state_dict().items():
        layer = key.removeprefix("layers.").split(".")[0]
        if key in before and layer in kept and value.ndim == 1:  # Norms, and the head's bias.
            rows = kept[layer].filters
            value[: len(rows)] = before[key][rows]
        elif key in before and value.ndim == 0:
            value.copy_(before[key])


def _weights(network: DenseNetwork) -> dict[str, dict[str, Tensor]]:
    """Views of each layer's filters, one for each source that it reads."""

    def by_source(wiring: WiredLayer, path: str) -> dict[str, Tensor]:
        parts = network.get_parameter(f"{path}.weight").split(list(wiring.sources.values()), dim=1)
        return dict(zip(wiring.sources, parts, strict=True))

    layers = {w.name: by_source(w, f"layers.{w.name}.convolution") for w in network.wirings}
    return layers | {"head": by_source(network.head_wiring, "head")}


def _grams(network: DenseNetwork, images: Tensor) -> dict[str, Tensor]:
    """For each layer, the mean product of every two filters' outputs."""
    grams = []

    def record(_: object, __: object, output: Tensor) -> None:
        rows = output.movedim(1, -1).flatten(0, -2)
        grams.append((rows.T @ rows).double() / len(rows))

    hooks = [layer.register_forward_hook(record) for layer in network.layers.values()]
    network.eval()(images)
    for hook in hooks:
        hook.remove()
    return dict(zip(network.layers, grams, strict=True))


def _narrowed(gram: Tensor, reading: Tensor, width: int) -> Pruning:
    """Drop, one by one, the filter whose loss its readers would notice least."""
    if width >= len(gram):
        return _everything(len(gram), gram)
    gram = gram + (RIDGE * gram.diag().mean() + 1e-12) * torch.eye(len(gram), device=gram.device)
    filters = list(range(len(gram)))
    while len(filters) > width:
        unexplained = 1 / gram[filters][:, filters].inverse().diag()
        del filters[int((unexplained * reading[filters]).argmin())]
    return Pruning(filters, torch.linalg.solve(gram[filters][:, filters], gram[filters]).T.float())


def _everything(width: int, like: Tensor) -> Pruning:
    return Pruning(list(range(width)), torch.eye(width, device=like.device))
