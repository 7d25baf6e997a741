"""A study's files as the body of a request."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from requests_toolbelt import MultipartEncoder

from segwright_shared.errors import InputError
from segwright_shared.io.inputs import Input


@contextmanager
def form_of(inputs: Sequence[Input]) -> Iterator[Callable[[], MultipartEncoder]]:
    """Yields a function that streams the form from its start. A folder goes as a zip."""
    with ExitStack() as stack:
        files = [stack.enter_context(_content(each.path)) for each in inputs]

        def form() -> MultipartEncoder:
            fields = []
            for each, file in zip(inputs, files, strict=True):
                file.seek(0)
                name = os.fsencode(each.path.name).decode(errors="replace")
                fields.append((each.channel or "file", (name, file)))
            return MultipartEncoder(fields)

        yield form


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
    return content
