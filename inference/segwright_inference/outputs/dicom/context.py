"""What all our DICOM objects say: whose study they join, and which model made them."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from pydicom import Dataset, FileMetaDataset
from pydicom.config import RAISE
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import validate_value

from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.frames import Frame
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.dicom.volume import DicomVolume

# An archive files an object by these, so they are copied even where they break the standard.
KEYS = ("PatientID", "PatientName", "StudyInstanceUID", "AccessionNumber")
DETAILS = ("PatientBirthDate", "StudyDate", "StudyTime", "StudyID", "ReferringPhysicianName")
OPTIONAL = ("IssuerOfPatientID", "StudyDescription")


@dataclass(frozen=True)
class DicomContext:
    """`common` holds the attributes that every object of one result has."""

    stack: Stack
    result: Result
    common: dict[str, Any]

    @classmethod
    def of(cls, segmentation: Segmentation, result: Result) -> Self:
        image = segmentation.study.channels[0]
        assert isinstance(image, DicomVolume)
        header, now = image.attributes, segmentation.created
        sex = _valid(header, "PatientSex")
        common = {
            "SpecificCharacterSet": "ISO_IR 192",
            **{keyword: _text(header, keyword) for keyword in KEYS},
            **{keyword: _valid(header, keyword) for keyword in DETAILS},
            **{keyword: value for keyword in OPTIONAL if (value := _valid(header, keyword))},
            "PatientSex": sex if sex in ("M", "F", "O") else "",
            "Manufacturer": MANUFACTURER,
            "ManufacturerModelName": result.maker[-64:],
            "DeviceSerialNumber": "0",
            "SoftwareVersions": version("segwright"),
            "ContentQualification": "RESEARCH",
            **dict.fromkeys(("SeriesDate", "ContentDate"), f"{now:%Y%m%d}"),
            **dict.fromkeys(("SeriesTime", "ContentTime"), f"{now:%H%M%S}"),
        }
        if not common["StudyInstanceUID"]:  # Every object of this result gets the same one.
            entropy = [image.stack.first.instance.uid, str(now)]
            common["StudyInstanceUID"] = generate_uid(entropy_srcs=entropy)
        return cls(image.stack, result, common)

    def new(self, sop_class: str, modality: str, title: str, series_number: int) -> Dataset:
        """An object in a series of its own."""
        doubt = "UNRELIABLE " * self.result.is_implausible
        dataset = item(
            **self.common,
            SOPClassUID=sop_class,
            SOPInstanceUID=new_uid(),
            SeriesInstanceUID=new_uid(),
            Modality=modality,
            SeriesNumber=series_number,
            SeriesDescription=f"{doubt}Research: {title}, {self.result.maker}"[:64],
            InstanceNumber=1,
        )
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return dataset

    @property
    def comments(self) -> str:
        warnings = [f"Warning: {warning.message}" for warning in self.result.warnings]
        return " ".join([self.result.intended_use, self.result.quality.text, *warnings])[:2500]


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def new_uid() -> str:
    return generate_uid(prefix=None)


def long_string(text: str) -> str:
    """What DICOM's type LO can hold of it."""
    return text.replace("\\", "/")[:64]


def frame_of_reference(frames: list[Frame]) -> str:
    """Where an anonymiser gave each image its own, one that is well formed."""
    uids = [UID(frame.frame_of_reference) for frame in frames]
    return max(uids, key=lambda uid: uid.is_valid) or new_uid()


def reference(frame: Frame) -> Dataset:
    instance = frame.instance
    cited = item(ReferencedSOPClassUID=instance.sop_class, ReferencedSOPInstanceUID=instance.uid)
    if instance.storage.frames > 1:
        cited.ReferencedFrameNumber = frame.index + 1
    return cited


def _text(header: Dataset, keyword: str) -> str:
    try:
        return str(header.get(keyword) or "")
    except Exception:  # pydicom converts a value only now, and a damaged one in many ways.
        return ""


def _valid(header: Dataset, keyword: str) -> str:
    """The value, or nothing where an anonymiser has left one that the standard forbids."""
    value = _text(header, keyword)
    try:
        validate_value(dictionary_VR(keyword), value, RAISE)
    except ValueError:
        return ""
    return value
