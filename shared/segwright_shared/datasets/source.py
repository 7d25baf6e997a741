"""A dataset as it lies in a user's folder, before any scan is read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from segwright_shared.card import Channel, Label
from segwright_shared.volume import Volume


@dataclass(frozen=True)
class SourceCase:
    """`read` gives one image per channel and the mask, or raises `InputError`."""

    id: str
    patient: str
    read: Callable[[], tuple[list[Volume], Volume]]


@dataclass(frozen=True)
class Source:
    """`faults` are those already seen in the folder; they are reported with the cases' own."""

    layout: str
    channels: list[Channel]
    labels: list[Label]
    cases: list[SourceCase]
    faults: list[str] = field(default_factory=list)
    counts_lesions: bool = False
    terms: str | None = None
