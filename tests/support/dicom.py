"""Small DICOM series, as scanners and archives write them."""

import copy
import io
import zipfile

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import (
    EnhancedMRImageStorage,
    ExplicitVRLittleEndian,
    MRImageStorage,
    generate_uid,
)

from segwright_inference.outputs.dicom.context import item

AXIAL = (1, 0, 0, 0, 1, 0)
SHORT_AXIS = (0.712221, 0.701112, -0.034395, -0.307716, 0.267798, -0.913015)
LONG_AXIS = (-0.630916, 0.660852, 0.406475, -0.307716, 0.267798, -0.913015)
STUDY, FRAME_OF_REFERENCE = generate_uid(), generate_uid()
PATIENT = {"PatientName": "Synthetic^Phantom", "PatientID": "PHANTOM-77", "StudyDate": "20200229"}


def voxels(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 1000, shape or (9, 7, 5), np.uint16)


def series(data, number=1, orientation=AXIAL, spacing_mm=(1.5, 2, 8), origin=(-9, 4, 20), **more):
    """One image per slice and phase of `data`, which is (column, row, slice[, phase])."""
    uid, normal = generate_uid(), np.cross(orientation[:3], orientation[3:])
    images = []
    for k, *phase in np.ndindex(data.shape[2:]):
        image = item(
            **PATIENT,
            SOPClassUID=MRImageStorage,
            SOPInstanceUID=generate_uid(),
            StudyInstanceUID=STUDY,
            SeriesInstanceUID=uid,
            FrameOfReferenceUID=FRAME_OF_REFERENCE,
            Modality="MR",
            ImageType=["ORIGINAL", "PRIMARY", "M"],
            SeriesNumber=number,
            InstanceNumber=len(images) + 1,
            ImageOrientationPatient=list(orientation),
            ImagePositionPatient=(origin + normal * k * spacing_mm[2]).round(4).tolist(),
            PixelSpacing=[spacing_mm[1], spacing_mm[0]],
            SliceThickness=spacing_mm[2],
        )
        if phase:
            image.TriggerTime = phase[0] * (40 + k)
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        plane = np.ascontiguousarray(data[:, :, k, *phase].T)
        image.set_pixel_data(plane, "MONOCHROME2", 16, generate_instance_uid=False)
        image.update(more)
        images.append(image)
    return images


def one_series_per_slice(images, first_number=10):
    """As Siemens scanners store a cine."""
    images, slices = copy.deepcopy(images), {}
    for image in images:
        number = first_number + len(slices)
        position = tuple(image.ImagePositionPatient)
        image.SeriesNumber, image.SeriesInstanceUID = slices.setdefault(
            position, (number, generate_uid())
        )
    return images


def enhanced(images, *, shared=True):
    """The images as the frames of one enhanced file."""

    def common(image):
        measures = item(PixelSpacing=image.PixelSpacing, SliceThickness=image.SliceThickness)
        orientation = item(ImageOrientationPatient=image.ImageOrientationPatient)
        return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])

    def own(image):
        groups = Dataset() if shared else common(image)
        groups.PlanePositionSequence = [item(ImagePositionPatient=image.ImagePositionPatient)]
        groups.MRImageFrameTypeSequence = [item(FrameType=image.ImageType)]
        if "TriggerTime" in image:
            delay = item(NominalCardiacTriggerDelayTime=float(image.TriggerTime))
            groups.CardiacSynchronizationSequence = [delay]
        return groups

    whole = copy.deepcopy(images[0])
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "TriggerTime",
    ):
        whole.pop(keyword, None)
    whole.SOPClassUID, whole.NumberOfFrames = EnhancedMRImageStorage, len(images)
    whole.PixelData = b"".join(image.PixelData for image in images)
    whole.PerFrameFunctionalGroupsSequence = [own(image) for image in images]
    if shared:
        whole.SharedFunctionalGroupsSequence = [common(images[0])]
    return whole


def encoded(image):
    file = io.BytesIO()
    image.save_as(file, enforce_file_format=True)
    return file.getvalue()


def decoded(content):
    return pydicom.dcmread(io.BytesIO(content))


def save(images, folder):
    """Under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    for number, image in zip(
        np.random.default_rng(0).permutation(len(images)), images, strict=True
    ):
        (folder / f"IM{start + number:05}").write_bytes(encoded(image))
    return folder


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    """The bytes of a zip of `files`, which maps names to contents."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return [decoded(archive.read(name)) for name in archive.namelist()]
