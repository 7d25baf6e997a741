"""The files of a dataset's folder, found whatever their letter case or compression."""

import os
import re
from collections import defaultdict
from pathlib import Path

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.folders import distinct, files_under
from segwright_shared.io.nrrd import is_slicers
from segwright_shared.io.readers import has_image_suffix, image_stem, read_image


def image_key(name: str) -> str:
    """An image's relative path in lower case, with no ending."""
    return image_stem(name.strip().lower().replace("\\", "/").removeprefix("./"))


class Files:
    """`ending` is the one that a missing image is said to have."""

    def __init__(self, root: Path, ending: str = ".nii.gz") -> None:
        self.root, self.ending = root, ending
        self.paths = list(files_under(root, skip=r"\..*", needed=(".csv", ".json")))
        self.images: dict[str, list[Path]] = defaultdict(list)
        scans = (x for x in self.paths if has_image_suffix(x.name) and not is_slicers(x.name))
        self.scan_keys = {image_key(path.relative_to(root).as_posix()) for path in scans}
        for path in self.paths:
            if has_image_suffix(path.name):
                self.images[self.key(path)].append(path)

    def key(self, path: Path) -> str:
        """`scan.seg.nrrd` is no copy of the `scan.nrrd` beside it."""
        key = image_key(path.relative_to(self.root).as_posix())
        return f"{key}.seg" if is_slicers(path.name) and key in self.scan_keys else key

    def key_of(self, stated: str) -> str:
        """For a path in a description, which may lead out of the folder."""
        key, path = image_key(stated), self.root / stated.strip().replace("\\", "/")
        key += ".seg" * (is_slicers(path.name) and f"{key}.seg" in self.images)
        if key not in self.images and os.path.isfile(path):  # noqa: PTH113 (it never raises)
            self.images[key] = [path]
        return key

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
            raise InputError(f"{key}{self.ending} is missing")
        first, *others = self.images[key]
        volume = read_image(first)
        for other in others:
            if read_image(other).data.tobytes() != volume.data.tobytes():
                raise InputError(f"{first} and {other} differ; remove one")
        return volume


def read_files(files: Files, images: list[str], mask: str) -> tuple[list[Volume], Volume]:
    volumes = [files.read(key) for key in images]
    return with_channels(volumes, files.read(mask))


def with_channels(images: list[Volume], mask: Volume) -> tuple[list[Volume], Volume]:
    """A fourth axis holds channels, as in the Decathlon, unless the mask has phases too."""
    if mask.is_cine:
        return images, mask
    return [Volume(data, image.affine) for image in images for data in image.phases], mask
