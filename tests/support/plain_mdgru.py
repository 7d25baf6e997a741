"""The MD-GRU one plane and one direction at a time, as its equations are written."""

import torch
from torch.nn.functional import conv2d

from segwright_shared.models.mdgru import GruLayer, MdGru


def architecture(channels, linears, kernel):
    layers = zip(channels, [*linears, None], strict=True)
    return MdGru(layers=[GruLayer(channels=c, kernel=kernel, linear=n) for c, n in layers])


def plain_forward(network, image):
    """Logits from an `MdGruNetwork`'s weights, with none of its code."""
    x = image
    for layer, linear in zip(network.layers, [*network.linears, network.head], strict=True):
        states = [gru(layer, x, axis, direction) for axis in range(3) for direction in range(2)]
        x = linear((sum(states) / 6).movedim(1, -1)).movedim(-1, 1)
        x = x if linear is network.head else torch.tanh(x)
    return x


def gru(layer, x, axis, direction):
    wx, wh, b = (
        weight[axis, direction].flatten(0, 1)
        for weight in (layer.input_weight, layer.state_weight, layer.bias)
    )
    order = slice(None, None, -1 if direction else 1)
    planes = x.unbind(2 + axis)[order]
    h = x.new_zeros(len(x), wh.shape[1], *planes[0].shape[2:])
    states = []
    for plane in planes:
        xr, xz, xc = conv2d(plane.contiguous(), wx, b, padding="same").chunk(3, 1)
        hr, hz, hc = conv2d(h, wh, padding="same").chunk(3, 1)
        z, r = torch.sigmoid(xz + hz), torch.sigmoid(xr + hr)
        h = z * h + (1 - z) * torch.tanh(xc + r * hc)
        states.append(h)
    return torch.stack(states[order], 2 + axis)
