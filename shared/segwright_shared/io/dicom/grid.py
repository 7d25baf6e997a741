"""One regular grid for slices that may differ in their pixels, or lie unevenly apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segwright_shared.io.dicom.frames import Frame, Plane

ROUNDING_SLICES = 0.1
ROUNDING_PIXELS = 0.5
WIDE_SHARE = 0.7  # Of the widest field of view. A narrower one might cut what the others show.
PLANNED_STEPS = 3  # So many equal steps in a row are a spacing, and no accident.
# A step this many times its neighbours' is a gap. A cine's breath-holds are planned one by one.
GAP_STEPS, CINE_GAP_STEPS = 1.2, 1.6


@dataclass(frozen=True, eq=False)
class Grid:
    """`frames` has one frame of each scanned slice, in order along the normal.

    The grid's slices are the scanned ones, unless those lie unevenly apart.
    """

    frames: Sequence[Frame]
    is_cine: bool

    @cached_property
    def reference(self) -> Frame:
        """The frame that lends its pixels to the grid."""
        return common_frame(self.frames) if self.is_cine else self.frames[0]

    @property
    def plane(self) -> Plane:
        return self.reference.plane

    @cached_property
    def depths_mm(self) -> np.ndarray:
        return depths_mm(self.frames, self.reference)

    @cached_property
    def is_even(self) -> bool:
        steps_mm = np.diff(self.depths_mm)
        if not steps_mm.size:
            return True
        drift_mm = np.abs(np.cumsum(steps_mm - steps_mm.mean())).max()
        usual_mm = _lower_median(steps_mm)
        return max(np.abs(steps_mm - usual_mm).max() / 2, drift_mm) <= _rounding_mm(usual_mm)

    @cached_property
    def step_mm(self) -> float:
        """Along the normal. An uneven volume keeps its finest detail, and a cine its slices."""
        steps_mm = np.diff(self.depths_mm)
        if self.is_even:
            return float(steps_mm.mean()) if steps_mm.size else self.reference.thickness_mm
        if self.is_cine or not self._planned:
            return _lower_median(steps_mm)
        return min(float(steps_mm[run].mean()) for run in self._planned)

    @cached_property
    def places(self) -> np.ndarray:
        """Where each scanned slice lies, counted in the grid's slices."""
        if self.is_even:
            return np.arange(len(self.frames), dtype=float)
        steps = self.depths_mm / self.step_mm
        # As many scanned slices as can be fall on the grid's own.
        offsets = np.round(steps % 1, 2) % 1
        anchor = steps[list(offsets).index(Counter(offsets).most_common(1)[0][0])]
        return np.round(steps - anchor - np.round(steps[0] - anchor), 4)

    @cached_property
    def sources(self) -> np.ndarray:
        """For each of the grid's slices, the scanned one that it shows, or a point between two.

        A cine's slices are too thick to blend.
        """
        wanted = np.arange(round(self.places[-1]) + 1)
        between = np.interp(wanted, self.places, np.arange(len(self.frames))).round(3)
        return between.round() if self.is_cine else between

    def scanned(self) -> list[tuple[int, int, np.ndarray]]:
        """The slices that a mask is written in: the grid's slice, the scanned one, and its corner.

        A volume's are those that were scanned. A cine's are the grid's, which all its series share.
        """
        pairs = (
            enumerate(map(int, self.sources))
            if self.is_cine
            else ((round(place), k) for k, place in enumerate(self.places))
        )
        return [(j, k, self._corner(j, k)) for j, k in pairs]

    def shows(self, j: int, k: int) -> bool:
        """Whether the grid's slice `j` is written on the very pixels of scanned slice `k`."""
        is_there = abs(self.places[k] - j) <= ROUNDING_SLICES or not self.is_cine
        return is_there and self.to_frame(self.frames[k], k) is None

    def _corner(self, j: int, k: int) -> np.ndarray:
        own = np.array(self.frames[k].position)
        return own if self.shows(j, k) else (self.affine[:3] @ (0, 0, j, 1)).round(4)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.plane.size, round(self.places[-1]) + 1

    @cached_property
    def affine(self) -> np.ndarray:
        """From (column, row, slice) to LPS. It is sheared where the gantry was tilted."""
        tilted = self._affine(self._direction)
        if self.is_cine and self._shifts(tilted).max() > 2 * ROUNDING_PIXELS:
            return self._affine(self.plane.normal)
        return tilted

    def to_frame(self, frame: Frame, k: int) -> np.ndarray | None:
        """From the grid's (column, row, 1) to that of a frame in scanned slice `k`.

        None where they are the same pixels.
        """
        if not self.is_cine or (
            frame.plane.matches(self.plane) and self.shift(frame) <= 2 * ROUNDING_PIXELS
        ):
            return None
        corner = self.affine[:3] @ (0, 0, self.places[k], 1) - frame.position
        to_pixels = np.linalg.pinv(frame.plane.steps_mm)
        return (to_pixels @ np.column_stack([self.plane.steps_mm, corner])).round(3)

    def shift(self, frame: Frame) -> float:
        """How many pixels a frame's first one lies from the grid's, within its plane."""
        return float(np.abs(self._inverse[:2] @ (*frame.position, 1)).max())

    @cached_property
    def gap(self) -> tuple[int, float, float] | None:
        """The scanned slice after which some are missing, the step there, and the usual one."""
        steps_mm = np.diff(self.depths_mm)
        if self.is_even:
            return None
        planned = [] if self.is_cine else self._planned
        for k, step_mm in enumerate(steps_mm):
            if any(k in run for run in planned):
                continue
            before = [run for run in planned if run.stop <= k][-1:]
            after = [run for run in planned if run.start > k][:1]
            near_mm = [steps_mm[run].mean() for run in before + after]
            usual_mm = float(max(near_mm, default=_lower_median(steps_mm)))
            if step_mm > (CINE_GAP_STEPS if self.is_cine else GAP_STEPS) * usual_mm + 0.1:
                return k, step_mm, usual_mm
        return None

    @cached_property
    def _planned(self) -> list[range]:
        """The runs of equal steps that the scanner was set to, as opposed to left by losses."""
        steps_mm, starts = np.diff(self.depths_mm), [0]
        for k, step_mm in enumerate(steps_mm):
            if abs(step_mm - steps_mm[starts[-1]]) > _rounding_mm(step_mm):
                starts.append(k)

        def is_planned(run: range) -> bool:
            frames, step_mm = self.frames[run.start : run.stop + 1], steps_mm[run].mean()
            if len(run) < PLANNED_STEPS:
                return all(abs(f.thickness_mm - step_mm) <= _rounding_mm(step_mm) for f in frames)
            skips = np.abs(np.diff([frame.number for frame in frames]))
            times = round(step_mm / steps_mm.min())
            return times == 1 or not (skips == times).all()

        return list(
            filter(is_planned, map(range, starts, [*starts[1:], len(steps_mm)], strict=True))
        )

    @cached_property
    def _direction(self) -> np.ndarray:
        """The move from one slice to the next, for each millimetre along the normal."""
        normal = self.plane.normal
        span = np.subtract(self.frames[-1].position, self.frames[0].position)
        aside_mm = np.linalg.norm(span - normal * (span @ normal))
        is_alike = all(frame.plane.matches(self.plane) for frame in self.frames)
        is_tilted = is_alike and aside_mm > ROUNDING_PIXELS * min(self.plane.spacing_mm)
        return span / (span @ normal) if is_tilted else normal

    def _affine(self, direction: np.ndarray) -> np.ndarray:
        step = direction * self.step_mm
        first = self.reference.position - step * self.places[self.frames.index(self.reference)]
        return np.vstack([np.column_stack([self.plane.steps_mm, step, first]), (0, 0, 0, 1)])

    def _shifts(self, affine: np.ndarray) -> np.ndarray:
        positions = np.array([(*frame.position, 1) for frame in self.frames])
        return np.abs(positions @ np.linalg.pinv(affine)[:2].T)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.pinv(self.affine)


def common_frame(frames: Sequence[Frame]) -> Frame:
    """The first of the frames that share their pixels with most others, among the wide ones."""
    widest_mm2 = max(frame.plane.area_mm2 for frame in frames)
    wide = [frame for frame in frames if frame.plane.area_mm2 >= WIDE_SHARE * widest_mm2]
    axes = np.reshape(wide[0].plane.orientation, (2, 3))

    def pixels(frame: Frame) -> tuple[float, ...]:
        plane, aside = frame.plane, axes @ np.subtract(frame.position, wide[0].position)
        return *plane.size, *np.round(plane.spacing_mm + plane.orientation, 3), *aside.round()

    keys = list(map(pixels, wide))
    counts = Counter(keys)
    best = max(range(len(wide)), key=lambda n: (counts[keys[n]], wide[n].plane.area_mm2))
    return wide[best]


def depths_mm(frames: Sequence[Frame], reference: Frame) -> np.ndarray:
    """Where each frame's plane crosses the normal through the middle of `reference`."""
    plane = reference.plane
    middle = reference.position + plane.steps_mm @ np.divide(plane.size, 2)
    normals = np.array(
        [(plane if frame.plane.matches(plane) else frame.plane).normal for frame in frames]
    )
    offsets = np.array([frame.position for frame in frames]) - middle
    return (offsets * normals).sum(axis=1) / (normals @ plane.normal)


def _lower_median(steps_mm: np.ndarray) -> float:
    return float(np.quantile(steps_mm, 0.5, method="lower"))


def _rounding_mm(step_mm: float) -> float:
    return ROUNDING_SLICES * step_mm + 0.05
