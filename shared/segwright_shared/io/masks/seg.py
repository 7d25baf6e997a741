"""DICOM SEGs read back as masks, on the grid and phase of the images that they were drawn on."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pydicom

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.frames import frame_attributes, plane_of
from segwright_shared.io.dicom.header import Attributes, read_header
from segwright_shared.io.dicom.stack import LPS_TO_RAS, Stack
from segwright_shared.io.members import Member
from segwright_shared.limits import check_voxels

Cited = tuple[str, int]  # An image's UID, and its frame counted from 0.
ON_GRID_VOXELS = 0.1


@dataclass(frozen=True, eq=False)
class Seg:
    """`names` are by segment number. `made` orders the SEGs of one image by their age."""

    member: Member
    uid: str
    names: dict[int, str]
    series_uids: frozenset[str]
    cited: frozenset[Cited]
    made: tuple[str, str]
    is_ours: bool

    @classmethod
    def read(cls, member: Member) -> Self:
        try:
            header, _ = read_header(member)
            is_labelmap = header.SegmentationType == "LABELMAP"
            series = header.get("ReferencedSeriesSequence", ())
            sources = [
                source
                for groups in header.PerFrameFunctionalGroupsSequence
                for derivation in groups.get("DerivationImageSequence", ())
                for source in derivation.get("SourceImageSequence", ())
            ] or [source for one in series for source in one.get("ReferencedInstanceSequence", ())]
            return cls(
                member,
                str(header.SOPInstanceUID),
                {
                    int(segment.SegmentNumber): "_".join(segment.SegmentLabel.casefold().split())
                    for segment in header.SegmentSequence
                    if segment.SegmentNumber or not is_labelmap
                },
                frozenset(str(one.SeriesInstanceUID) for one in series),
                frozenset(
                    (str(source.ReferencedSOPInstanceUID), int(number) - 1)
                    for source in sources
                    for number in Attributes(source).all("ReferencedFrameNumber") or (1,)
                ),
                (str(header.get("ContentDate", "")), str(header.get("ContentTime", ""))),
                header.get("Manufacturer") == MANUFACTURER,
            )
        except InputError:
            raise
        except Exception:  # On a damaged header, pydicom raises errors of every type.
            raise InputError(f"{member.shown} is a damaged SEG") from None


class StackPhase(NamedTuple):
    stack: Stack
    phase: int


class FrameIndex:
    """The stack and phase that each image of a folder belongs to."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self.stacks = stacks
        self.targets = {
            (frame.instance.uid, frame.index): StackPhase(stack, phase)
            for stack in stacks
            for phase in range(stack.phases)
            for frame in stack.frames_at(phase)
        }

    def target_of(self, seg: Seg) -> StackPhase:
        targets = {self.targets[cited] for cited in seg.cited if cited in self.targets} or {
            StackPhase(stack, phase)
            for stack in self.stacks
            if any(series.uid in seg.series_uids for series in stack.series)
            for phase in range(stack.phases)
        }
        if not targets:
            raise InputError(f"the images that {seg.member.shown} refers to are not in the folder")
        if faults := [target.stack.fault for target in targets if target.stack.fault]:
            raise InputError(f"the series that {seg.member.shown} refers to {faults[0]}")
        if len(targets) > 1:
            raise InputError(f"{seg.member.shown} does not refer to one phase of one stack")
        return targets.pop()


def latest(segs: list[Seg]) -> list[Seg]:
    """Of one volume's SEGs, those to use: a correction replaces ours, and a newer one an older."""
    segs = list({seg.uid: seg for seg in segs}.values())
    kept: list[Seg] = []
    for seg in sorted([s for s in segs if not s.is_ours] or segs, key=lambda s: s.made)[::-1]:
        rival = next((k for k in kept if set(k.names.values()) & set(seg.names.values())), None)
        if rival is None:
            kept.append(seg)
        elif rival.made == seg.made:
            raise InputError(
                f"{rival.member.shown} and {seg.member.shown} label the same images, and neither "
                "is newer; remove one"
            )
    return kept


def paint(seg: Seg, mask: Volume, values: dict[str, int]) -> None:
    """Draw the segments into `mask`, each with the value of its name."""
    try:
        dataset = pydicom.dcmread(io.BytesIO(seg.member.read()), force=True)
        shape = (int(dataset.get("NumberOfFrames", 1)), dataset.Rows, dataset.Columns)
        check_voxels(shape, seg.member.shown)
        frames = frame_attributes(dataset, Attributes(dataset), shape[0])
        least = math.ceil(dataset.get("MaximumFractionalValue", 1) / 2)
        for pixels, own in zip(dataset.pixel_array.reshape(shape), frames, strict=True):
            rows, columns = np.nonzero(pixels >= least)
            if not rows.size:
                continue
            places = _voxels(columns, rows, own, mask)
            number = int(own.number("ReferencedSegmentNumber"))
            numbers = np.full(rows.size, number) if number else pixels[rows, columns]
            for number in np.unique(numbers):
                _fill(mask.data, tuple(places[:, numbers == number]), values[seg.names[number]])
    except InputError as error:
        raise InputError(f"{seg.member.shown}: {error}") from None
    except Exception:
        raise InputError(f"{seg.member.shown} is a damaged SEG") from None


def _voxels(columns: np.ndarray, rows: np.ndarray, own: Attributes, grid: Volume) -> np.ndarray:
    """(3, n) indices into the image. A SEG may be cropped, flipped or transposed, but no more."""
    plane = plane_of(own)
    to_patient = np.ones((4, 3))
    to_patient[:3, :2] = np.reshape(plane.orientation, (2, 3)).T * plane.spacing_mm
    to_patient[3, :2], to_patient[:3, 2] = 0, own.numbers("ImagePositionPatient")
    to_image = np.linalg.solve(LPS_TO_RAS @ grid.affine, to_patient)[:3]
    places = to_image @ np.array([columns, rows, np.ones_like(rows)])
    nearest = places.round().astype(int)
    is_same_size = np.allclose(np.linalg.norm(to_image[:, :2], axis=0), 1, atol=0.01)
    if not is_same_size or np.abs(places - nearest).max() > ON_GRID_VOXELS:
        raise InputError("it is not on the grid of its images; export it on their grid")
    if nearest.min() < 0 or (nearest.max(axis=1) >= grid.shape).any():
        raise InputError("it reaches beyond its images; some slices may be missing")
    return nearest


def _fill(mask: np.ndarray, places: tuple[np.ndarray, ...], value: int) -> None:
    if not np.isin(mask[places], (0, value)).all():
        raise InputError("its segments overlap, and a voxel can have only one label")
    mask[places] = value
