"""DICOM SEGs read as masks."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from typing import Self

import numpy as np
import pydicom
from pydicom import Dataset

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import LPS_TO_RAS, Volume
from segwright_shared.input_limits import check_voxels
from segwright_shared.io.dicom.frames import frame_attributes, plane_of
from segwright_shared.io.dicom.header import Attributes, read_header
from segwright_shared.io.masks.drawing import (
    ON_GRID_VOXELS,
    Drawing,
    citations,
    distinct_depths,
    grid_around,
    slices_at,
)
from segwright_shared.io.masks.mask import Part, distinct_names
from segwright_shared.io.members import Member

OFF_GRID = "it is not on the grid of its images; export it on their grid"


class Seg(Drawing):
    kind = "SEG"

    @classmethod
    def read(cls, member: Member) -> Self:
        with cls.reading(member):
            header, _ = read_header(member)
            series = header.get("ReferencedSeriesSequence", ())
            sources = [
                source
                for groups in header.PerFrameFunctionalGroupsSequence
                for derivation in groups.get("DerivationImageSequence", ())
                for source in derivation.get("SourceImageSequence", ())
            ] or [source for one in series for source in one.get("ReferencedInstanceSequence", ())]
            return cls(
                member,
                _names(header),
                frozenset(str(one.SeriesInstanceUID) for one in series),
                citations(sources),
                str(header.get("FrameOfReferenceUID", "")),
                (str(header.get("ContentDate", "")), str(header.get("ContentTime", ""))),
                **cls.identity(header),
            )

    def parts(self, grid: Volume) -> Iterator[Part]:
        dataset = pydicom.dcmread(io.BytesIO(self.member.read()), force=True)
        frames = _frames(dataset)
        least = math.ceil(dataset.get("MaximumFractionalValue", 1) / 2)
        check_voxels((dataset.Columns, dataset.Rows), "A frame")
        for pixels, own in zip(_pixels(dataset, len(frames)), frames, strict=True):
            rows, columns = np.nonzero(pixels >= least)
            number = int(own.number("ReferencedSegmentNumber"))
            numbers = np.full(rows.size, number) if number else pixels[rows, columns]
            for places in _voxels(columns, rows, own, grid) if rows.size else ():
                for number in np.unique(numbers):
                    yield self.names[number], tuple(places[:, numbers == number])

    def own_grid(self) -> Volume:
        """Empty frames may be left out, so a stated distance between slices counts first."""
        with self.reading(self.member):
            frames = _frames(read_header(self.member)[0])
            plane = plane_of(frames[0])
            corners = np.array([frame.numbers("ImagePositionPatient") for frame in frames])
            gaps_mm = np.diff(distinct_depths(corners @ plane.normal))
            stated_mm = frames[0].hint("SpacingBetweenSlices"), frames[0].hint("SliceThickness")
            for step_mm in filter(None, (stated_mm[0], *np.sort(gaps_mm)[:1], stated_mm[1])):
                if np.allclose(
                    steps := gaps_mm.cumsum() / step_mm, steps.round(), 0, ON_GRID_VOXELS
                ):
                    points = np.vstack([corners, corners + plane.steps_mm @ np.add(plane.size, -1)])
                    steps_mm = np.column_stack([plane.steps_mm, plane.normal * step_mm])
                    return grid_around(points, steps_mm, "It")
            raise InputError("its frames do not lie evenly apart; give its images too")


def _frames(dataset: Dataset) -> list[Attributes]:
    count = int(dataset.get("NumberOfFrames", 1))
    return list(frame_attributes(dataset, Attributes(dataset), count))


def _pixels(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """A frame at a time. pydicom does that only for frames of bits that end on a byte."""
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if dataset.BitsAllocated != 1 or (syntax and syntax.is_encapsulated):
        yield from pydicom.pixels.iter_pixels(dataset)
        return
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for start in range(0, count * size, size):
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 :][:size].reshape(dataset.Rows, dataset.Columns)


def _names(header: Dataset) -> dict[int, str]:
    """dcmqi calls each segment after its type, such as Tissue, and describes it by its name."""
    segments = {
        int(segment.SegmentNumber): (
            str(segment.get("SegmentLabel") or "").strip(),
            str(segment.get("SegmentDescription") or "").strip(),
        )
        for segment in header.SegmentSequence
        if segment.SegmentNumber or header.SegmentationType != "LABELMAP"
    }
    labels = Counter(label.casefold() for label, _ in segments.values())
    descriptions = Counter(description for _, description in segments.values())
    names = {}
    for number, (label, description) in segments.items():
        is_vague = labels[label.casefold()] > 1 or label.casefold() in ("", "tissue")
        is_telling = description and descriptions[description] == 1
        names[number] = description if is_vague and is_telling else label
    return distinct_names(names)


def _voxels(
    columns: np.ndarray, rows: np.ndarray, own: Attributes, grid: Volume
) -> Iterator[np.ndarray]:
    """(3, n) indices into the image. A SEG may be cropped, flipped or transposed, but no more."""
    to_patient = np.zeros((4, 3))
    to_patient[:3, :2] = plane_of(own).steps_mm
    to_patient[:, 2] = *own.numbers("ImagePositionPatient"), 1
    to_image = np.linalg.solve(LPS_TO_RAS @ grid.affine, to_patient)[:3]
    places = to_image @ np.array([columns, rows, np.ones_like(rows)])
    axis = int(np.abs(to_image[:, :2]).sum(axis=1).argmin())
    nearest, place = places.round(), places[axis].mean()
    nearest[axis] = place
    is_same_size = np.allclose(np.linalg.norm(to_image[:, :2], axis=0), 1, atol=0.01)
    is_on_pixels = is_same_size and np.abs(places - nearest).max() <= ON_GRID_VOXELS
    if not is_on_pixels or (slices := slices_at(grid, axis, place)) is None:
        raise InputError(OFF_GRID)
    for nearest[axis] in slices:
        if nearest.min() < 0 or (nearest.max(axis=1) >= grid.shape).any():
            raise InputError("it reaches beyond its images")
        yield nearest.astype(int)
