"""Received images, by study. A study is kept as long as its job, so that late images join it."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segwright_shared.atomic import sync
from segwright_shared.errors import InputError
from segwright_shared.io.contents import is_dicom
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.catalogue import NOT_IMAGES, lacks_its_pixels
from segwright_shared.io.dicom.header import Attributes, read_header
from segwright_shared.io.members import HEAD_BYTES, Member
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.changes import mark_change
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import PACS_IMAGES, PACS_PENDING, PACS_TAKEN, Workspace

CHANGES = "pacs-inbox"
UNDEFINED_LENGTH = 0xFFFFFFFF


def digest(*parts: object) -> str:
    """A safe file name for identifiers that a sender chose."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Received:
    """One object. Our own results, and whatever is no scan, are not `is_wanted`."""

    path: Path
    study_uid: str
    sop_class: str
    uid: str
    is_wanted: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        member = Member.at(path, "The object")
        head = member.read(HEAD_BYTES)
        try:
            dataset, pixels = read_header(member, head)
            values = Attributes(dataset)
            keys = [
                values.text(key) for key in ("StudyInstanceUID", "SOPClassUID", "SOPInstanceUID")
            ]
            is_scan = pixels is not None and values.text("Modality") not in NOT_IMAGES
            is_wanted = is_scan and values.text("Manufacturer") != MANUFACTURER
            is_whole = not lacks_its_pixels(values, pixels) and (
                pixels is None
                or pixels.length == UNDEFINED_LENGTH
                or pixels.offset == member.size_bytes  # A deflated file is read to its end.
                or pixels.offset + 8 + pixels.length <= member.size_bytes
            )
        except Exception:  # On a damaged header, pydicom raises errors of every type.
            is_whole = False
        if not (is_whole and is_dicom(head) and all(keys)):
            raise InputError("The object is not DICOM, or is damaged.")
        return cls(path, keys[0], keys[1], keys[2], is_wanted)


class Arrival(StoredRecord):
    """Marks a study as having new images. The file's time is that of its last image."""

    sender: str


class Inbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.pacs_inbox

    def store(self, received: Received, sender: str) -> None:
        """Move a file of the workspace in. It is on disk when this returns."""
        if not received.is_wanted:
            return
        study = self.root / digest(received.study_uid)
        sync(received.path)
        with lock(self.workspace, "pacs-inbox", shared=True):
            if not (study / PACS_IMAGES).exists():
                self.workspace.pacs.mkdir(mode=0o700, exist_ok=True)
                (study / PACS_IMAGES).mkdir(parents=True, exist_ok=True)
                for folder in study.parents[:3]:
                    sync(folder)
            received.path.replace(study / PACS_IMAGES / digest(received.uid))
            sync(study / PACS_IMAGES)
            Arrival(sender=sender).write(study / PACS_PENDING)
        mark_change(self.workspace, CHANGES)

    def quiet(self, quiet_s: float) -> list[Path]:
        """The studies with new images, but none for `quiet_s`; oldest first."""
        times = {path.parent: 0.0 for path in self.root.glob(f"*/{PACS_TAKEN}")}
        times |= {path.parent: path.stat().st_mtime for path in self.root.glob(f"*/{PACS_PENDING}")}
        return sorted(
            (study for study in times if time.time() - times[study] >= quiet_s),
            key=times.__getitem__,
        )

    @contextmanager
    def taking(self, study: Path) -> Iterator[Arrival]:
        """Mark a study as handled if the block succeeds, unless an image arrives meanwhile."""
        if (study / PACS_PENDING).exists():
            (study / PACS_PENDING).replace(study / PACS_TAKEN)
        yield Arrival.read(study / PACS_TAKEN)
        (study / PACS_TAKEN).unlink()

    def expire(self, keep_s: float) -> None:
        for study in self.root.glob("[!.]*"):
            if time.time() - study.stat().st_mtime > keep_s:
                with lock(self.workspace, "pacs-inbox"):
                    if not ((study / PACS_PENDING).exists() or (study / PACS_TAKEN).exists()):
                        study.rename(self.root / f".{uuid.uuid4().hex}")
        for expired in self.root.glob(".*"):
            shutil.rmtree(expired)
