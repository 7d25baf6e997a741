"""A secondary-capture series with the outline drawn in, for viewers that cannot show a SEG."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from segwright_inference.outputs.drawing import draw_slice, grey_window
from segwright_inference.outputs.identity import Identity, new_uid, reference
from segwright_inference.outputs.phases import Phase
from segwright_inference.outputs.preview import WHITE, draw_preview, heading, stacked, text_block
from segwright_inference.result import Result, Segmentation

SERIES_NUMBER = 9001
SIZE_PX = 640


def captures(
    segmentation: Segmentation, result: Result, phases: list[Phase], identity: Identity
) -> Iterator[Dataset]:
    """The preview, then every slice of each phase."""
    series_uid = new_uid()
    for number, (picture, sources) in enumerate(
        _pictures(segmentation, result, phases, identity), 1
    ):
        capture = identity.new(SecondaryCaptureImageStorage, "OT", "outlines", SERIES_NUMBER)
        capture.SeriesInstanceUID, capture.InstanceNumber = series_uid, number
        capture.ImageType, capture.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
        capture.PatientOrientation = capture.Laterality = ""
        capture.BurnedInAnnotation, capture.ImageComments = "NO", identity.comments
        if sources:
            capture.SourceImageSequence = sources
        capture.set_pixel_data(np.asarray(picture), "RGB", 8, generate_instance_uid=False)
        yield capture


def _pictures(
    segmentation: Segmentation, result: Result, phases: list[Phase], identity: Identity
) -> Iterator[tuple[Image.Image, list[Dataset]]]:
    yield draw_preview(segmentation, result), []
    image, labels = segmentation.study.channels[0], segmentation.card.method.scored_labels
    window, banner = grey_window(image), text_block(heading(result), SIZE_PX)
    for phase in phases:
        for index, frames in enumerate(identity.stack.slices):
            picture = draw_slice(
                image,
                segmentation.mask,
                labels,
                index,
                phase=phase.number,
                size_px=SIZE_PX,
                window=window,
            )
            caption = text_block([(f"Slice {index + 1}  {phase.title}", WHITE)], SIZE_PX)
            yield stacked([picture, caption, banner]), [reference(frames[phase.number])]
