"""What SEGs and RTSTRUCTs share: structures in patient coordinates, and the images they cite."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydicom import Dataset

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import LPS_TO_RAS, Volume
from segwright_shared.input_limits import check_geometry, check_voxels
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.header import Attributes
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.dicom.volume import DicomVolume
from segwright_shared.io.masks.mask import Mask, Part, flattened
from segwright_shared.io.members import Member
from segwright_shared.vocabulary.names import name_key

Cited = tuple[str, int]  # An image's UID, and its frame counted from 0.
ON_GRID_VOXELS = 0.1
SAME_PLANE_MM = 0.05


@dataclass(frozen=True, eq=False)
class Drawing(ABC):
    """`names` are by segment or ROI number. `made` orders the drawings of one image by age."""

    kind: ClassVar[str]
    member: Member
    names: dict[int, str]
    series_uids: frozenset[str]
    cited: frozenset[Cited]
    frame_of_reference: str
    made: tuple[str, str]
    uid: str
    patient_id: str
    is_ours: bool

    @abstractmethod
    def parts(self, grid: Volume) -> Iterator[Part]:
        """Each structure's voxels, as (i, j, k) indices of `grid`."""

    @abstractmethod
    def own_grid(self) -> Volume:
        """One that holds it, for use without its images."""

    @staticmethod
    def identity(header: Dataset) -> dict[str, Any]:
        return {
            "uid": str(header.SOPInstanceUID),
            "patient_id": str(header.get("PatientID") or "").strip(),
            "is_ours": header.get("Manufacturer") == MANUFACTURER,
        }

    @classmethod
    @contextmanager
    def reading(cls, member: Member) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"{member.shown}: {error}") from None
        except MemoryError:
            raise
        except Exception:  # On a damaged header, pydicom raises errors of every type.
            raise InputError(f"{member.shown} is a damaged {cls.kind}") from None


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

    def target_of(self, drawing: Drawing) -> StackPhase:
        """By the images that it cites; else by their series; else by their frame of reference."""
        shown = drawing.member.shown
        targets = {self.targets[cited] for cited in drawing.cited if cited in self.targets} or {
            StackPhase(stack, phase)
            for stack in self._of_its_series(drawing) or self._in_its_frame(drawing)
            for phase in range(stack.phases)
        }
        if not targets:
            raise InputError(f"the images that {shown} refers to are not in the folder")
        if faults := [target.stack.fault for target in targets if target.stack.fault]:
            raise InputError(f"the series that {shown} refers to {faults[0]}")
        if len(targets) > 1:
            numbers = " and ".join(sorted({target.stack.number for target in targets})[:8])
            raise InputError(
                f"{shown} does not refer to one phase of one stack: it fits series {numbers}"
            )
        return targets.pop()

    def _of_its_series(self, drawing: Drawing) -> list[Stack]:
        return [x for x in self.stacks if any(s.uid in drawing.series_uids for s in x.series)]

    def _in_its_frame(self, drawing: Drawing) -> list[Stack]:
        """For an anonymiser that gave the images new UIDs, but left those that cite them."""
        return [
            stack
            for stack in self.stacks
            if stack.first.frame_of_reference == (drawing.frame_of_reference or None)
            and stack.series[0].patient[0] == drawing.patient_id
        ]


def citations(sources: Sequence[Dataset]) -> frozenset[Cited]:
    return frozenset(
        (str(source.get("ReferencedSOPInstanceUID")), int(number) - 1)
        for source in sources
        for number in Attributes(source).all("ReferencedFrameNumber") or (1,)
    )


def latest(drawings: Sequence[Drawing]) -> list[Drawing]:
    """Of one volume's, those to use: a correction replaces ours, and a newer one an older."""
    drawings = list({each.uid: each for each in drawings}.values())
    others = [each for each in drawings if not each.is_ours]
    kept: list[Drawing] = []
    for each in sorted(others or drawings, key=lambda each: (each.made, each.kind))[::-1]:
        rival = next((other for other in kept if share_a_name(each, other)), None)
        if rival is None:
            kept.append(each)
        elif rival.made == each.made and (others or rival.kind == each.kind):
            raise InputError(
                f"{rival.member.shown} and {each.member.shown} label the same images, and neither "
                "is newer; remove one"
            )
    return kept


def share_a_name(a: Drawing, b: Drawing) -> bool:
    return not set(map(name_key, a.names.values())).isdisjoint(map(name_key, b.names.values()))


def drawn(phases: Sequence[Sequence[Drawing]], grid: Volume) -> Mask:
    """The mask of each phase's drawings. With one phase, it has three axes."""
    every = list(itertools.chain(*phases))
    names: dict[str, str] = {}
    for drawing in every:
        for _, name in sorted(drawing.names.items()):
            names.setdefault(name_key(name), name)
    check_voxels((*grid.shape, len(phases)), every[0].member.shown)

    def parts() -> Iterator[Part]:
        for phase, drawings in enumerate(phases):
            for drawing in drawings:
                own = {name: names[name_key(name)] for name in drawing.names.values()}
                with drawing.reading(drawing.member):
                    for name, voxels in drawing.parts(grid):
                        yield own[name], (*voxels, phase)[: 3 + (len(phases) > 1)]

    values = {name: value for value, name in enumerate(names.values(), 1)}
    return flattened(grid, values, parts(), len(phases))


def slices_at(grid: Volume, axis: int, place: float) -> list[int] | None:
    """The slices that show the scanned plane at an index along `axis`; None if there is none."""
    if isinstance(grid, DicomVolume) and not (own := grid.stack.grid).is_even and not own.is_cine:
        scanned = np.abs(own.places - place).argmin()
        if axis == 2 and abs(own.places[scanned] - place) <= ON_GRID_VOXELS:
            return np.flatnonzero(own.sources.round() == scanned).tolist()
    elif abs(place - round(place)) > ON_GRID_VOXELS:
        return None
    if not -0.5 <= place <= grid.shape[axis] - 0.5:
        raise InputError("it reaches beyond its images; some slices may be missing")
    return [round(place)] if abs(place - round(place)) <= ON_GRID_VOXELS else None


def distinct_depths(depths_mm: Sequence[float] | np.ndarray) -> np.ndarray:
    ordered = np.sort(depths_mm)
    return ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE_MM]


def grid_around(points_mm: np.ndarray, steps_mm: np.ndarray, what: str) -> Volume:
    """The least grid that holds (n, 3) LPS points, with a voxel's centre at the first of them."""
    affine = np.eye(4)
    affine[:3, :3] = steps_mm
    check_geometry(affine, what)
    indices = np.linalg.solve(steps_mm, (points_mm - points_mm[0]).T).round()
    affine[:3, 3] = points_mm[0] + steps_mm @ indices.min(axis=1)
    check_voxels(shape := (np.ptp(indices, axis=1) + 1).astype(int).tolist(), what)
    return Volume(np.broadcast_to(0, shape), LPS_TO_RAS @ affine)
