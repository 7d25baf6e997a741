"""The stored values of a DICOM file's frames."""

import io
import math

import numpy as np
import pydicom
from pydicom.uid import RLELossless

from segwright_shared.errors import InputError
from segwright_shared.io.dicom.decoder import decode_apart
from segwright_shared.io.dicom.frames import Instance
from segwright_shared.io.dicom.header import PLAIN_SYNTAXES

PIXEL_DATA_TAG = b"\xe0\x7f\x10\0"


def read_pixels(instance: Instance) -> np.ndarray:
    """(frames, rows, columns), before the rescale."""
    storage, content = instance.storage, instance.member.read()
    shape = (storage.frames, storage.rows, storage.columns)
    try:
        is_integer = content.startswith(PIXEL_DATA_TAG, instance.pixels.offset)
        if storage.syntax in PLAIN_SYNTAXES and is_integer and storage.bits in (8, 16, 32):
            return _plain(instance, content).reshape(shape)
        if storage.syntax.is_compressed and storage.syntax != RLELossless:
            return decode_apart(content, math.prod(shape)).reshape(shape)
        dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        return dataset.pixel_array.reshape(shape)
    except Exception:  # Each decoder has its own errors.
        raise InputError(
            f"An image of series {instance.series.number} in {instance.member.within} is cut short "
            "or damaged, or has a compression that cannot be decoded. Export it again, "
            "uncompressed if you can."
        ) from None


def _plain(instance: Instance, content: bytes) -> np.ndarray:
    """Uncompressed pixels, without parsing the header a second time."""
    storage, element = instance.storage, instance.pixels
    dtype = np.dtype(f"<{'i' if storage.signed else 'u'}{storage.bits // 8}")
    count = storage.frames * storage.rows * storage.columns
    spare_bits = storage.bits - storage.bits_stored
    if not 0 <= element.length - count * dtype.itemsize <= 1 or not 0 <= spare_bits < storage.bits:
        raise ValueError("The pixels do not have the size that the header gives.")
    is_explicit = content[element.offset + 4 : element.offset + 8] in (b"OW\0\0", b"OB\0\0")
    stored = np.frombuffer(content, dtype, count, element.offset + (12 if is_explicit else 8))
    return (stored << spare_bits) >> spare_bits if spare_bits else stored
