"""Build a card's network, and keep its weights."""

from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from segwright_shared.architecture import Dense
from segwright_shared.card import Method
from segwright_shared.records import staged
from segwright_trainer.dense import DenseNetwork
from segwright_trainer.mdgru import MdGruNetwork

Network = DenseNetwork | MdGruNetwork

BACKGROUND_BIAS = 3.0
"""Most voxels are background; starting there saves the first steps."""


def build_network(method: Method, weight_noise: bool = False) -> Network:
    channels, classes = method.preprocessing.network_channels, method.classes
    network: Network
    if isinstance(method.architecture, Dense):
        network = DenseNetwork(method.architecture, channels, classes)
    else:
        network = MdGruNetwork(method.architecture, channels, classes, weight_noise)
    assert network.head.bias is not None
    with torch.no_grad():
        network.head.bias[0] = BACKGROUND_BIAS
    return network


def write_tensors(tensors: dict[str, torch.Tensor], path: Path, **metadata: str) -> None:
    with staged(path) as draft:
        draft.write_bytes(save({k: v.cpu().contiguous() for k, v in tensors.items()}, metadata))


def save_network(network: Network, method: Method, path: Path) -> None:
    write_tensors(network.state_dict(), path, method=method.model_dump_json())


def load_network(path: Path) -> Network:
    with safe_open(path, "pt") as stored:
        network = build_network(Method.model_validate_json(stored.metadata()["method"]))
    network.load_state_dict(load_file(path))
    return network
