"""What says which study a job is of: a label, and the study's own description.

Either can name a patient. So each is a text file beside the scan, and in no record or log.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path, PurePosixPath

from pydicom import Dataset

from segwright_shared.atomic import staged

MAX_LENGTH = 200
MAX_NAMED_FILES = 4


def label_of_files(names: Sequence[str]) -> str:
    """A few files are called by their names, and more by the folder that they share."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in names]
    shared = []
    for parts in zip(*(path.parent.parts for path in paths), strict=False):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    named = ", ".join(path.name for path in paths) if len(paths) <= MAX_NAMED_FILES else ""
    return "/".join(filter(None, [*shared, named]))


def description_of(header: Dataset) -> str:
    """The study's date, description and accession number."""

    def text(keyword: str) -> str:
        with suppress(Exception):  # pydicom fails on a damaged value in many ways.
            return str(header.get(keyword) or "").strip()
        return ""

    day = ""
    with suppress(ValueError):
        day = str(date.fromisoformat(text("StudyDate").replace(".", "")))
    return " · ".join(filter(None, (day, text("StudyDescription"), text("AccessionNumber"))))


def write_name(path: Path, text: str) -> None:
    """Nothing is kept of one that is empty."""
    if line := "".join(filter(str.isprintable, " ".join(text.split())))[:MAX_LENGTH]:
        with staged(path) as draft:
            draft.write_text(line, encoding="utf-8")
    else:
        path.unlink(missing_ok=True)


def read_name(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""
