"""The DICOM objects of one result."""

from collections.abc import Collection, Iterator

from pydicom import Dataset

from segwright_inference.outputs.capture import captures
from segwright_inference.outputs.identity import Identity
from segwright_inference.outputs.phases import all_phases, key_phases
from segwright_inference.outputs.report import measurement_report
from segwright_inference.outputs.seg import segmentation_object
from segwright_inference.result import Result, Segmentation


def dicom_objects(
    segmentation: Segmentation, result: Result, formats: Collection[str]
) -> Iterator[tuple[str, Dataset]]:
    """Each with its file name. A report cites its SEGs, so asking for it gives those too."""
    identity, keys = Identity.of(segmentation, result), key_phases(segmentation, result)
    if {"seg", "seg-all-phases", "sr"} & set(formats):
        has_no_keys = segmentation.mask.is_cine and not result.cardiac
        is_all = "seg-all-phases" in formats or has_no_keys
        cited = {}
        for phase in all_phases(segmentation, result) if is_all else keys:
            seg = segmentation_object(segmentation, phase, identity)
            yield f"seg{phase.suffix}.dcm", seg
            if phase in keys:
                cited[phase] = seg
        if "sr" in formats:
            yield "sr.dcm", measurement_report(segmentation, result, cited, identity)
    if "capture" in formats:
        for capture in captures(segmentation, result, keys, identity):
            yield f"capture-{capture.InstanceNumber:03}.dcm", capture
