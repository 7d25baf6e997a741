"""Search for, train and serve segmentation networks for medical images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segwright.api.client import Client
    from segwright.api.evaluation import evaluate
    from segwright.api.measuring import measure
    from segwright.api.segmenting import Segmented, segment
    from segwright.api.training import add_dataset, search, train
    from segwright.cohort.running import segment_each
    from segwright.storage.model_file import export_model, import_model
    from segwright_shared.errors import InputError, SegwrightError

__all__ = [
    "Client",
    "InputError",
    "Segmented",
    "SegwrightError",
    "add_dataset",
    "evaluate",
    "export_model",
    "import_model",
    "measure",
    "search",
    "segment",
    "segment_each",
    "train",
]

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Client": "segwright.api.client",
    "InputError": "segwright_shared.errors",
    "Segmented": "segwright.api.segmenting",
    "SegwrightError": "segwright_shared.errors",
    "add_dataset": "segwright.api.training",
    "evaluate": "segwright.api.evaluation",
    "export_model": "segwright.storage.model_file",
    "import_model": "segwright.storage.model_file",
    "measure": "segwright.api.measuring",
    "search": "segwright.api.training",
    "segment": "segwright.api.segmenting",
    "segment_each": "segwright.cohort.running",
    "train": "segwright.api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segwright' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
