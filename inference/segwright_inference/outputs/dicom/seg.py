"""A BINARY DICOM Segmentation of one phase, on the source's grid, with empty frames kept.

highdicom describes the segments. The frames are laid out here, because its `Segmentation` takes
neither slices from several series nor some frames of a multi-frame cine.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.color import CIELabColor
from highdicom.seg import SegmentDescription
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage
from pydicom.valuerep import format_number_as_ds

from segwright_inference.measurements.analysis import Phase
from segwright_inference.outputs.dicom import codes
from segwright_inference.outputs.dicom.context import (
    DicomContext,
    frame_of_reference,
    item,
    long_string,
    new_uid,
    reference,
)
from segwright_inference.outputs.phases import all_phases, written_phases
from segwright_inference.outputs.pictures.drawing import colour
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.frames import Frame
from segwright_shared.io.dicom.grid import Grid
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.labels import values_by_name
from segwright_shared.metrics.masks import among

FIRST_SERIES_NUMBER = 9100
BINARY_PIXELS = {
    "ImageType": ["DERIVED", "PRIMARY"],
    "SegmentationType": "BINARY",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "PixelRepresentation": 0,
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
    "LossyImageCompression": "00",
}


def write_key_phases(segmentation: Segmentation, result: Result, folder: Path) -> None:
    _write(segmentation, result, folder, written_phases(segmentation, result))


def write_all_phases(segmentation: Segmentation, result: Result, folder: Path) -> None:
    _write(segmentation, result, folder, all_phases(segmentation, result))


def seg_file(folder: Path, phase: Phase) -> Path:
    return folder / (f"seg-{phase.name}.dcm" if phase.name else "seg.dcm")


def _write(segmentation: Segmentation, result: Result, folder: Path, phases: list[Phase]) -> None:
    context = DicomContext.of(segmentation, result)
    for phase in phases:
        if not (path := seg_file(folder, phase)).exists():
            _seg(segmentation, phase, context).save_as(path, enforce_file_format=True)


def _seg(segmentation: Segmentation, phase: Phase, context: DicomContext) -> Dataset:
    stack, segments = context.stack, values_by_name(segmentation.labels).values()
    at_phase, scanned = stack.frames_at(phase.number), stack.grid.scanned()
    frames = [at_phase[k] for _, k, _ in scanned]
    title = f"{phase.title} segmentation".strip()
    seg = context.new(SegmentationStorage, "SEG", title, FIRST_SERIES_NUMBER + phase.number)
    seg.update(item(**BINARY_PIXELS))
    seg.SegmentsOverlap = "YES" if len(segments) > len(segmentation.labels) else "NO"
    seg.Columns, seg.Rows = stack.grid.plane.size
    seg.NumberOfFrames = len(segments) * len(frames)
    seg.FrameOfReferenceUID = frame_of_reference(frames)
    seg.PositionReferenceIndicator = ""
    seg.ContentLabel, seg.ContentCreatorName = "RESEARCH", ""
    seg.ContentDescription, seg.ImageComments = seg.SeriesDescription, context.comments
    seg.SegmentSequence = list(_segments(segmentation))
    seg.ReferencedSeriesSequence = _referenced_series(frames)
    seg.update(_dimensions())
    seg.SharedFunctionalGroupsSequence = [_shared_groups(stack.grid)]
    seg.PerFrameFunctionalGroupsSequence = list(_frame_groups(stack.grid, at_phase, len(segments)))
    planes = [segmentation.mask.phases[phase.number][:, :, j].T for j, _, _ in scanned]
    seg.add_new(
        "PixelData", "OB", _packed([(plane, values) for values in segments for plane in planes])
    )
    return seg


def _segments(segmentation: Segmentation) -> Iterator[Dataset]:
    algorithm = None
    if card := segmentation.card:
        algorithm = AlgorithmIdentificationSequence(
            f"{MANUFACTURER} {card.name}"[:64], codes.ARTIFICIAL_INTELLIGENCE, str(card.version)
        )
    labels = {label.value: label for label in segmentation.labels}
    for place, (name, values) in enumerate(values_by_name(segmentation.labels).items()):
        label = labels[values[0]]  # A region is of its first label's kind.
        label = label if name == label.name else label.replace(structure=None)
        category, kind = map(codes.concept, label.category_and_type)
        yield SegmentDescription(
            place + 1,
            long_string(name),
            category,
            kind,
            algorithm_type=segmentation.algorithm_type,
            algorithm_identification=algorithm,
            display_color=CIELabColor.from_rgb(*colour(place)),
        )


def _referenced_series(frames: list[Frame]) -> list[Dataset]:
    instances = dict.fromkeys(frame.instance for frame in frames)
    return [
        item(
            SeriesInstanceUID=members[0].series_uid,
            ReferencedInstanceSequence=[
                item(ReferencedSOPClassUID=each.sop_class, ReferencedSOPInstanceUID=each.uid)
                for each in members
            ],
        )
        for members in grouped(instances, lambda instance: instance.series_uid)
    ]


def _dimensions() -> Dataset:
    uid = new_uid()
    indices = (
        ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
        ("ImagePositionPatient", "PlanePositionSequence"),
    )
    return item(
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=uid)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=uid,
                DimensionIndexPointer=Tag(attribute),
                FunctionalGroupPointer=Tag(group),
            )
            for attribute, group in indices
        ],
    )


def _shared_groups(grid: Grid) -> Dataset:
    orientation = item(ImageOrientationPatient=_decimals(grid.plane.orientation))
    groups = item(PlaneOrientationSequence=[orientation])
    if grid.is_even or grid.is_cine:
        groups.PixelMeasuresSequence = [measures := _measures(grid, grid.step_mm)]
        measures.SpacingBetweenSlices = measures.SliceThickness
    return groups


def _measures(grid: Grid, thickness_mm: float) -> Dataset:
    return item(
        PixelSpacing=_decimals(grid.plane.spacing_mm[::-1]),
        SliceThickness=format_number_as_ds(round(thickness_mm, 6)),
    )


def _frame_groups(grid: Grid, frames: list[Frame], segments: int) -> Iterator[Dataset]:
    """`frames` has one of each scanned slice."""
    derivation = item(DerivationCodeSequence=[codes.SEGMENTATION])
    purpose = item(PurposeOfReferenceCodeSequence=[codes.SOURCE_IMAGE])
    places = []
    for j, k, corner in grid.scanned():
        source = reference(frames[k])
        source.update(purpose)
        source.SpatialLocationsPreserved = "YES" if grid.shows(j, k) else "NO"
        derived = item(SourceImageSequence=[source])
        derived.update(derivation)
        position = item(ImagePositionPatient=_decimals(tuple(corner.tolist())))
        places.append(item(DerivationImageSequence=[derived], PlanePositionSequence=[position]))
    if not (grid.is_even or grid.is_cine):
        for place, thickness_mm in zip(places, np.gradient(grid.depths_mm), strict=True):
            place.PixelMeasuresSequence = [_measures(grid, thickness_mm)]
    for segment in range(1, segments + 1):
        identification = item(SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment)])
        for number, place in enumerate(places, 1):
            groups = item(FrameContentSequence=[item(DimensionIndexValues=[segment, number])])
            groups.update(place)
            groups.update(identification)
            yield groups


def _packed(frames: list[tuple[np.ndarray, tuple[int, ...]]]) -> bytes:
    """Frames follow each other bit by bit; eight of them always end on a byte."""
    batches = (frames[start : start + 8] for start in range(0, len(frames), 8))
    bits = (np.stack([among(plane, values) for plane, values in batch]) for batch in batches)
    packed = b"".join(np.packbits(batch, bitorder="little").tobytes() for batch in bits)
    return packed + b"\0" * (len(packed) % 2)


def _decimals(values: tuple[float, ...]) -> list[str]:
    return [format_number_as_ds(value) for value in values]
