"""The files of a dataset's folder, found whatever their letter case or compression."""

import os
import re
from collections import defaultdict
from pathlib import Path

from segwright_shared.errors import InputError
from segwright_shared.nifti import read_nifti
from segwright_shared.volume import Volume


def scan_key(name: str) -> str:
    """A scan's relative path in lower case, with no ending."""
    return re.sub(r"^\./|\.nii(\.gz)?$", "", name.strip().lower().replace("\\", "/"))


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: list[Path] = []
        for folder, children, names in os.walk(root, followlinks=True):
            children[:] = sorted(c for c in children if not c.startswith((".", "__MACOSX")))
            self.paths += [Path(folder, name) for name in sorted(names) if name[0] != "."]
        self.scans: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            if path.name.lower().endswith((".nii", ".nii.gz")):
                self.scans[self.key(path)].append(path)

    def key(self, path: Path) -> str:
        return scan_key(path.relative_to(self.root).as_posix())

    def named(self, name: str) -> list[Path]:
        return [path for path in self.paths if path.name.lower() == name]

    def read(self, key: str) -> Volume:
        if key not in self.scans:
            raise InputError(f"{key}.nii.gz is missing")
        first, *others = self.scans[key]
        volume = read_nifti(first)
        for other in others:
            if read_nifti(other).data.tobytes() != volume.data.tobytes():
                raise InputError(f"{first} and {other} differ; remove one")
        return volume


def read_files(files: Files, images: list[str], mask: str) -> tuple[list[Volume], Volume]:
    """A case's channels and mask. A 4D file holds several channels, as in the Decathlon."""
    volumes = [files.read(key) for key in images]
    channels = [Volume(data, volume.affine) for volume in volumes for data in volume.phases]
    return channels, files.read(mask)
