"""The files inside an input: a single file, a folder or a zip. Nothing is unpacked onto disk."""

import io
import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Self

from segwright_shared.errors import InputError
from segwright_shared.input_limits import check_files
from segwright_shared.io.folders import LITTER, files_under, is_folder

ZIP_MAGICS = (b"PK\3\4", b"PK\5\6")
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError)
MAX_ZIP_DEPTH = 6
LONGEST_ENTRY_BYTES = 512
HEAD_BYTES = 2**14


@dataclass(frozen=True, eq=False)
class Member:
    """`within` is the name of the input that it belongs to.

    A name from inside a zip may be a patient's, so messages give `shown` in its place. `beside`
    finds another file of its folder by name.
    """

    name: str
    shown: str
    within: str
    size_bytes: int
    opener: Callable[[], IO[bytes]]
    beside: Callable[[str], Member | None]

    @classmethod
    def at(cls, path: Path, within: str) -> Self:
        def beside(name: str) -> Member | None:
            stem, dot, suffix = name.rpartition(".")
            for spelling in (name, stem + dot + suffix.upper(), name.lower(), name.upper()):
                if os.path.isfile(other := path.parent / spelling):  # noqa: PTH113 (it never raises)
                    return cls.at(other, within)
            return None

        size_bytes = path.stat().st_size
        return cls(path.name, path.name, within, size_bytes, lambda: path.open("rb"), beside)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as file:
                yield file
        except PermissionError:
            raise InputError(
                f"{self.within} cannot be read: permission denied to user id {os.geteuid()}."
            ) from None
        except (*ZIP_FAULTS, EOFError, OSError, UnicodeError):
            raise _damaged(self.within) from None

    def read(self, size_bytes: int | None = None) -> bytes:
        with self.open() as file:
            return file.read(self.size_bytes + 1 if size_bytes is None else size_bytes)


class Members:
    """Lists inputs within the limits. Their zips stay open until `archives` is closed."""

    def __init__(self, archives: ExitStack, *, is_limited: bool = True) -> None:
        self.archives, self.is_limited = archives, is_limited
        self.count = 0
        self.size_bytes = 0

    def of(self, path: Path) -> Iterator[tuple[Member, bytes]]:
        """Each file, with its first `HEAD_BYTES`."""
        within = path.absolute().name
        return self._expanded((Member.at(file, within) for file in files_of(path)), depth=0)

    def check(self, count: int, size_bytes: int, what: str) -> None:
        """The limits are a study's; a dataset holds many."""
        if self.is_limited:
            check_files(count, size_bytes, what)

    def _expanded(self, members: Iterator[Member], depth: int) -> Iterator[tuple[Member, bytes]]:
        for member in [self._counted(member) for member in members]:
            head = member.read(HEAD_BYTES)
            if not head.startswith(ZIP_MAGICS):
                yield member, head
            elif depth < MAX_ZIP_DEPTH:
                yield from self._expanded(self._zipped(member, depth), depth + 1)
            else:
                raise InputError(f"{member.within} holds zips nested too deeply. Unpack them.")

    def _counted(self, member: Member) -> Member:
        self.count += 1
        self.size_bytes += member.size_bytes
        self.check(self.count, self.size_bytes, member.within)
        return member

    def _zipped(self, member: Member, depth: int) -> Iterator[Member]:
        # Seeking backwards in a zipped file starts it again, so a zip in a zip is held in memory.
        file = io.BytesIO(member.read()) if depth else self.archives.enter_context(member.opener())
        try:
            entries, directory_bytes = _declared_directory(file)
            self.check(directory_bytes // LONGEST_ENTRY_BYTES, 0, member.within)
            archive = self.archives.enter_context(zipfile.ZipFile(file))
        except (*ZIP_FAULTS, OSError, ValueError, struct.error):
            raise _damaged(member.within) from None
        # zipfile quietly skips the entries that a damaged one swallows.
        if entries not in (len(archive.infolist()) % 2**16, 0xFFFF):
            raise _damaged(member.within)
        found: dict[tuple[PurePosixPath, str], Member] = {}

        def beside(folder: PurePosixPath, name: str) -> Member | None:
            return found.get((folder, name.lower()))

        for number, entry in enumerate(archive.infolist(), 1):
            path = PurePosixPath(entry.filename.replace("\\", "/"))
            if entry.flag_bits & 1:
                raise InputError(f"{member.within} is encrypted. Zip it without a password.")
            if entry.header_offset < 0:
                raise _damaged(member.within)
            is_litter = any(map(LITTER.fullmatch, path.parts))
            if (entry.file_size or not entry.is_dir()) and not is_litter:
                shown = f"File {number} of {member.within}"
                ways = partial(archive.open, entry), partial(beside, path.parent)
                inner = Member(path.name, shown, member.within, entry.file_size, *ways)
                found[path.parent, path.name.lower()] = inner
                yield inner


def files_of(path: Path) -> Iterator[Path]:
    """The files of one input of a study."""
    if not is_folder(path) and not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    return files_under(path, repeats=False)


def _declared_directory(file: IO[bytes]) -> tuple[int, int]:
    """The count of entries and the size of their directory, from the zip's last record."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16 - 22))
    tail = file.read()
    entries, size_bytes = struct.unpack_from("<HI", tail, tail.rindex(ZIP_MAGICS[1]) + 10)
    return entries, size_bytes if size_bytes < 0xFFFFFFFF else 0  # Zip64 keeps it elsewhere.


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is damaged or cut short. Copy or export it again.")
