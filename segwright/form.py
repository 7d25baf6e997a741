"""A study's files as the body of a request."""

import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from segwright_shared.errors import InputError
from segwright_shared.inputs import Input


@contextmanager
def form_of(inputs: Sequence[Input]) -> Iterator[tuple[IO[bytes], str]]:
    """A multipart form in a temporary file, and its media type. A folder goes as a zip."""
    boundary = uuid.uuid4().hex
    with tempfile.TemporaryFile() as body:
        for each in inputs:
            field, name = quote(each.channel or "file", safe=""), quote(each.path.name)
            disposition = f"form-data; name*=UTF-8''{field}; filename*=UTF-8''{name}"
            body.write(f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode())
            with _content(each.path) as content:
                shutil.copyfileobj(content, body)
            body.write(b"\r\n")
        body.write(f"--{boundary}--\r\n".encode())
        yield body, f"multipart/form-data; boundary={boundary}"


def _content(path: Path) -> IO[bytes]:
    try:
        if not path.is_dir():
            return path.open("rb")
        content = tempfile.TemporaryFile()  # noqa: SIM115
        with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
            for file in sorted(filter(Path.is_file, path.rglob("*"))):
                archive.write(file, file.relative_to(path))
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    content.seek(0)
    return content
