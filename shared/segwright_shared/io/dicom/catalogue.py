"""What a set of DICOM files holds: frames that can be stacked, and objects that cannot."""

from collections import Counter
from dataclasses import dataclass, field

from pydicom import Dataset
from pydicom.uid import UID, MediaStorageDirectoryStorage

from segwright_shared.errors import InputError
from segwright_shared.input_limits import check_files, check_voxels
from segwright_shared.io.dicom.frames import Frame, Instance, Series, Storage, frame_attributes
from segwright_shared.io.dicom.header import Attributes, PixelElement, read_header
from segwright_shared.io.members import Member

NOT_IMAGES = ("SEG", "RTDOSE", "RTIMAGE")
NO_GEOMETRY = "has no valid position, orientation or pixel spacing"
NO_PIXELS = "has no pixels"


@dataclass
class Catalogue:
    """`left_out` counts objects by series and reason; `unreadable` counts damaged files.

    `drawings` are the SEGs and RTSTRUCTs, each with its modality.
    """

    frames: list[Frame] = field(default_factory=list)
    left_out: Counter[tuple[Series, str]] = field(default_factory=Counter)
    drawings: list[tuple[Member, str]] = field(default_factory=list)
    unreadable: int = 0
    _series: dict[tuple[str, ...], Series] = field(default_factory=dict)

    @property
    def series(self) -> list[Series]:
        return list(self._series.values())

    def add(self, member: Member, head: bytes) -> None:
        try:
            self._add(member, *read_header(member, head))
        except InputError:
            raise
        except Exception:  # On a damaged header, pydicom raises errors of every type.
            self.unreadable += 1

    def _add(self, member: Member, dataset: Dataset, pixels: PixelElement | None) -> None:
        values = Attributes(dataset)
        if not values.all("SeriesInstanceUID") and pixels is None:
            kind = dataset.file_meta.get("MediaStorageSOPClassUID")
            self.unreadable += kind != MediaStorageDirectoryStorage
            return
        series = self._series_of(dataset, values)
        if series.modality in ("SEG", "RTSTRUCT"):
            self.drawings.append((member, series.modality))
        if reason := _why_no_scan(series, values, pixels):
            self.left_out[series, reason] += 1
            return
        assert pixels is not None
        storage = Storage.of(dataset, values)
        what = f"An image of series {series.number} in {member.within}"
        check_voxels((storage.columns, storage.rows, storage.frames), what)
        check_files(storage.frames, 0, what)
        uid, sop_class = values.uid("SOPInstanceUID"), values.uid("SOPClassUID")
        instance = Instance(member, series, series.uid, uid, sop_class, storage, pixels)
        each = frame_attributes(dataset, values, storage.frames)
        frames = [Frame.of(instance, index, own) for index, own in enumerate(each)]
        if frames and all(frame.is_placed for frame in frames):
            self.frames += frames
        else:
            self.left_out[series, NO_GEOMETRY] += 1

    def _series_of(self, dataset: Dataset, values: Attributes) -> Series:
        key = tuple(map(values.text, ("SeriesInstanceUID", "PatientID", "PatientName")))
        if not key[0]:
            return self._series.setdefault(((series := Series.of(dataset)).uid, *key), series)
        if key not in self._series:
            self._series[key] = Series.of(dataset)
        return self._series[key]


def lacks_its_pixels(values: Attributes, pixels: PixelElement | None) -> bool:
    return pixels is None and "Image Storage" in UID(values.text("SOPClassUID")).name


def _why_no_scan(series: Series, values: Attributes, pixels: PixelElement | None) -> str | None:
    image_type = values.text("ImageType").upper()
    if lacks_its_pixels(values, pixels):
        return NO_PIXELS
    if pixels is None or series.modality in NOT_IMAGES:
        return f"is not a scan ({series.modality or 'no modality'})"
    if "LOCALIZER" in image_type:
        return "is a localizer"
    if "MOSAIC" in image_type:
        return "is a mosaic, which must be converted to NIfTI first"
    photometric = values.text("PhotometricInterpretation")
    if values.number("SamplesPerPixel") > 1 or photometric.startswith("PALETTE"):
        return "is a colour picture"
    return None
