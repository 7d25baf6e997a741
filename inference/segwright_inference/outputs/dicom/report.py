"""A TID 1500 measurement report that cites the SEGs it was measured on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset, dcmread
from pydicom.uid import ComprehensiveSRStorage, generate_uid

from segwright_inference.measurements.analysis import Phase
from segwright_inference.outputs.dicom import codes
from segwright_inference.outputs.dicom.context import DicomContext, item, new_uid
from segwright_inference.outputs.dicom.seg import seg_file
from segwright_inference.outputs.phases import key_phases
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.models.card import ModelCard
from segwright_shared.vocabulary.codes import UNITS, VOLUME, Code

SERIES_NUMBER = 9000


def write_report(segmentation: Segmentation, result: Result, folder: Path) -> None:
    """It cites the SEGs in `folder`. An implausible result gets its warnings, and no number."""
    card, context = segmentation.card, DicomContext.of(segmentation, result)
    segs = {
        phase: dcmread(seg_file(folder, phase), stop_before_pixels=True)
        for phase in key_phases(segmentation, result)
    }
    groups: list[Any] = [*_measurement_groups(card, result), *_segment_groups(card, result, segs)]
    content = sr.MeasurementReport(_observer(result), codes.IMAGING_PROCEDURE, groups)[0]
    content.ContentSequence.append(_remarks(result))
    report = context.new(ComprehensiveSRStorage, "SR", "measurements", SERIES_NUMBER)
    report.update(content)
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    report.ReferencedPerformedProcedureStepSequence = []
    report.PerformedProcedureCodeSequence = []
    report.CurrentRequestedProcedureEvidenceSequence = [_evidence(list(segs.values()))]
    report.save_as(folder / "sr.dcm", enforce_file_format=True)


def _observer(result: Result) -> sr.ObservationContext:
    uid = generate_uid(entropy_srcs=[MANUFACTURER, result.model])
    device = sr.DeviceObserverIdentifyingAttributes(
        uid, manufacturer_name=MANUFACTURER, model_name=result.model
    )
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DEVICE, device))


def _measurement_groups(
    card: ModelCard, result: Result
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    by_group = defaultdict(list)
    for each in result.measurements:
        if each.code and each.value is not None:
            by_group[each.group].append(_number(each.code, each.value, each.unit))
    for group, measurements in by_group.items():
        yield sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(new_uid(), group.id),
            finding_sites=[sr.FindingSite(codes.concept(group.site))] if group.site else None,
            algorithm_id=_algorithm(card),
            measurements=measurements,
        )


def _number(code: Code, value: float, unit: str) -> sr.Measurement:
    return sr.Measurement(codes.concept(code), round(value, 3), codes.concept(UNITS[unit]))


def _segment_groups(
    card: ModelCard, result: Result, segs: Mapping[Phase, Dataset]
) -> Iterator[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
    for phase, seg in segs.items():
        for number, label in enumerate(card.method.scored_labels, 1):
            volume_ml = float(np.atleast_1d(result.volumes_ml[label.name])[phase.number])
            is_doubted = result.is_implausible or any(x.doubts(label) for x in result.analyses)
            category, kind = map(codes.concept, label.category_and_type)
            yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(new_uid(), f"{label.name} {phase.title}".strip()),
                referenced_segment=_segment_reference(seg, number),
                finding_category=category,
                finding_type=kind,
                algorithm_id=_algorithm(card),
                measurements=None if is_doubted else [_number(VOLUME, volume_ml, "ml")],
            )


def _segment_reference(seg: Dataset, number: int) -> sr.ReferencedSegment:
    series = seg.ReferencedSeriesSequence
    whole = sr.SourceSeriesForSegmentation(series[0].SeriesInstanceUID)
    if len(series) == 1:
        return sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=whole
        )
    images = [
        sr.SourceImageForSegmentation(image.ReferencedSOPClassUID, image.ReferencedSOPInstanceUID)
        for one in series
        for image in one.ReferencedInstanceSequence
    ]
    return sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, number, source_images=images)


def _algorithm(card: ModelCard) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(f"{MANUFACTURER} {card.name}", str(card.version))


def _remarks(result: Result) -> sr.ContainerContentItem:
    texts = [result.intended_use, result.quality.text]
    texts += [f"Warning: {warning.message}" for warning in result.warnings]
    texts += result.remarks
    remarks = sr.ContainerContentItem(codes.EVALUATIONS, relationship_type="CONTAINS")
    remarks.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.COMMENT, text, "CONTAINS") for text in texts]
    )
    return remarks


def _evidence(segs: list[Dataset]) -> Dataset:
    """Every object that the report cites: the SEGs, and the images that they were drawn on."""
    by_series: dict[str, dict[str, Dataset]] = {}
    for seg in segs:
        own = item(
            ReferencedSOPClassUID=seg.SOPClassUID, ReferencedSOPInstanceUID=seg.SOPInstanceUID
        )
        by_series[seg.SeriesInstanceUID] = {seg.SOPInstanceUID: own}
        for series in seg.ReferencedSeriesSequence:
            images = {
                one.ReferencedSOPInstanceUID: one for one in series.ReferencedInstanceSequence
            }
            by_series.setdefault(series.SeriesInstanceUID, {}).update(images)
    return item(
        StudyInstanceUID=segs[0].StudyInstanceUID,
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=uid, ReferencedSOPSequence=list(cited.values()))
            for uid, cited in by_series.items()
        ],
    )
