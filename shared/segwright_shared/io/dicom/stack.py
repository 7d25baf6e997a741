"""Parallel frames, ordered by position along their normal and then by time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from segwright_shared.io.dicom.frames import Frame, Series

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_POSITION_PIXELS = 0.1
ROUNDING_SLICES = 0.1
ROUNDING_PIXELS = 0.5


@dataclass(frozen=True, eq=False)
class Stack:
    """`slices[k][phase]` is a frame. `part` numbers the stacks of a series that has several."""

    slices: list[list[Frame]]
    part: int = 0

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> Self:
        frames = list(frames)
        plane = frames[0].plane
        depths_mm = np.array([frame.position for frame in frames]) @ plane.normal
        order = np.argsort(depths_mm, kind="stable")
        apart = np.diff(depths_mm[order]) > SAME_POSITION_PIXELS * min(plane.spacing_mm)
        groups = np.split(order, np.flatnonzero(apart) + 1)
        return cls([sorted((frames[i] for i in group), key=lambda f: f.time) for group in groups])

    def at_phase(self, phase: int) -> "Stack":
        return Stack([[phases[phase]] for phases in self.slices], self.part)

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
        """How many moments most of its slices have."""
        counts = Counter(len({frame.time for frame in phases}) for phases in self.slices)
        return max(counts, key=lambda count: (counts[count], count))

    @property
    def number(self) -> str:
        """What a caller chooses it by."""
        numbers = ",".join(series.number for series in self.series)
        return f"{numbers}.{self.part}" if self.part else numbers

    @property
    def summary(self) -> str:
        sizes = (*self.first.plane.size, len(self.slices), self.phases)
        size = " x ".join(map(str, sizes if self.phases > 1 else sizes[:3]))
        return ", ".join(filter(None, (self.series[0].modality, size)))

    @cached_property
    def affine(self) -> np.ndarray:
        """From (column, row, slice) to RAS. The step between slices comes from their positions."""
        plane, positions = self.first.plane, self._positions
        affine = np.eye(4)
        affine[:3, :2] = np.reshape(plane.orientation, (2, 3)).T * plane.spacing_mm
        affine[:3, 2] = plane.normal * self.first.thickness_mm
        affine[:3, 3] = positions[0]
        if len(positions) > 1:
            span = positions[-1] - positions[0]
            upright = plane.normal * (span @ plane.normal)
            is_tilted = np.linalg.norm(span - upright) > ROUNDING_PIXELS * min(plane.spacing_mm)
            affine[:3, 2] = (span if is_tilted else upright) / (len(positions) - 1)
        return LPS_TO_RAS @ affine

    @cached_property
    def fault(self) -> str | None:
        """Why these frames are no regular grid, as the rest of a sentence about the series."""
        return self._repeats() or self._uneven_phases() or self._gap() or self._misalignment()

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.array([phases[0].position for phases in self.slices])

    def _place(self, k: int) -> str:
        return f"slice {k + 1} (at {', '.join(f'{x:.1f}' for x in self._positions[k])} mm)"

    def _repeats(self) -> str | None:
        for k, phases in enumerate(self.slices):
            owners = {frame.instance.series.uid: frame.instance.series.number for frame in phases}
            if len(owners) > 1 or len(phases) > len({frame.time for frame in phases}):
                which = f", in series {' and '.join(sorted(owners.values()))}" * (len(owners) > 1)
                return f"has differing images for {self._place(k)}{which}. Send only one of them."
        return None

    def _uneven_phases(self) -> str | None:
        for k, phases in enumerate(self.slices):
            if len(phases) != self.phases:
                return (
                    f"has {len(phases)} images for {self._place(k)}, where other slices have "
                    f"{self.phases}. Export the whole series, once, and send it again."
                )
        return None

    def _gap(self) -> str | None:
        steps_mm = np.diff(self._positions @ self.first.plane.normal)
        if not steps_mm.size:
            return None if self.first.thickness_mm else "has one slice, and no slice thickness."
        usual_mm = np.quantile(steps_mm, 0.5, method="lower")
        drift_mm = np.cumsum(steps_mm - steps_mm.mean())
        k = int(np.abs(steps_mm - usual_mm).argmax())
        rounding_mm = ROUNDING_SLICES * usual_mm + 0.05
        if max(abs(steps_mm[k] - usual_mm) / 2, np.abs(drift_mm).max()) <= rounding_mm:
            return None
        return (
            f"has a {steps_mm[k]:.1f} mm gap after {self._place(k)}, where other slices are "
            f"{usual_mm:.1f} mm apart. Export the whole series and send it again."
        )

    def _misalignment(self) -> str | None:
        to_voxels = np.linalg.inv(LPS_TO_RAS @ self.affine)
        for k, phases in enumerate(self.slices):
            positions = np.array([(*frame.position, 1) for frame in phases])
            if (shift := np.abs(positions @ to_voxels[:2].T).max()) > 2 * ROUNDING_PIXELS:
                return (
                    f"has {self._place(k)} shifted by {shift:.1f} pixels within its plane, so its "
                    "slices do not form one grid. Send slices that were planned as one stack."
                )
        return None
