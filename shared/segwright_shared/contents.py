"""The images in an input, told apart by content: NIfTI files, or else DICOM."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from segwright_shared.errors import InputError
from segwright_shared.members import Member, Members
from segwright_shared.nifti import is_nifti

if TYPE_CHECKING:
    from segwright_shared.dicom.catalogue import Catalogue

BARE_DICOM_STARTS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0")  # Files without a preamble.


def is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM" or head.startswith(BARE_DICOM_STARTS)


def _was_dicom(member: Member, head: bytes) -> bool:
    """A file that is cut or damaged before the end of its "DICM"."""
    is_preamble = bool(head) and not any(head[:128])
    return is_preamble or member.name.lower().endswith(".dcm")


@dataclass
class Contents:
    """In a folder or zip that holds DICOM, any NIfTI files beside it are ignored."""

    name: str
    niftis: list[Member] = field(default_factory=list)
    dicom: "Catalogue | None" = None

    @classmethod
    def of(cls, paths: Sequence[Path], members: Members) -> Self:
        names = [path.absolute().name for path in paths]
        contents = cls(", ".join(names) if len(names) <= 3 else f"the {len(names)} inputs")
        empty = [
            name
            for name, path in zip(names, paths, strict=True)
            if not contents._add(path, members)
        ]
        if empty and not (contents.niftis or contents.dicom):
            raise InputError(
                f"{empty[0]} is not NIfTI or DICOM, nor a folder or zip that holds them."
            )
        return contents

    @classmethod
    def found_in(cls, folder: Path, members: Members) -> Self:
        """Which may be nothing."""
        contents = cls(folder.name)
        contents._add(folder, members)
        return contents

    def _add(self, path: Path, members: Members) -> bool:
        niftis, has_dicom, ruins = [], False, 0
        for member, head in members.of(path):
            if is_dicom(head):
                self._catalogue().add(member, head)
                members.check(len(self._catalogue().frames), 0, member.within)
                has_dicom = True
            elif is_nifti(head):
                niftis.append(member)
            else:
                ruins += _was_dicom(member, head)
        if has_dicom:
            self._catalogue().unreadable += ruins
        else:
            self.niftis += niftis
        return has_dicom or bool(niftis)

    def _catalogue(self) -> "Catalogue":
        if self.dicom is None:
            from segwright_shared.dicom.catalogue import Catalogue

            self.dicom = Catalogue()
        return self.dicom
