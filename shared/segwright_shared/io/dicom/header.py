"""One file's attributes, read without its pixels."""

import io
import math
import zlib
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from segwright_shared.errors import TooLargeError
from segwright_shared.io.members import Member

PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})
PLAIN_SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)
MAX_INFLATED_BYTES = 2**28


@dataclass(frozen=True)
class PixelElement:
    """Where the pixels' element starts in the file, and the length that it declares."""

    offset: int
    length: int


class Attributes:
    """A dataset's values by keyword. A later layer overrides an earlier one.

    The files of a study repeat most values, so each is converted once: through `Dataset.get`,
    conversion takes longer than all the rest of reading.
    """

    def __init__(self, *layers: Dataset, under: Attributes | None = None) -> None:
        self.elements: dict[int, Any] = dict(under.elements) if under else {}
        for layer in layers:
            self.elements.update({int(element.tag): element for element in layer.values()})

    def all(self, keyword: str) -> tuple[Any, ...]:
        element = self.elements.get(_tag(keyword))
        if element is None:
            return ()
        if isinstance(element, RawDataElement):
            return _converted(keyword, element.VR, element.value, element.is_little_endian)
        return _listed(element.value)

    def text(self, keyword: str) -> str:
        return "\\".join(map(str, self.all(keyword))).strip()

    def uid(self, keyword: str) -> str:
        return self.text(keyword).partition("\\")[0]

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return tuple(map(float, self.all(keyword)))

    def number(self, *keywords: str, default: float = 0.0) -> float:
        """The first of these attributes that has a value."""
        for keyword in keywords:
            if values := self.all(keyword):
                return float(values[0])
        return default

    def hint(self, keyword: str) -> float:
        """A number that an image can do without: 0 where it is missing or malformed."""
        try:
            return abs(number) if math.isfinite(number := self.number(keyword)) else 0.0
        except ValueError, TypeError, OverflowError:
            return 0.0


def read_header(member: Member, head: bytes = b"") -> tuple[Dataset, PixelElement | None]:
    """`head` is the start of the file, which usually holds the whole header."""
    if head and len(head) < member.size_bytes:
        try:
            dataset, pixels = _parse(head)
            if pixels:
                return dataset, pixels
        except Exception:  # The head ended inside an element; the whole file decides.
            pass
    return _parse(head if len(head) == member.size_bytes else member.read())


def _parse(content: bytes) -> tuple[Dataset, PixelElement | None]:
    _check_inflated_size(content)
    lengths = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) not in PIXEL_TAGS:
            return False
        lengths.append(length)
        return True

    file = io.BytesIO(content)
    dataset = read_partial(file, at_pixels, force=True)
    return dataset, PixelElement(file.tell(), lengths[-1]) if lengths else None


def _check_inflated_size(content: bytes) -> None:
    """pydicom inflates a deflated file whole, however large that makes it."""
    if DeflatedExplicitVRLittleEndian.encode() in content[:1024]:
        start = 144 + int.from_bytes(content[140:144], "little")  # After the file meta group.
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
            content[start:], MAX_INFLATED_BYTES
        )
        if len(inflated) == MAX_INFLATED_BYTES:
            raise TooLargeError(
                f"A deflated DICOM file inflates past {MAX_INFLATED_BYTES // 2**20} MiB. "
                "Send it in another transfer syntax."
            )


_tag: Any = cache(tag_for_keyword)


@lru_cache(maxsize=1024)
def _converted(keyword: str, vr: str | None, value: bytes | None, little: bool) -> tuple[Any, ...]:
    raw = RawDataElement(_tag(keyword), vr, len(value or b""), value, 0, vr is None, little)
    return _listed(convert_raw_data_element(raw).value)


def _listed(value: Any) -> tuple[Any, ...]:
    if isinstance(value, MultiValue | list):
        return tuple(value)
    return () if value is None or value == "" else (value,)
