"""Classic and enhanced DICOM images, as single frames that each know their place."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, ImplicitVRLittleEndian, generate_uid

from segwright_shared.io.dicom.header import Attributes, PixelElement
from segwright_shared.io.members import Member

FUNCTIONAL_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
    "MRImageFrameTypeSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRDiffusionSequence",
    "SegmentIdentificationSequence",
)


@dataclass(frozen=True)
class Series:
    """`words` is all that the scanner says about it; `patient` is (ID, name), never shown.

    A series that an anonymiser left without a UID is given one.
    """

    uid: str
    number: str
    description: str
    words: str
    modality: str
    body_part: str
    has_contrast_agent: bool
    study_uid: str
    study_description: str
    patient: tuple[str, str]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        def text(keyword: str) -> str:
            return "".join(filter(str.isprintable, str(dataset.get(keyword) or "")))[:64].strip()

        known = ("StudyInstanceUID", "PatientID", "SeriesNumber", "Modality", "SeriesDescription")
        return cls(
            uid=text("SeriesInstanceUID") or generate_uid(entropy_srcs=list(map(text, known))),
            number=text("SeriesNumber").lstrip("0") or "0",
            description=text("SeriesDescription"),
            words=text("SeriesDescription") or text("ProtocolName"),
            modality=text("Modality").upper(),
            body_part=text("BodyPartExamined").upper(),
            has_contrast_agent=text("ContrastBolusAgent").upper() not in ("", "NO", "NONE"),
            study_uid=text("StudyInstanceUID"),
            study_description=text("StudyDescription"),
            patient=(text("PatientID"), "".join(filter(str.isalnum, text("PatientName").upper()))),
        )


class Storage(NamedTuple):
    """How a file holds its pixels."""

    syntax: UID
    frames: int
    rows: int
    columns: int
    bits: int
    bits_stored: int
    signed: bool

    @classmethod
    def of(cls, dataset: Dataset, values: Attributes) -> Self:
        meta = Attributes(dataset.file_meta)
        sizes = ("Rows", "Columns", "BitsAllocated")
        rows, columns, bits = (int(values.number(keyword)) for keyword in sizes)
        return cls(
            (*meta.all("TransferSyntaxUID"), ImplicitVRLittleEndian)[0],
            int(values.number("NumberOfFrames")) or 1,
            rows,
            columns,
            bits,
            int(values.number("BitsStored", default=bits)),
            bool(values.number("PixelRepresentation")),
        )


@dataclass(frozen=True, eq=False)
class Instance:
    """`series_uid` is the file's own. Where each file has another, `series` has the first's."""

    member: Member
    series: Series
    series_uid: str
    uid: str
    sop_class: str
    storage: Storage
    pixels: PixelElement


class Plane(NamedTuple):
    """A frame's grid, but for its position. `spacing_mm` is along a row, then down a column."""

    size: tuple[int, int]
    spacing_mm: tuple[float, ...]
    orientation: tuple[float, ...]

    @property
    def normal(self) -> np.ndarray:
        return np.array(_normal(self.orientation))

    @property
    def steps_mm(self) -> np.ndarray:
        """(3, 2): the moves from one column to the next, and from one row to the next."""
        return np.reshape(self.orientation, (2, 3)).T * self.spacing_mm

    @property
    def area_mm2(self) -> float:
        return math.prod(self.size) * math.prod(self.spacing_mm)

    def degrees_to(self, other: Plane) -> float:
        return math.degrees(math.acos(min(abs(self.normal @ other.normal), 1)))

    @property
    def is_valid(self) -> bool:
        if (len(self.spacing_mm), len(self.orientation)) != (2, 6):
            return False
        row, column = self.orientation[:3], self.orientation[3:]
        skew = sum(a * b for a, b in zip(row, column, strict=True))
        errors = (math.hypot(*row) - 1, math.hypot(*column) - 1, skew)
        return all(abs(error) < 0.01 for error in errors) and all(
            0 < spacing < math.inf for spacing in self.spacing_mm
        )

    def matches(self, other: Plane) -> bool:
        """Equal but for rounding."""
        mine, others = self.spacing_mm + self.orientation, other.spacing_mm + other.orientation
        return self.size == other.size and all(
            abs(a - b) < 1e-3 for a, b in zip(mine, others, strict=True)
        )


class Weighting(NamedTuple):
    """What tells apart two frames of one position and moment."""

    image_type: str
    echo_ms: float
    b_value: float


@dataclass(frozen=True, eq=False)
class Frame:
    """`position` is in LPS millimetres. Of `time`, only the order among frames means anything.

    `thickness_mm` is the spacing that its header gives, and `slab_mm` the least that it may be.
    `acquired` is a date and time in digits. A number that is not given is 0.

    Frames are not grouped by `frame_of_reference`: some anonymisers give each image its own.
    """

    instance: Instance
    index: int
    plane: Plane
    frame_of_reference: str
    position: tuple[float, ...]
    thickness_mm: float
    slab_mm: float
    time: tuple[float, ...]
    weighting: Weighting
    repetition_ms: float
    inversion_ms: float
    is_inverted: bool
    flip_degrees: float
    declared_phases: float
    acquired: str
    acquisition: float
    number: float
    rescale: tuple[float, float]

    @classmethod
    def of(cls, instance: Instance, index: int, values: Attributes) -> Self:
        thickness_mm = abs(values.number("SpacingBetweenSlices", "SliceThickness"))
        acquired = (
            values.text("FrameAcquisitionDateTime")
            or values.text("AcquisitionDateTime")
            or values.text("AcquisitionDate") + values.text("AcquisitionTime")
        )
        return cls(
            instance,
            index,
            plane_of(values),
            frame_of_reference=values.uid("FrameOfReferenceUID"),
            position=values.numbers("ImagePositionPatient"),
            thickness_mm=thickness_mm,
            slab_mm=min(thickness_mm, values.hint("SliceThickness") or math.inf),
            time=(
                values.number("NominalCardiacTriggerDelayTime", "TriggerTime"),
                values.number("NominalPercentageOfCardiacPhase"),
                values.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
            ),
            weighting=Weighting(
                (values.text("FrameType") or values.text("ImageType")).upper(),
                values.number("EffectiveEchoTime", "EchoTime"),
                values.number("DiffusionBValue"),
            ),
            repetition_ms=values.number("RepetitionTime"),
            inversion_ms=values.number("InversionTimes", "InversionTime"),
            is_inverted="IR" in values.all("ScanningSequence"),
            flip_degrees=values.hint("FlipAngle"),
            declared_phases=values.hint("CardiacNumberOfImages"),
            acquired="".join(filter(str.isdigit, acquired)),
            acquisition=values.number("AcquisitionNumber"),
            number=values.hint("InstanceNumber"),
            rescale=(values.number("RescaleSlope") or 1.0, values.number("RescaleIntercept")),
        )

    @property
    def trigger_ms(self) -> float:
        return self.time[0]

    @property
    def order(self) -> tuple[str, str, float, float, int]:
        """Greater for a frame that was scanned later."""
        series = self.instance.series.number.zfill(12)
        return self.acquired, series, self.acquisition, self.number, self.index

    @property
    def is_derived(self) -> bool:
        return "DERIVED" in self.weighting.image_type.split("\\")

    @property
    def is_phase_map(self) -> bool:
        return not {"P", "PHASE", "VELOCITY"}.isdisjoint(self.weighting.image_type.split("\\"))

    @property
    def is_placed(self) -> bool:
        position = self.position
        return len(position) == 3 and all(abs(x) < 1e5 for x in position) and self.plane.is_valid


def plane_of(values: Attributes) -> Plane:
    return Plane(
        (int(values.number("Columns")), int(values.number("Rows"))),
        values.numbers("PixelSpacing")[::-1],
        values.numbers("ImageOrientationPatient"),
    )


def frame_attributes(dataset: Dataset, values: Attributes, frames: int) -> Iterator[Attributes]:
    """Each frame's own functional groups, over the shared ones, over the file's attributes.

    Yields nothing for several frames without such groups, since they have no positions.
    """
    if not values.all("NumberOfFrames") and values.all("ImagePositionPatient"):  # A classic image.
        yield values
        return
    shared = Attributes(*_groups(dataset.get("SharedFunctionalGroupsSequence")), under=values)
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    if len(per_frame) == frames:
        yield from (Attributes(*_groups([item]), under=shared) for item in per_frame)
    elif frames == 1:
        yield shared


def _groups(items: list[Dataset] | None) -> list[Dataset]:
    present = (item.get(keyword) for item in items or () if item for keyword in FUNCTIONAL_GROUPS)
    return [sequence[0] for sequence in present if sequence]


@lru_cache(maxsize=256)
def _normal(orientation: tuple[float, ...]) -> tuple[float, ...]:
    normal = np.cross(orientation[:3], orientation[3:])
    return tuple(normal / np.linalg.norm(normal))
