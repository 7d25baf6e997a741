"""A study's files as the body of a request."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from requests_toolbelt import MultipartEncoder

from segwright_shared.io.inputs import Input
from segwright_shared.io.members import files_of
from segwright_shared.io.voxels import with_partner


@contextmanager
def form_of(inputs: Sequence[Input]) -> Iterator[Callable[[], MultipartEncoder]]:
    """Yields a function that streams the form from its start. A folder goes as a zip."""
    inputs = [replace(each, path=path) for each in inputs for path in with_partner(each.path)]
    inputs = list(dict.fromkeys(inputs))
    with ExitStack() as stack:
        files = [stack.enter_context(_content(each.path)) for each in inputs]

        def form() -> MultipartEncoder:
            fields = []
            for each, file in zip(inputs, files, strict=True):
                file.seek(0)
                fields.append((each.channel or "file", (_text(each.path.name), file)))
            return MultipartEncoder(fields)

        yield form


def _content(path: Path) -> IO[bytes]:
    files = list(files_of(path))
    if not path.is_dir():
        return path.open("rb")
    content = tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
        numbers: dict[Path, int] = {}  # Folders' names can hold a patient's.
        for file in files:
            number = numbers.setdefault(file.parent, len(numbers))
            archive.write(file, f"{number}/{_text(file.name)}")
    return content


def _text(file_name: str) -> str:
    return os.fsencode(file_name).decode(errors="replace")
