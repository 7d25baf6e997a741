"""A dataset as it lies in a user's folder, before any scan is read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from segwright_shared.channels import Channel
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label


@dataclass(frozen=True)
class RawCase:
    """`read` gives one image per channel and the mask, or raises `InputError`."""

    id: str
    patient: str
    read: Callable[[], tuple[list[Volume], Volume]]
    source: str = ""


@dataclass(frozen=True)
class RawDataset:
    """`faults` are those already seen in the folder; they are reported with the cases' own."""

    layout: str
    channels: list[Channel]
    labels: list[Label]
    cases: list[RawCase]
    faults: list[str] = field(default_factory=list)
    terms: str | None = None
