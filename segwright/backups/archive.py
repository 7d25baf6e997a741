"""A backup is a tar file, which is written and read in one pass so that it can be piped."""

import lzma
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO

from segwright.backups.restoring import CHUNK_BYTES, damaged, unpack
from segwright.backups.snapshot import Entry, Hashed, Manifest, Snapshot
from segwright_shared.workspace.paths import Workspace


def write_backup(snapshot: Snapshot, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w|", bufsize=CHUNK_BYTES) as archive:
        for entry, content in snapshot:
            archive.addfile(entry, content)


def restore_backup(file: IO[bytes], workspace: Workspace) -> Manifest:
    """The file may have been compressed with gzip, bzip2 or xz."""
    try:
        return unpack(_entries(file), workspace)
    except tarfile.TarError, EOFError, zlib.error, lzma.LZMAError:
        raise damaged() from None


def _entries(file: IO[bytes]) -> Iterator[Entry]:
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for entry in archive:
            if entry.isdir():
                yield entry, None
            elif entry.isfile() and (content := archive.extractfile(entry)):
                yield entry, Hashed(content)
            else:
                raise damaged()
