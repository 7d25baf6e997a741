"""Received images, by study. A study is kept as long as its job, so that late images join it."""

import filecmp
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segwright_gateway.jobs.revisions import digest
from segwright_shared.atomic import sync
from segwright_shared.errors import InputError
from segwright_shared.io.contents import is_dicom
from segwright_shared.io.dicom import MANUFACTURER
from segwright_shared.io.dicom.catalogue import NOT_IMAGES, lacks_its_pixels
from segwright_shared.io.dicom.frames import Series
from segwright_shared.io.dicom.header import Attributes, read_header
from segwright_shared.io.members import HEAD_BYTES, Member
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.changes import mark_change
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import (
    PACS_HANDLED,
    PACS_IMAGES,
    PACS_PENDING,
    PACS_SENDERS,
    PACS_TAKEN,
    PACS_UNFINISHED,
    Workspace,
)

CHANGES = "pacs-inbox"
UNDEFINED_LENGTH = 0xFFFFFFFF
UNFINISHED_PATIENCE = 10  # Times `quiet_s`.
NO_TOKEN = "-"


@dataclass(frozen=True)
class Received:
    """One object. Our own results, and whatever is no scan, are not `is_wanted`."""

    path: Path
    study_uid: str
    sop_class: str
    uid: str
    patient: tuple[str, str]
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
            patient = Series.of(dataset).patient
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
        return cls(path, keys[0], keys[1], keys[2], patient, is_wanted)


class Arrival(StoredRecord):
    """Marks a study as having new images. The file's time is that of its last image.

    `patient` is a digest of that image's.
    """

    sender: str
    patient: str | None = None


class Inbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.pacs_inbox

    def store(self, received: Received, sender: str, token: str | None = None) -> None:
        """Move a file of the workspace in. It is on disk when this returns.

        `token` is the id of the one that it came with. An image that is there already, byte for
        byte, keeps its file, and so its study keeps its `job_id`.
        """
        if not received.is_wanted:
            return
        study = self.root / digest(received.study_uid)
        image = study / PACS_IMAGES / digest(received.uid)
        sync(received.path)
        with lock(self.workspace, "pacs-inbox", shared=True):
            if not (mark := study / PACS_SENDERS / (token or NO_TOKEN)).exists():
                self.workspace.pacs.mkdir(mode=0o700, exist_ok=True)
                for folder in (image.parent, mark.parent):
                    folder.mkdir(parents=True, exist_ok=True)
                mark.touch()
                for folder in mark.parents[:5]:
                    sync(folder)
            if not (image.exists() and filecmp.cmp(image, received.path, shallow=False)):
                received.path.replace(image)
                sync(image.parent)
            Arrival(sender=sender, patient=digest(received.patient)).write(study / PACS_PENDING)
        mark_change(self.workspace, CHANGES)

    def note_refusal(self, study_uid: str) -> None:
        """An image of this study was refused for now, and its sender will try again."""
        study = self.root / digest(study_uid)
        with suppress(OSError):
            os.utime(study / PACS_PENDING)
            self.wait_longer(study, _changed(study))

    def quiet(self, quiet_s: float) -> dict[Path, int]:
        """The studies with new images, but none for `quiet_s`; oldest first, each with its time."""
        times = {path.parent: 0 for path in self.root.glob(f"*/{PACS_TAKEN}")}
        for path in self.root.glob(f"*/{PACS_PENDING}"):
            changed_ns = _changed(path.parent)
            marker = path.with_name(PACS_UNFINISHED)
            is_unfinished = marker.exists() and marker.stat().st_mtime_ns == changed_ns
            times[path.parent] = changed_ns
            if not has_waited(changed_ns, quiet_s, is_unfinished):
                del times[path.parent]
        return dict(sorted(times.items(), key=lambda item: item[1]))

    def wait_longer(self, study: Path, changed_ns: int) -> None:
        """Mark a study as looking unfinished, until an image comes after `changed_ns`."""
        (study / PACS_UNFINISHED).touch()
        os.utime(study / PACS_UNFINISHED, ns=(changed_ns, changed_ns))

    @contextmanager
    def taking(self, study: Path) -> Iterator[Arrival]:
        """Mark a study as handled if the block succeeds, unless an image arrives meanwhile."""
        if (study / PACS_PENDING).exists():
            (study / PACS_PENDING).replace(study / PACS_TAKEN)
        yield Arrival.read(study / PACS_TAKEN)
        (study / PACS_TAKEN).replace(study / PACS_HANDLED)

    def expire(self, keep_s: float) -> None:
        for study in self.root.glob("[!.]*"):
            if time.time() - study.stat().st_mtime > keep_s:
                with lock(self.workspace, "pacs-inbox"):
                    if not ((study / PACS_PENDING).exists() or (study / PACS_TAKEN).exists()):
                        study.rename(self.root / f".{uuid.uuid4().hex}")
        for expired in self.root.glob(".*"):
            shutil.rmtree(expired)


def has_waited(changed_ns: int, quiet_s: float, is_unfinished: bool) -> bool:
    return time.time() - changed_ns / 1e9 >= quiet_s * (UNFINISHED_PATIENCE if is_unfinished else 1)


def job_id(study: Path) -> str:
    """The same for as long as no image is added to the study, or replaced by another."""
    images = sorted((study / PACS_IMAGES).iterdir())
    files = ((path.name, path.stat()) for path in images)
    return digest(study.name, [(name, file.st_ino, file.st_mtime_ns) for name, file in files])


def sole_token(study: Path) -> str | None:
    """The id of the token that sent every image, if one did. No other may see the study's job."""
    senders = [path.name for path in study.glob(f"{PACS_SENDERS}/*")]
    return senders[0] if len(senders) == 1 and senders != [NO_TOKEN] else None


def _changed(study: Path) -> int:
    return (study / PACS_PENDING).stat().st_mtime_ns
