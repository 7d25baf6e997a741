"""The files of a dataset's folder, found whatever their letter case or compression."""

import re
from collections import defaultdict
from pathlib import Path

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.folders import distinct, files_under
from segwright_shared.io.readers import has_image_suffix, image_stem, read_image


def image_key(name: str) -> str:
    """An image's relative path in lower case, with no ending."""
    return image_stem(name.strip().lower().replace("\\", "/").removeprefix("./"))


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths = list(files_under(root, skip=r"\..*", needed=(".csv", ".json")))
        self.images: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            if has_image_suffix(path.name):
                self.images[self.key(path)].append(path)

    def key(self, path: Path) -> str:
        return image_key(path.relative_to(self.root).as_posix())

    def named(self, name: str) -> list[Path]:
        return distinct([path for path in self.paths if path.name.lower() == name])

    def matching(self, pattern: str) -> list[re.Match[str]]:
        """The images' keys that match. A folder that links give several names counts once."""
        matches = {
            paths[0]: match
            for key, paths in self.images.items()
            if (match := re.fullmatch(pattern, key))
        }
        return [matches[path] for path in distinct(matches)]

    def read(self, key: str) -> Volume:
        if key not in self.images:
            raise InputError(f"{key}.nii.gz is missing")
        first, *others = self.images[key]
        volume = read_image(first)
        for other in others:
            if read_image(other).data.tobytes() != volume.data.tobytes():
                raise InputError(f"{first} and {other} differ; remove one")
        return volume


def read_files(files: Files, images: list[str], mask: str) -> tuple[list[Volume], Volume]:
    """A case's channels and mask. A 4D file holds several channels, as in the Decathlon."""
    volumes = [files.read(key) for key in images]
    channels = [Volume(data, volume.affine) for volume in volumes for data in volume.phases]
    return channels, files.read(mask)
