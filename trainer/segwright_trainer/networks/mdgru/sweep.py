"""A forward and a backward convolutional GRU along one axis.

Channels are last, both directions take each step together, and a step is one grouped
convolution and one cell. Nothing waits for the device, so a CUDA graph can hold it.
"""

import torch
from torch import Tensor
from torch.nn import functional

AXES, DIRECTIONS, GATES = 3, 2, 3


def sweep(planes: Tensor, input_weight: Tensor, state_weight: Tensor, bias: Tensor) -> Tensor:
    """Take (steps, samples, rows, columns, inputs) to the sum of the two directions' states.

    Weights are (direction, gate, out, in, k, k), and the bias is (direction, gate, out).
    """
    steps, samples, rows, columns, _ = planes.shape
    channels = bias.shape[-1]
    both_ways = torch.cat([planes, planes.flip(0)], -1).flatten(0, 1)
    from_input = _convolve(both_ways, _filters(input_weight), bias.flatten())
    from_input = from_input.reshape(steps, -1, 3 * channels)
    filters = _filters(state_weight.to(from_input.dtype))
    state = from_input.new_zeros(from_input.shape[1], channels)
    states = []
    # Iterating unbinds once; indexing would make the backward pass quadratic in the steps.
    for gates in from_input:
        from_state = _convolve(state.view(samples, rows, columns, -1), filters)
        state = _cell(gates, from_state.reshape(gates.shape), state)
        states.append(state)
    forward, backward = torch.stack(states).view(*planes.shape[:-1], 2, channels).unbind(-2)
    return forward + backward.flip(0)


def _filters(weight: Tensor) -> Tensor:
    return weight.flatten(0, -4).contiguous(memory_format=torch.channels_last)


def _convolve(x: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
    x = x.contiguous().permute(0, 3, 1, 2)
    y = functional.conv2d(x, filters, bias, padding=filters.shape[-1] // 2, groups=2)
    return y.permute(0, 2, 3, 1)


def _cell(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    if state.is_cuda:
        # The kernel behind torch.nn.GRUCell, whose equations are the same.
        return torch.ops.aten._thnn_fused_gru_cell(from_input, from_state, state)[0]
    (xr, xz, xc), (hr, hz, hc) = from_input.chunk(3, -1), from_state.chunk(3, -1)
    candidate = torch.tanh(xc + torch.sigmoid(xr + hr) * hc)
    return torch.lerp(candidate, state, torch.sigmoid(xz + hz))
