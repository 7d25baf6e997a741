"""Search for, train and serve segmentation networks for medical images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segwright.client import Client
    from segwright.segmenting import Segmented, segment
    from segwright.training import add_dataset, search, train
    from segwright_shared.errors import InputError, SegwrightError

__all__ = [
    "Client",
    "InputError",
    "Segmented",
    "SegwrightError",
    "add_dataset",
    "search",
    "segment",
    "train",
]

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Client": "segwright.client",
    "InputError": "segwright_shared.errors",
    "Segmented": "segwright.segmenting",
    "SegwrightError": "segwright_shared.errors",
    "add_dataset": "segwright.training",
    "search": "segwright.training",
    "segment": "segwright.segmenting",
    "train": "segwright.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segwright' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
