"""An RT structure set of one phase: an ROI for each label and region, on the scanned slices."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from segwright_inference.measurements.analysis import Phase
from segwright_inference.outputs.dicom.context import (
    DicomContext,
    frame_of_reference,
    item,
    long_string,
    reference,
)
from segwright_inference.outputs.phases import written_phases
from segwright_inference.outputs.pictures.drawing import colour
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.dicom.frames import Frame
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.io.masks.polygons import outlines
from segwright_shared.labels import values_by_name
from segwright_shared.metrics.masks import among

FIRST_SERIES_NUMBER = 9500
STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # Detached Study Management, which RT objects still cite.
LONGEST_EXPLICIT_BYTES = 2**16 - 2


def write_structure_sets(segmentation: Segmentation, result: Result, folder: Path) -> None:
    context = DicomContext.of(segmentation, result)
    for phase in written_phases(segmentation, result):
        path = folder / (f"rtstruct-{phase.name}.dcm" if phase.name else "rtstruct.dcm")
        _structure_set(segmentation, phase, context).save_as(path, enforce_file_format=True)


def _structure_set(segmentation: Segmentation, phase: Phase, context: DicomContext) -> Dataset:
    frames = context.stack.frames_at(phase.number)
    title, place = f"{phase.title} contours".strip(), frame_of_reference(frames)
    rt = context.new(RTStructureSetStorage, "RTSTRUCT", title, FIRST_SERIES_NUMBER + phase.number)
    rt.StructureSetDate, rt.StructureSetTime = rt.ContentDate, rt.ContentTime
    del rt.ContentDate, rt.ContentTime, rt.ContentQualification
    rt.StructureSetLabel, rt.StructureSetName = "RESEARCH", rt.SeriesDescription
    rt.StructureSetDescription = context.comments[:1024]
    rt.OperatorsName, rt.ApprovalStatus = "", "UNAPPROVED"
    rt.FrameOfReferenceUID, rt.PositionReferenceIndicator = place, ""
    rt.ReferencedFrameOfReferenceSequence = [
        item(FrameOfReferenceUID=place, RTReferencedStudySequence=[_study(rt, frames)])
    ]
    rt.StructureSetROISequence, rt.ROIContourSequence, rt.RTROIObservationsSequence = [], [], []
    organs = {label.value for label in segmentation.labels if label.kind == "organ"}
    for number, (name, values) in enumerate(values_by_name(segmentation.labels).items(), 1):
        rt.StructureSetROISequence.append(
            item(
                ROINumber=number,
                ROIName=long_string(name),
                ReferencedFrameOfReferenceUID=place,
                ROIGenerationAlgorithm=segmentation.algorithm_type,
            )
        )
        roi = item(ReferencedROINumber=number, ROIDisplayColor=list(colour(number - 1)))
        if contours := list(
            _contours(segmentation.mask.phases[phase.number], values, frames, context)
        ):
            roi.ContourSequence = contours
        rt.ROIContourSequence.append(roi)
        rt.RTROIObservationsSequence.append(
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="ORGAN" if organs.issuperset(values) else "",
                ROIInterpreter="",
            )
        )
        if any(len(x.get_item("ContourData").value) > LONGEST_EXPLICIT_BYTES for x in contours):
            rt.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return rt


def _study(rt: Dataset, frames: list[Frame]) -> Dataset:
    series = [
        item(
            SeriesInstanceUID=own[0].instance.series_uid,
            ContourImageSequence=list(map(reference, own)),
        )
        for own in grouped(frames, lambda frame: frame.instance.series_uid)
    ]
    return item(
        ReferencedSOPClassUID=STUDY_CLASS,
        ReferencedSOPInstanceUID=rt.StudyInstanceUID,
        RTReferencedSeriesSequence=series,
    )


def _contours(
    mask: np.ndarray, values: tuple[int, ...], frames: list[Frame], context: DicomContext
) -> Iterator[Dataset]:
    grid = context.stack.grid
    for j, k, corner in grid.scanned():
        for outline in outlines(among(mask[:, :, j], values)):
            contour = item(
                ContourImageSequence=[reference(frames[k])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(outline),
            )
            # As text, since pydicom takes a hundred times as long to convert each number.
            points_mm = (corner + outline @ grid.plane.steps_mm.T).round(4)
            text = "\\".join(map(str, points_mm.ravel().tolist())).encode()
            text += b" " * (len(text) % 2)
            tag = Tag("ContourData")
            contour[tag] = RawDataElement(tag, "DS", len(text), text, 0, False, True)
            yield contour
