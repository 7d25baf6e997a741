"""The images that a model is applied to, and what reading them left out."""

from dataclasses import dataclass, field
from typing import NamedTuple

from segwright_shared.geometry.volume import Volume
from segwright_shared.records import FrozenRecord


class ResultWarning(FrozenRecord):
    """A warning that goes into every output."""

    code: str
    message: str


class SeriesUse(FrozenRecord):
    """Images of a DICOM series: the `channel` that they gave, or the `reason` for none."""

    number: str
    uid: str
    description: str
    images: int
    channel: str | None = None
    reason: str | None = None


class Omission(NamedTuple):
    """A `series` that was left out, and the first channel's `slices` that it lies on or next to.

    It could have changed the volume of whatever is found in those.
    """

    warning: ResultWarning
    series: str
    slices: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """What a model is applied to: its channels in the model's order, all on the first's grid.

    Where a tilted grid had to be straightened, `tilted` is the first channel as it was read.
    """

    channels: list[Volume]
    warnings: list[ResultWarning] = field(default_factory=list)
    series: list[SeriesUse] = field(default_factory=list)
    tilted: Volume | None = None
    omissions: list[Omission] = field(default_factory=list)

    @property
    def is_dicom(self) -> bool:
        return (self.tilted or self.channels[0]).is_dicom
