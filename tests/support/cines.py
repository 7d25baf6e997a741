"""A real cine, saved again as other scanners, operators and anonymisers would have left it."""

from dataclasses import dataclass, field

import numpy as np
from pydicom import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from segwright_inference.outputs.dicom.context import item
from segwright_shared.io.dicom.stack import LPS_TO_RAS
from tests.support import dicom

BEAT_MS = 920


@dataclass(frozen=True)
class BreathHold:
    """Some `slices` of the cine as one series. Its pixels are resampled to fit its geometry."""

    slices: tuple[int, ...]
    size: tuple[int, int] = (256, 256)
    pixel_scale: float = 1
    turn_degrees: float = 0
    tilt_degrees: float = 0
    shift_mm: tuple[float, float] = (0, 0)
    is_mirrored: bool = False
    phases: int = 20
    beat_ms: float = BEAT_MS
    is_spoilt: bool = False
    attributes: dict = field(default_factory=dict)


def scanned(cine, holds):
    """The images of `holds`, which are scanned in order. ImageComments is "slice phase"."""
    return [image for number, hold in enumerate(holds, 1) for image in _series(cine, hold, number)]


def _series(cine, hold, number):
    affine, uid = LPS_TO_RAS @ cine.affine, generate_uid()
    pixel_mm = cine.spacing_mm[0] * hold.pixel_scale
    axes = affine[:3, :3] / cine.spacing_mm
    turn = Rotation.from_euler("z", hold.turn_degrees, degrees=True).as_matrix()
    turn[:, 0] *= -1 if hold.is_mirrored else 1
    tilt = Rotation.from_euler("x", hold.tilt_degrees, degrees=True).as_matrix()
    directions = (axes @ tilt @ turn)[:, :2]
    middle, own_middle = (np.array(cine.shape[:2]) - 1) / 2, (np.array(hold.size) - 1) / 2
    matrix = turn[:2, :2] * hold.pixel_scale
    offset = middle + np.divide(hold.shift_mm, cine.spacing_mm[0]) - matrix @ own_middle
    images = []
    for k in hold.slices:
        centre = affine[:3] @ (*middle, k, 1) + axes[:, :2] @ hold.shift_mm
        for phase in range(hold.phases):
            source = round(phase * 20 / hold.phases) % 20
            plane = cine.data[:, :, k, source]
            if hold.is_spoilt:
                plane = np.roll(plane, 40, axis=0) // 3
            if plane.shape != hold.size or offset.any() or (matrix != np.eye(2)).any():
                plane = ndimage.affine_transform(plane, matrix, offset, hold.size, order=1)
            image = item(
                **dicom.PATIENT,
                SOPClassUID=MRImageStorage,
                SOPInstanceUID=generate_uid(),
                StudyInstanceUID=dicom.STUDY,
                SeriesInstanceUID=uid,
                FrameOfReferenceUID=dicom.FRAME_OF_REFERENCE,
                Modality="MR",
                ImageType=["ORIGINAL", "PRIMARY", "M"],
                SeriesNumber=number,
                InstanceNumber=len(images) + 1,
                AcquisitionTime=f"08{number:02}00",
                ImageComments=f"{'spoilt' if hold.is_spoilt else k} {source}",
                ImageOrientationPatient=directions.T.ravel().round(6).tolist(),
                ImagePositionPatient=(centre - directions @ own_middle * pixel_mm)
                .round(4)
                .tolist(),
                PixelSpacing=[round(pixel_mm, 6)] * 2,
                SliceThickness=8,
                EchoTime=1.7,
                FlipAngle=45,
                TriggerTime=round(10 + phase * hold.beat_ms / hold.phases, 1),
            )
            image.file_meta = FileMetaDataset()
            image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            pixels = np.ascontiguousarray(plane.T)
            image.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
            for keyword, value in hold.attributes.items():
                setattr(image, keyword, value(phase) if callable(value) else value)
            images.append(image)
    return images


def other_sequences(slices=(2, 4, 6)):
    """Mapping, perfusion and late enhancement in the cine's own planes, with no description."""
    molli = {"InversionTime": lambda n: 100 + 400 * n, "TriggerTime": lambda n: 600 + n}
    perfusion = {"TriggerTime": lambda n: 200 + 900 * n}
    return [
        BreathHold(slices, phases=8, is_spoilt=True, attributes=molli),
        BreathHold(slices[:1], phases=20, is_spoilt=True, attributes=perfusion),
        BreathHold(tuple(range(10)), phases=1, is_spoilt=True, attributes={"InversionTime": 280}),
    ]


def anonymised(images, *, series_uids, trigger_times=True):
    """`series_uids` is "each", for one to a file, or "none"."""
    for image in images:
        image.SeriesInstanceUID = generate_uid() if series_uids == "each" else None
        del image.AcquisitionTime
        if not trigger_times:
            del image.TriggerTime
    return images
