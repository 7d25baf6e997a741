"""Build a card's network, and keep its weights."""

import json
from pathlib import Path
from pkgutil import resolve_name

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from segwright_shared.atomic import staged
from segwright_shared.models.families import FAMILIES
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.records import StoredRecord
from segwright_trainer.networks.network import Network

BACKGROUND_BIAS = 3.0
"""Most voxels are background, so a network that starts by saying so saves its first steps."""


class WeightsHeader(StoredRecord):
    """A weights file's metadata, each field as JSON."""

    method: InferenceConfig


def build_network(config: InferenceConfig, weight_noise: bool = False) -> Network:
    network = resolve_name(FAMILIES[config.architecture.kind].network).of(
        config.architecture, config.preprocessing.network_channels, config.classes, weight_noise
    )
    with torch.no_grad():
        network.head.bias[0] = BACKGROUND_BIAS
    return network


def inherit(network: Network, parent: Network, images: torch.Tensor) -> None:
    """Start from a parent's weights, so as to compute nearly what it does."""
    if parent.architecture == network.architecture:
        network.load_state_dict(parent.state_dict())
    else:
        network.inherit(parent, images)


def write_tensors(tensors: dict[str, torch.Tensor], path: Path, **metadata: str) -> None:
    with staged(path) as draft:
        draft.write_bytes(save({k: v.cpu().contiguous() for k, v in tensors.items()}, metadata))


def save_network(network: Network, config: InferenceConfig, path: Path) -> None:
    header = WeightsHeader(method=config).model_dump(mode="json")
    write_tensors(network.state_dict(), path, **{k: json.dumps(v) for k, v in header.items()})


def load_network(path: Path) -> Network:
    with safe_open(path, "pt") as stored:
        fields = {key: json.loads(value) for key, value in stored.metadata().items()}
    network = build_network(WeightsHeader.model_validate({"format": 1} | fields).method)
    network.load_state_dict(load_file(path))
    return network
