"""A TID 1500 measurement report that cites the SEGs it was measured on.

3D Slicer shows the Imaging Measurements as one table. It takes the headings from the first group,
fills the other rows by position, and pairs the groups with one SEG's segments. So that container
has only a group for each segment, all with the same columns. Every measurement under its own code
follows, in the Derived Imaging Measurements.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from highdicom import sr
from pydicom import Dataset, dcmread
from pydicom.uid import ComprehensiveSRStorage, generate_uid

from segwright_inference.measurements.analysis import Modifiers, Phase
from segwright_inference.outputs.dicom import codes
from segwright_inference.outputs.dicom.context import DicomContext, item, new_uid
from segwright_inference.outputs.dicom.seg import seg_file
from segwright_inference.outputs.phases import key_phases
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.labels import Label
from segwright_shared.models.card import ModelCard
from segwright_shared.vocabulary.codes import CYCLE_POINT, UNITS, VOLUME, Code

SERIES_NUMBER = 9000
MOST_FINDINGS = 200


class Number(NamedTuple):
    code: Code
    unit: str
    modifiers: Modifiers
    value: float


def write_report(segmentation: Segmentation, result: Result, folder: Path) -> None:
    """It cites the SEGs in `folder`. An implausible result gets its warnings, and no number."""
    card, context = segmentation.card, DicomContext.of(segmentation, result)
    phases = key_phases(segmentation, result)
    seg, *others = [dcmread(seg_file(folder, phase), stop_before_pixels=True) for phase in phases]
    groups: list[Any] = list(_segment_groups(segmentation, result, phases, seg))
    content = sr.MeasurementReport(_observer(result), codes.IMAGING_PROCEDURE, groups)[0]
    if derived := [group[0] for group in _measurement_groups(card, result)]:
        content.ContentSequence.append(_container(codes.DERIVED_MEASUREMENTS, derived))
    content.ContentSequence.append(_remarks(result))
    report = context.new(ComprehensiveSRStorage, "SR", "measurements", SERIES_NUMBER)
    report.update(content)
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    report.ReferencedPerformedProcedureStepSequence = []
    report.PerformedProcedureCodeSequence = []
    report.CurrentRequestedProcedureEvidenceSequence = [_evidence([seg])]
    if others:
        report.PertinentOtherEvidenceSequence = [_evidence(others)]
    report.save_as(folder / "sr.dcm", enforce_file_format=True)


def _observer(result: Result) -> sr.ObservationContext:
    uid = generate_uid(entropy_srcs=[MANUFACTURER, result.maker])
    device = sr.DeviceObserverIdentifyingAttributes(
        uid, manufacturer_name=MANUFACTURER, model_name=result.maker
    )
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DEVICE, device))


def _measurement_groups(
    card: ModelCard | None, result: Result
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    by_group = defaultdict(list)
    findings = {each.group: each for each in result.findings(MOST_FINDINGS)}
    for each in chain(result.all_measurements, *(x.measurements for x in findings.values())):
        if each.code and each.value is not None:
            by_group[each.group].append(Number(each.code, each.unit, each.modifiers, each.value))
    for group, numbers in by_group.items():
        container = sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(new_uid(), group.id),
            finding_sites=[sr.FindingSite(codes.concept(group.site))] if group.site else None,
            algorithm_id=_algorithm(card),
            measurements=list(map(_measurement, numbers)),
        )
        if group in findings:
            comment = sr.TextContentItem(codes.COMMENT, findings[group].text, "CONTAINS")
            container[0].ContentSequence.append(comment)
        yield container


def _measurement(number: Number) -> sr.Measurement:
    measurement = sr.Measurement(
        codes.concept(number.code), round(number.value, 3), codes.concept(UNITS[number.unit])
    )
    if number.modifiers:
        measurement[0].ContentSequence = [
            sr.CodeContentItem(codes.concept(name), codes.concept(value), "HAS CONCEPT MOD")
            for name, value in number.modifiers
        ]
    return measurement


def _segment_groups(
    segmentation: Segmentation, result: Result, phases: Sequence[Phase], seg: Dataset
) -> Iterator[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
    """In the segments' order, unless the first has fewer columns than another."""
    card, labels = segmentation.card, segmentation.labels
    rows = [list(_row(label, result, phases)) for label in labels]
    fullest = max(range(len(rows)), key=lambda place: len(rows[place]))
    for place in dict.fromkeys([fullest, *range(len(rows))]):
        pairs = zip(rows[place], rows[fullest], strict=False)
        cells = [own for own, _ in takewhile(lambda pair: pair[0].code == pair[1].code, pairs)]
        category, kind = map(codes.concept, labels[place].category_and_type)
        yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(new_uid(), labels[place].name),
            referenced_segment=_segment_reference(seg, place + 1),
            finding_category=category,
            finding_type=kind,
            algorithm_id=_algorithm(card),
            measurements=list(map(_measurement, cells)) or None,
        )


def _row(label: Label, result: Result, phases: Sequence[Phase]) -> Iterator[Number]:
    """Its volume in each phase, and then what was measured of it, under general codes."""
    volumes_ml = result.volumes_ml[label.name]
    if volumes_ml is None or result.is_implausible or any(x.doubts(label) for x in result.analyses):
        return
    for phase in phases:
        code = VOLUME._replace(meaning=f"Volume at {phase.title}") if phase.title else VOLUME
        modifiers = ((CYCLE_POINT, phase.code),) if phase.code else ()
        yield Number(
            code, "ml", modifiers, float(np.array(volumes_ml, float, ndmin=1)[phase.number])
        )
    for each in result.measurements:
        is_own = each.group.site == label.category_and_type[1]
        if is_own and each.general_code and each.value is not None:
            yield Number(each.general_code, each.unit, (), each.value)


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


def _algorithm(card: ModelCard | None) -> sr.AlgorithmIdentification | None:
    if card is None:
        return None
    return sr.AlgorithmIdentification(f"{MANUFACTURER} {card.name}", str(card.version))


def _remarks(result: Result) -> sr.ContainerContentItem:
    texts = [result.intended_use, result.quality.text]
    texts += [f"Warning: {warning.message}" for warning in result.warnings]
    texts += [f"Less firm: {caveat}" for caveat in result.caveats]
    texts += result.remarks
    comments = [sr.TextContentItem(codes.COMMENT, text, "CONTAINS") for text in texts]
    return _container(codes.EVALUATIONS, comments)


def _container(name: sr.CodedConcept, content: Sequence[Any]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(content)
    return container


def _evidence(segs: Sequence[Dataset]) -> Dataset:
    """These SEGs, and the images that they were drawn on."""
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
