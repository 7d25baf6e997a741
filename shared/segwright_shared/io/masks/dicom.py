"""The mask that some SEGs and RTSTRUCTs make together."""

from collections import defaultdict
from collections.abc import Sequence

from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import enclosing
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.grouping import find_stacks
from segwright_shared.io.dicom.joining import join_stacks
from segwright_shared.io.dicom.volume import DicomVolume, read_stack
from segwright_shared.io.masks.drawing import Drawing, FrameIndex, drawn, latest, share_a_name
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.masks.rtstruct import StructureSet
from segwright_shared.io.masks.seg import Seg
from segwright_shared.io.members import Member


def read_drawing(member: Member, modality: str) -> Drawing:
    return Seg.read(member) if modality == Seg.kind else StructureSet.read(member)


def frame_index(catalogue: Catalogue, drawings: Sequence[Drawing]) -> FrameIndex:
    """Of two scans of a cine's slice, the one that was drawn on stays."""
    cited = {uid for drawing in drawings for uid, _ in drawing.cited}
    return FrameIndex(join_stacks(find_stacks(catalogue.frames), cited=cited))


def mask_of(catalogue: Catalogue, image: Volume | None) -> Mask:
    """On the grid of `image`; else on that of the catalogue's images; else on its own."""
    drawings = [read_drawing(*each) for each in catalogue.drawings]
    patients = {drawing.patient_id for drawing in drawings}
    if image is None and catalogue.frames:
        index = frame_index(catalogue, drawings)
        stack, *others = {index.target_of(drawing).stack for drawing in drawings}
        if others:
            raise InputError(f"it labels {len(others) + 1} series; give the mask of one")
        image = read_stack(stack)
    if isinstance(image, DicomVolume):
        patients.add(image.stack.series[0].patient[0])
    if len(patients - {""}) > 1:
        raise InputError("it and its images are not all of one patient")
    if not isinstance(image, DicomVolume):
        grid = image or enclosing([drawing.own_grid() for drawing in drawings])
        return drawn(list(map(latest, _by_citations(drawings))), grid)
    index, phases = FrameIndex([image.stack]), defaultdict(list)
    for drawing in drawings:
        phases[index.target_of(drawing).phase if image.is_cine else 0].append(drawing)
    return drawn([latest(phases[phase]) for phase in range(len(image.phases))], image)


def _by_citations(drawings: list[Drawing]) -> list[list[Drawing]]:
    """Without the images, drawings of one structure on other images are taken to be phases."""
    phases: list[list[Drawing]] = []
    for drawing in drawings:
        for phase in phases:
            rivals = [other for other in phase if share_a_name(drawing, other)]
            if all(drawing.cited & x.cited or not (drawing.cited and x.cited) for x in rivals):
                phase.append(drawing)
                break
        else:
            phases.append([drawing])
    return phases
