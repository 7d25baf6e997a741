"""A consistent copy of a workspace that is in use, as a stream of tar entries.

Records are written whole, so three rules are enough:

- What refers to something is copied before it, so that every reference in the copy resolves.
- A part, such as one job, is listed again after it is copied, until no file has come or gone.
- A manifest comes last, and says which of the entries count.
"""

import hashlib
import io
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from tarfile import DIRTYPE, TarInfo
from typing import IO

from segwright_shared.errors import InputError
from segwright_shared.io.folders import unreadable
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import release

MANIFEST = "segwright-backup.json"


class Manifest(StoredRecord):
    """`entries` has each file's SHA-256, and None for each folder."""

    release: str
    entries: dict[str, str | None]


class Hashed:
    """A file that is hashed as it is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.sha256 = file, hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        self.sha256.update(chunk := self.file.read(size))
        return chunk


Entry = tuple[TarInfo, Hashed | None]


class Snapshot:
    """Each entry's `size` bytes must be read before the next entry is asked for."""

    def __init__(self, workspace: Workspace, with_jobs: bool = True) -> None:
        if not workspace.root.is_dir() or workspace.is_empty():
            raise InputError(f"The workspace {workspace.root} is empty. Check SEGWRIGHT_HOME.")
        self.workspace = workspace
        of_jobs = {workspace.jobs, workspace.pacs_inbox, workspace.pacs_outbox}
        self.left_out = set() if with_jobs else of_jobs
        self.hashes: dict[Path, str | None] = {}

    def __iter__(self) -> Iterator[Entry]:
        for part in self._parts():
            yield from self._settled(part)
        entries = {self.workspace.relative(path): sha256 for path, sha256 in self.hashes.items()}
        content = Manifest(release=release(), entries=entries).model_dump_json().encode()
        entry = TarInfo(MANIFEST)
        entry.size, entry.mtime = len(content), time.time()
        yield entry, Hashed(io.BytesIO(content))

    def _parts(self) -> Iterator[list[Path]]:
        at = self.workspace
        in_order = [at.pacs_inbox, at.pacs_outbox, at.pacs_receipts, at.jobs, at.searches]
        for folder in in_order:
            if folder not in self.left_out:
                yield from ([path] for path in sorted(_children(folder)))
        together = [at.model_names, at.models], [at.first_token, at.tokens]
        yield from together
        done = {at.pacs, *in_order, *together[0], *together[1]}
        yield from ([path] for path in at.contents() if path not in done)

    def _settled(self, part: list[Path]) -> Iterator[Entry]:
        copied: dict[Path, tuple[int, ...]] = {}
        listed = _listing(part)
        while copied.keys() != listed.keys():
            for path in copied.keys() - listed.keys():
                del copied[path], self.hashes[path]
            for path, version in listed.items():
                if copied.get(path) != version:
                    try:
                        yield from self._entry(path)
                    except FileNotFoundError:
                        continue
                    except PermissionError as error:
                        raise unreadable(path, error) from None
                    copied[path] = version
            listed = _listing(part)

    def _entry(self, path: Path) -> Iterator[Entry]:
        entry = TarInfo(self.workspace.relative(path))
        if path.is_dir():
            entry.type, entry.mode = DIRTYPE, stat.S_IMODE(path.stat().st_mode)
            yield entry, None
            self.hashes[path] = None
            return
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            entry.size, entry.mtime = status.st_size, status.st_mtime
            entry.mode = stat.S_IMODE(status.st_mode)
            yield entry, (content := Hashed(file))
        self.hashes[path] = content.sha256.hexdigest()


def _listing(paths: list[Path]) -> dict[Path, tuple[int, ...]]:
    """Every file and folder at or below `paths`, with what changes when it is rewritten."""
    found: dict[Path, tuple[int, ...]] = {}
    for path in paths:
        try:
            status = path.stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not path.is_symlink():
                continue
            raise unreadable(path, error) from None
        if stat.S_ISDIR(status.st_mode):
            found |= {path: ()} | _listing(sorted(_children(path)))
        elif stat.S_ISREG(status.st_mode):
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return found


def _children(folder: Path) -> list[Path]:
    try:
        return [p for p in folder.iterdir() if p.name[0] != "." and p.name != "lost+found"]
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not folder.is_symlink():
            return []
        raise unreadable(folder, error) from None
