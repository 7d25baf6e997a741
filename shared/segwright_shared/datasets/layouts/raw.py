"""A dataset as it lies in a user's folder, before any scan is read."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from segwright_shared.channels import Channel
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label

MAX_READERS = 8
LISTED = 6


@dataclass(frozen=True, eq=False)
class RawCase:
    """`read` gives one image per channel and the mask, or raises `InputError`.

    `images` and `masks` say what was paired, where the layout had to work that out. Voxels of the
    value `unlabelled` were not drawn, and neither were the labels in `undrawn`, if that is known.
    """

    id: str
    patient: str
    read: Callable[[], tuple[list[Volume], Volume]]
    source: str = ""
    images: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    unlabelled: int | None = None
    undrawn: tuple[int, ...] | None = None


@dataclass(frozen=True)
class RawDataset:
    """`faults` are those already seen in the folder; they are reported with the cases' own.

    With no `labels`, the masks must tell them, and `foreground` names that of binary masks.
    `notes` say what was left out or changed. With `is_by_name`, the masks named their labels, so
    the values are not the user's own.
    """

    layout: str
    channels: list[Channel]
    labels: list[Label]
    cases: list[RawCase]
    faults: list[str] = field(default_factory=list)
    terms: str | None = None
    notes: list[str] = field(default_factory=list)
    foreground: str = ""
    is_by_name: bool = False


def for_each[T](function: Callable[[RawCase], T], cases: Sequence[RawCase]) -> list[T]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_READERS)) as pool:
        return list(pool.map(function, cases))


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + ", ..." * (len(names) > LISTED)
