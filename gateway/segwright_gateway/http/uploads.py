"""A request's body, streamed to files. We name them, as a caller's names can hold a patient's."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from flask import request
from werkzeug.http import parse_options_header

from segwright_gateway.disk import check_fits, room_bytes
from segwright_gateway.http import multipart
from segwright_gateway.http.access import current_workspace
from segwright_gateway.http.admission import request_slot
from segwright_shared.errors import InputError, TooLargeError
from segwright_shared.input_limits import check_files
from segwright_shared.io.readers import IMAGE_FORMATS
from segwright_shared.settings import Settings

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Upload:
    """`field` and `filename` are the caller's words, and None outside a form."""

    path: Path
    field: str | None = None
    filename: str | None = None


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder that lasts as long as the block, which holds one of the request slots."""
    parent = current_workspace().uploads
    with request_slot():
        parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            yield Path(folder)


def receive(folder: Path) -> list[Upload]:
    """Write the raw body, or each part of a multipart one, into `folder`."""
    folder.mkdir(exist_ok=True)
    chunks = _chunks()
    if request.mimetype.startswith("multipart/"):
        boundary = request.mimetype_params.get("boundary", "")
        uploads = _write_parts(multipart.events(chunks, boundary), folder)
    else:
        uploads = [Upload(folder / "upload")]
        with uploads[0].path.open("wb") as file:
            file.writelines(chunks)
    if not any(upload.path.stat().st_size for upload in uploads):
        raise InputError(
            f"The request holds no file. Send {IMAGE_FORMATS}, DICOM or a zip as its body."
        )
    return uploads


def _write_parts(events: Iterator[Message | bytes], folder: Path) -> list[Upload]:
    uploads: list[Upload] = []
    with ExitStack() as stack:
        for event in events:
            if not isinstance(event, bytes):
                stack.close()
                check_files(len(uploads) + 1, 0, "The request")
                _, names = parse_options_header(str(event.get("Content-Disposition", "")))
                path = folder / f"upload-{len(uploads) + 1}"
                uploads.append(Upload(path, names.get("name"), names.get("filename")))
                file = stack.enter_context(path.open("wb"))
            else:
                file.write(event)
    return uploads


def _chunks() -> Iterator[bytes]:
    limit_mb, promised = Settings().max_upload_mb, request.content_length or 0
    room = room_bytes(current_workspace())
    request.max_content_length = limit_mb * 2**20 + 1
    received = 0
    while True:
        if max(promised, received) > limit_mb * 2**20:
            raise TooLargeError(
                f"The upload is larger than {limit_mb} MiB. Send only the series that the model "
                "needs, or raise SEGWRIGHT_MAX_UPLOAD_MB."
            )
        check_fits(max(promised, received), room)
        if not (chunk := _read()):
            break
        received += len(chunk)
        yield chunk
    if received < promised:
        raise InputError(f"The upload stopped after {received} of {promised} bytes. Send it again.")


def _read() -> bytes:
    try:
        return request.stream.read(CHUNK_BYTES)
    except Exception as error:  # gunicorn's errors for damaged chunks have no common base.
        raise InputError(
            "The upload stalled, or its encoding is damaged. Send it again."
        ) from error
