"""A multipart body as a stream of events, in bounded memory.

Werkzeug's decoder insists on a Content-Disposition, which DICOMweb's parts do not have.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from itertools import accumulate, chain

from segwright_shared.errors import InputError

MAX_HEADER_BYTES = 16_384
MAX_ASIDE_BYTES = 256
PART_HEADERS = (b"\r\nContent-Type: application/dicom", b"\r\nContent-Disposition: form-data")
NOT_HEADER_TEXT = re.compile(rb"[\0-\x08]|(?<!\r)\n")
DICOM_START = slice(128, 132)
DICOM_PART = re.compile(rb"\r\n\r\n.{128}DICM", re.DOTALL)
SEAM_BYTES = 2 * MAX_HEADER_BYTES
DAMAGED = "The multipart body has a damaged boundary. Send it again."


def events(chunks: Iterator[bytes], boundary: str) -> Iterator[Message | bytes]:
    """Each part's headers, followed by the pieces of its content."""
    if not boundary:
        raise InputError("The multipart Content-Type names no boundary.")
    body = _Body(chunks)
    delimiter = b"\r\n--" + boundary.encode("latin-1", "replace")
    _skip(body.until(delimiter))
    while not body.starts_with(b"--"):
        head = b""
        for piece in body.until(b"\r\n\r\n"):
            if len(head := head + piece) > MAX_HEADER_BYTES:
                raise InputError("A part of the multipart body has no end to its headers.")
        padding, _, headers = head.partition(b"\r\n")
        if padding.strip() or NOT_HEADER_TEXT.search(headers):
            raise InputError(DAMAGED)
        yield HeaderParser().parsestr(headers.decode(errors="replace"))
        yield from _of_one_part(body.until(delimiter), delimiter)
    _skip(chain([body.buffer[body.start :]], chunks))


def _of_one_part(pieces: Iterator[bytes], delimiter: bytes) -> Iterator[bytes]:
    """After a damaged boundary, the next file would pass for padding and its slice be lost.

    A file may well quote a part's header, as a log does. So it also takes the remains of this
    body's boundary, or a second DICOM file inside the first.
    """
    head = tail = b""
    for piece in pieces:
        head += piece[: DICOM_START.stop - len(head)]
        text = tail + piece
        if any(header in text for header in PART_HEADERS):
            is_two_files = head[DICOM_START] == b"DICM" and DICOM_PART.search(text)
            if is_two_files or _holds_remains(text, delimiter + b"\r\n"):
                raise InputError(DAMAGED)
        tail = text[-SEAM_BYTES:]
        yield piece


def _holds_remains(text: bytes, line: bytes) -> bool:
    """Whether `text` holds a start and an end of `line` that are all of it but for one byte."""
    lengths = range(1, len(line) + 1)
    start = bisect(lengths, False, key=lambda length: line[:length] not in text)
    end = bisect(lengths, False, key=lambda length: line[-length:] not in text)
    return start + end >= len(line) - 1


def _skip(pieces: Iterator[bytes]) -> None:
    """A line of text may stand before or after the parts. More than that is a lost file."""
    if any(size > MAX_ASIDE_BYTES for size in accumulate(map(len, pieces))):
        raise InputError("The multipart body has data outside its parts. Check its boundary.")


class _Body:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks
        self.buffer = b"\r\n"  # So that the first boundary looks like the others.
        self.start = 0

    def until(self, marker: bytes) -> Iterator[bytes]:
        """What comes before the next `marker`, which is consumed."""
        while (found := self.buffer.find(marker, self.start)) < 0:
            safe = max(self.start, len(self.buffer) - len(marker) + 1)
            yield self.buffer[self.start : safe]
            self.start = safe
            self._fill()
        yield self.buffer[self.start : found]
        self.start = found + len(marker)

    def starts_with(self, prefix: bytes) -> bool:
        while len(self.buffer) - self.start < len(prefix):
            self._fill()
        return self.buffer.startswith(prefix, self.start)

    def _fill(self) -> None:
        chunk = next(self.chunks, None)
        if chunk is None:
            raise InputError("The multipart body ends before its closing boundary. Send it again.")
        self.buffer, self.start = self.buffer[self.start :] + chunk, 0
