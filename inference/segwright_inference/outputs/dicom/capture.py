"""A secondary-capture series with the outline drawn in, for viewers that cannot show a SEG."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from segwright_inference.measurements.analysis import Phase
from segwright_inference.outputs.dicom.context import DicomContext, new_uid, reference
from segwright_inference.outputs.phases import key_phases
from segwright_inference.outputs.pictures.drawing import draw_slice, grey_window
from segwright_inference.outputs.pictures.preview import (
    WHITE,
    draw_preview,
    heading,
    stacked,
    text_block,
)
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation

SERIES_NUMBER = 9001
SIZE_PX = 640


def write_captures(segmentation: Segmentation, result: Result, folder: Path) -> None:
    """The preview, then every slice of each key phase."""
    context, phases = DicomContext.of(segmentation, result), key_phases(segmentation, result)
    series_uid = new_uid()
    for number, (picture, sources) in enumerate(
        _pictures(segmentation, result, phases, context), 1
    ):
        capture = context.new(SecondaryCaptureImageStorage, "OT", "outlines", SERIES_NUMBER)
        capture.SeriesInstanceUID, capture.InstanceNumber = series_uid, number
        capture.ImageType, capture.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
        capture.PatientOrientation = capture.Laterality = ""
        capture.BurnedInAnnotation, capture.ImageComments = "NO", context.comments
        if sources:
            capture.SourceImageSequence = sources
        capture.set_pixel_data(np.asarray(picture), "RGB", 8, generate_instance_uid=False)
        capture.save_as(folder / f"capture-{number:03}.dcm", enforce_file_format=True)


def _pictures(
    segmentation: Segmentation, result: Result, phases: list[Phase], context: DicomContext
) -> Iterator[tuple[Image.Image, list[Dataset]]]:
    yield draw_preview(segmentation, result), []
    image, labels = segmentation.study.channels[0], segmentation.labels
    window, banner = grey_window(image), text_block(heading(result), SIZE_PX)
    for phase in phases:
        frames = context.stack.frames_at(phase.number)
        for number, (index, k, _) in enumerate(context.stack.grid.scanned(), 1):
            picture = draw_slice(
                image,
                segmentation.mask,
                labels,
                index,
                phase=phase.number,
                size_px=SIZE_PX,
                window=window,
            )
            caption = text_block([(f"Slice {number}  {phase.title}", WHITE)], SIZE_PX)
            yield stacked([picture, caption, banner]), [reference(frames[k])]
