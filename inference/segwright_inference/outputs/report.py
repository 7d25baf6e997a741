"""A TID 1500 measurement report that cites the SEGs it was measured on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, generate_uid

from segwright_inference.cardiac import structure
from segwright_inference.outputs import codes
from segwright_inference.outputs.identity import Identity, item, new_uid
from segwright_inference.outputs.phases import Phase
from segwright_inference.result import Result, Segmentation
from segwright_shared.card import ModelCard
from segwright_shared.dicom import MANUFACTURER

SERIES_NUMBER = 9000
DEVICE = sr.CodedConcept("121007", "DCM", "Device")


def measurement_report(
    segmentation: Segmentation, result: Result, segs: dict[Phase, Dataset], identity: Identity
) -> Dataset:
    """An implausible result gets its segments and warnings, and no number."""
    card = segmentation.card
    groups: list[Any] = [*_function_groups(card, result), *_segment_groups(card, result, segs)]
    content = sr.MeasurementReport(_observer(result), codes.IMAGING_PROCEDURE, groups)[0]
    content.ContentSequence.append(_remarks(result))
    report = identity.new(ComprehensiveSRStorage, "SR", "measurements", SERIES_NUMBER)
    report.update(content)
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    report.ReferencedPerformedProcedureStepSequence = []
    report.PerformedProcedureCodeSequence = []
    report.CurrentRequestedProcedureEvidenceSequence = [_evidence(list(segs.values()))]
    return report


def _observer(result: Result) -> sr.ObservationContext:
    uid = generate_uid(entropy_srcs=[MANUFACTURER, result.model])
    device = sr.DeviceObserverIdentifyingAttributes(
        uid, manufacturer_name=MANUFACTURER, model_name=result.model
    )
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(DEVICE, device))


def _function_groups(
    card: ModelCard, result: Result
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    values = result.cardiac.model_dump() if result.cardiac else {}
    for name, fields in codes.FUNCTION.items():
        measurements = [
            sr.Measurement(concept, values[field], unit)
            for field, concept, unit in fields
            if values.get(field) is not None
        ]
        if measurements:
            yield sr.MeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(new_uid(), f"{name} function"),
                finding_sites=[sr.FindingSite(codes.STRUCTURES[name])],
                algorithm_id=_algorithm(card),
                measurements=measurements,
            )
    if result.lesions and not result.is_implausible:
        yield sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(new_uid(), "all lesions"),
            algorithm_id=_algorithm(card),
            measurements=[
                sr.Measurement(codes.LESION_COUNT, result.lesions.count, codes.COUNT),
                sr.Measurement(codes.VOLUME, round(result.lesions.volume_ml, 3), codes.MILLILITRE),
            ],
        )


def _segment_groups(
    card: ModelCard, result: Result, segs: dict[Phase, Dataset]
) -> Iterator[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
    for phase, seg in segs.items():
        for number, label in enumerate(card.method.scored_labels, 1):
            volume_ml = float(np.atleast_1d(result.volumes_ml[label.name])[phase.number])
            volume = sr.Measurement(codes.VOLUME, round(volume_ml, 3), codes.MILLILITRE)
            is_doubted = result.is_implausible or (
                structure(label) == "right_ventricle"
                and result.cardiac
                and not result.cardiac.rv_edv_ml
            )
            category, kind = codes.category_and_type(label, card.method)
            yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(new_uid(), f"{label.name} {phase.title}".strip()),
                referenced_segment=_segment_reference(seg, number),
                finding_category=category,
                finding_type=kind,
                algorithm_id=_algorithm(card),
                measurements=None if is_doubted else [volume],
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
    texts = [result.intended_use, *(f"Warning: {warning.message}" for warning in result.warnings)]
    if result.cardiac:
        texts.append(result.cardiac.conventions)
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
