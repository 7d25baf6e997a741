"""The images in an input, told apart by content: whole images in single files, or else DICOM."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from segwright_shared.errors import InputError
from segwright_shared.io.members import Member, Members
from segwright_shared.io.readers import OTHER_FORMATS, reader_for
from segwright_shared.io.voxels import header_file, without_voxel_files

if TYPE_CHECKING:
    from segwright_shared.io.dicom.catalogue import Catalogue

BARE_DICOM_STARTS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0")  # Files without a preamble.


def is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM" or head.startswith(BARE_DICOM_STARTS)


def _is_damaged_dicom(member: Member, head: bytes) -> bool:
    """A file that is cut or damaged before the end of its "DICM"."""
    is_preamble = bool(head) and not any(head[:128])
    return is_preamble or member.name.lower().endswith(".dcm")


@dataclass
class Contents:
    """In a folder or zip that holds DICOM, any other images beside it are ignored."""

    name: str
    images: list[Member] = field(default_factory=list)
    dicom: Catalogue | None = None

    @classmethod
    def of(cls, paths: Sequence[Path], members: Members) -> Self:
        paths = without_voxel_files(paths)
        names = [path.absolute().name for path in paths]
        contents = cls(", ".join(names) if len(names) <= 3 else f"the {len(names)} inputs")
        empty = [
            name
            for name, path in zip(names, paths, strict=True)
            if not contents._add(path, members)
        ]
        if empty and not (contents.images or contents.dicom):
            raise InputError(
                f"{empty[0]} is not NIfTI or DICOM, nor one of {OTHER_FORMATS}, nor a folder or "
                "zip that holds them."
            )
        return contents

    @classmethod
    def found_in(cls, folder: Path, members: Members) -> Self:
        """Unlike `of`, this does not refuse a folder that holds no image."""
        contents = cls(folder.name)
        contents._add(folder, members)
        return contents

    def _add(self, path: Path, members: Members) -> bool:
        images, has_dicom, damaged = [], False, 0
        for member, head in members.of(path):
            if head[128:132] != b"DICM" and (header := header_file(member)):
                # Voxels may start with any bytes. In a folder or zip, their header comes up too.
                images += [header] * (member.shown == path.name)
            elif is_dicom(head):
                self._catalogue().add(member, head)
                members.check(len(self._catalogue().frames), 0, member.within)
                has_dicom = True
            elif reader_for(head):
                images.append(member)
            else:
                damaged += _is_damaged_dicom(member, head)
        if has_dicom:
            self._catalogue().unreadable += damaged
        else:
            self.images += images
        return has_dicom or bool(images)

    def _catalogue(self) -> Catalogue:
        if self.dicom is None:
            from segwright_shared.io.dicom.catalogue import Catalogue

            self.dicom = Catalogue()
        return self.dicom
