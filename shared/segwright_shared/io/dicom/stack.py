"""Parallel frames, ordered by position along their normal and then by time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from segwright_shared.geometry.volume import LPS_TO_RAS
from segwright_shared.io.dicom.cine.beats import Scan, frame_at, is_whole, usual_phases
from segwright_shared.io.dicom.frames import Frame, Series
from segwright_shared.io.dicom.grid import ROUNDING_PIXELS, Grid

SAME_POSITION_PIXELS = 0.1


class Replacement(NamedTuple):
    """Two scans of one slice of a cine."""

    dropped: Scan
    used: Scan


@dataclass(frozen=True, eq=False)
class Stack:
    """`slices[k]` has the frames of one position, which in a cine need not be as many as `phases`.

    `part` numbers the stacks of a series that has several.
    """

    slices: list[list[Frame]]
    part: int = 0
    replaced: tuple[Replacement, ...] = ()

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> Self:
        frames = list(frames)
        plane = frames[0].plane
        depths_mm = np.array([frame.position for frame in frames]) @ plane.normal
        order = np.argsort(depths_mm, kind="stable")
        apart = np.diff(depths_mm[order]) > SAME_POSITION_PIXELS * min(plane.spacing_mm)
        groups = np.split(order, np.flatnonzero(apart) + 1)
        return cls([sorted((frames[i] for i in group), key=lambda f: f.time) for group in groups])

    def frames_at(self, phase: int) -> list[Frame]:
        """One of each slice."""
        return [frame_at(scan, phase, self.phases) for scan in self.slices]

    @property
    def frames(self) -> list[Frame]:
        return [frame for phases in self.slices for frame in phases]

    @property
    def first(self) -> Frame:
        return self.slices[0][0]

    @cached_property
    def series(self) -> list[Series]:
        members = {frame.instance.series.uid: frame.instance.series for frame in self.frames}
        return sorted(members.values(), key=lambda series: (len(series.number), series.number))

    @cached_property
    def phases(self) -> int:
        return usual_phases(self.slices)

    @property
    def number(self) -> str:
        """What a caller chooses it by."""
        numbers = ",".join(series.number for series in self.series)
        return f"{numbers}.{self.part}" if self.part else numbers

    @property
    def summary(self) -> str:
        sizes = (*self.grid.plane.size, len(self.slices), self.phases)
        size = " x ".join(map(str, sizes if self.phases > 1 else sizes[:3]))
        return ", ".join(filter(None, (self.series[0].modality, size)))

    @cached_property
    def grid(self) -> Grid:
        return Grid([scan[0] for scan in self.slices], is_cine=self.phases > 1)

    @property
    def affine(self) -> np.ndarray:
        """From the grid's (column, row, slice) to RAS."""
        return LPS_TO_RAS @ self.grid.affine

    @cached_property
    def fault(self) -> str | None:
        """Why these frames cannot be put on a grid, as the rest of a sentence about the series."""
        return self._repeats() or self._uneven_phases() or self._gap() or self._misalignment()

    def place(self, k: int) -> str:
        return f"slice {k + 1} (at {', '.join(f'{x:.1f}' for x in self.slices[k][0].position)} mm)"

    def _repeats(self) -> str | None:
        for k, phases in enumerate(self.slices):
            owners = {frame.instance.series.uid: frame.instance.series.number for frame in phases}
            if len(owners) > 1 or len(phases) > len({frame.time for frame in phases}):
                which = f", in series {' and '.join(sorted(owners.values()))}" * (len(owners) > 1)
                return f"has differing images for {self.place(k)}{which}. Send only one of them."
        return None

    def _uneven_phases(self) -> str | None:
        usual = [scan for scan in self.slices if len(scan) == self.phases]
        for k, phases in enumerate(self.slices):
            if not is_whole(phases, usual):
                return (
                    f"has {len(phases)} images for {self.place(k)}, where other slices have "
                    f"{self.phases}. Export the whole series, once, and send it again."
                )
        return None

    def _gap(self) -> str | None:
        if not self.grid.step_mm:
            return "has one slice, and no slice thickness."
        if not self.grid.gap:
            return None
        k, step_mm, usual_mm = self.grid.gap
        return (
            f"has a {step_mm:.1f} mm gap after {self.place(k)}, where other slices are "
            f"{usual_mm:.1f} mm apart. Export the whole series and send it again."
        )

    def _misalignment(self) -> str | None:
        """A cine's slices are scanned in breath-holds of their own, and may lie anywhere."""
        for k, (frame, *_) in enumerate(self.slices if self.phases == 1 else ()):
            if (shift := self.grid.shift(frame)) > 2 * ROUNDING_PIXELS:
                return (
                    f"has {self.place(k)} shifted by {shift:.1f} pixels within its plane, so its "
                    "slices do not form one grid. Send slices that were planned as one stack."
                )
        return None
