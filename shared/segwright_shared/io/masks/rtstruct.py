"""RT structure sets read as masks. A voxel is in a structure if its centre is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from pydicom import Dataset

from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import LPS_TO_RAS, Volume
from segwright_shared.io.dicom.header import read_header
from segwright_shared.io.masks.drawing import (
    SAME_PLANE_MM,
    Drawing,
    citations,
    distinct_depths,
    grid_around,
    slices_at,
)
from segwright_shared.io.masks.mask import Part, distinct_names
from segwright_shared.io.masks.polygons import inside
from segwright_shared.io.members import Member

Contour = tuple[int, np.ndarray]
"""An ROI's number, and (n, 3) points."""

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
PARALLEL_SLICES = 0.3  # How far a contour may rise across its slice, for the rounding in it.
THICKEST_SLICE_MM = 12  # Contours further apart than this are of separate things.
OWN_PIXEL_MM, OWN_PIXELS = 0.5, 1024


class StructureSet(Drawing):
    """Only ROIs with closed contours count: one without was never drawn, or is a point."""

    kind = "RTSTRUCT"

    @classmethod
    def read(cls, member: Member) -> Self:
        with cls.reading(member):
            header, _ = read_header(member)
            contours = list(_closed(header))
            numbers = {number for number, _ in contours}
            rois = [roi for roi in header.StructureSetROISequence if roi.ROINumber in numbers]
            series = [
                series
                for frame in header.get("ReferencedFrameOfReferenceSequence", ())
                for study in frame.get("RTReferencedStudySequence", ())
                for series in study.get("RTReferencedSeriesSequence", ())
            ]
            sources = [x for _, item in contours for x in item.get("ContourImageSequence", ())]
            sources = sources or [x for one in series for x in one.get("ContourImageSequence", ())]
            frames = (roi.get("ReferencedFrameOfReferenceUID") for roi in rois)
            return cls(
                member,
                distinct_names({int(x.ROINumber): str(x.get("ROIName") or "") for x in rois}),
                frozenset(str(one.get("SeriesInstanceUID")) for one in series),
                citations(sources),
                str(next(frames, None) or ""),
                (str(header.get("StructureSetDate", "")), str(header.get("StructureSetTime", ""))),
                **cls.identity(header),
            )

    def parts(self, grid: Volume) -> Iterator[Part]:
        """Contours that cut across the grid's slices are drawn on their own, and resampled."""
        contours = self._contours()
        if (parts := self._in_slices(contours, grid)) is not None:
            yield from parts
            return
        own = _own_grid(contours)
        for number, name in self.names.items():
            if (parts := self._in_slices(contours, own, number)) is None:
                raise InputError("its contours do not lie in parallel planes")
            data = np.zeros(own.shape, np.uint8)
            for _, voxels in parts:
                data[voxels] = 1
            yield name, np.nonzero(onto_grid(replace(own, data=data), grid, nearest=True).data)

    def own_grid(self) -> Volume:
        with self.reading(self.member):
            return _own_grid(self._contours())

    def _contours(self) -> list[Contour]:
        """In LPS millimetres. A repeated contour would cancel itself, and so counts once."""
        texts = dict.fromkeys(
            (number, item.get_item("ContourData").value)
            for number, item in _closed(read_header(self.member)[0])
        )
        contours = [
            (number, np.array(text.rstrip(b"\0").split(b"\\"), float).reshape(-1, 3))
            for number, text in texts
        ]
        if not all((np.abs(points) < 1e5).all() for _, points in contours):
            raise ValueError
        return contours

    def _in_slices(
        self, contours: list[Contour], grid: Volume, only: int | None = None
    ) -> Iterator[Part] | None:
        to_grid = np.linalg.inv(LPS_TO_RAS @ grid.affine)[:3]
        indices = [points @ to_grid[:, :3].T + to_grid[:, 3] for _, points in contours]
        rises = np.max([np.zeros(3), *(np.ptp(points, axis=0) for points in indices)], axis=0)
        axis = 2 - int(rises[::-1].argmin())
        if rises[axis] > PARALLEL_SLICES:
            return None
        places = np.array([points[:, axis].mean() for points in indices])
        planes = distinct_depths(places * grid.spacing_mm[axis]) / grid.spacing_mm[axis]
        slices, polygons = _slices(planes, grid, axis), defaultdict(list)
        for (number, _), points, place in zip(contours, indices, places, strict=True):
            if only in (None, number):
                polygons[number, np.abs(planes - place).argmin()].append(np.delete(points, axis, 1))

        def parts() -> Iterator[Part]:
            for (number, plane), outlines in polygons.items():
                pixels = inside(outlines, np.delete(grid.shape, axis))
                for k in slices[plane]:
                    yield self.names[number], tuple(np.insert(pixels, axis, k, axis=0))

        return parts()


def _closed(header: Dataset) -> Iterator[tuple[int, Dataset]]:
    for roi in header.ROIContourSequence:
        for item in roi.get("ContourSequence", ()):
            is_closed = item.get("ContourGeometricType") in CLOSED
            if is_closed and item.get_item("ContourData").value:
                yield int(roi.ReferencedROINumber), item


def _slices(planes: np.ndarray, grid: Volume, axis: int) -> list[list[int]]:
    """The slices that each plane of contours stands for.

    On the images that it was drawn on, that is its own. On another grid it reaches halfway to the
    planes beside it.
    """
    own = [slices_at(grid, axis, place) for place in planes]
    if len(planes) < 2 or (grid.is_dicom and None not in own):
        return [
            [round(x)] if found is None else found for x, found in zip(planes, own, strict=True)
        ]
    gaps = np.diff(planes)
    beside = np.maximum(np.r_[0, gaps[:-1]], np.r_[gaps[1:], 0]) if len(gaps) > 1 else gaps
    is_near = gaps * grid.spacing_mm[axis] <= THICKEST_SLICE_MM
    is_next = is_near & (gaps <= 1.25 * beside)
    reach = np.r_[0, np.where(is_next, gaps, 0), 0] / 2
    usual = np.maximum(reach[:-1], reach[1:])
    usual[usual == 0] = np.median(gaps[is_next]) / 2 if is_next.any() else 0.5
    down, up = (np.where(side > 0, side, usual) for side in (reach[:-1], reach[1:]))
    bounds = np.ceil(np.round([planes - down, planes + up], 2)).clip(0, grid.shape[axis])
    return [list(range(start, stop)) for start, stop in bounds.astype(int).T]


def _own_grid(contours: list[Contour]) -> Volume:
    if not contours:
        raise InputError("it has no closed contour")
    outlines = [points - points[0] for _, points in contours]
    areas = np.array([np.cross(x, np.roll(x, -1, axis=0)).sum(axis=0) for x in outlines])
    normal = np.sign(areas @ areas[np.linalg.norm(areas, axis=1).argmax()]) @ areas
    normal /= np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])
    second = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    second /= np.linalg.norm(second)
    depths_mm = distinct_depths([points.mean(axis=0) @ normal for _, points in contours])
    gaps_mm = np.diff(depths_mm)
    gaps_mm = gaps_mm[gaps_mm > 2 * SAME_PLANE_MM]
    if not gaps_mm.size or gaps_mm.min() > 2 * THICKEST_SLICE_MM:
        raise InputError("it does not show how thick its slices are; give its images too")
    points = np.vstack([points for _, points in contours])
    pixel_mm = max(OWN_PIXEL_MM, np.ptp(points, axis=0).max() / OWN_PIXELS)
    step_mm = gaps_mm[gaps_mm < 1.1 * gaps_mm.min()].mean()
    steps_mm = np.column_stack([np.cross(second, normal), second, normal])
    steps_mm *= (pixel_mm, pixel_mm, step_mm)
    # Off the first point, so that no contour runs through the pixels' centres.
    start = points[0] + steps_mm @ (0.37, 0.41, 0)
    return grid_around(np.vstack([start, points]), steps_mm, "It")
