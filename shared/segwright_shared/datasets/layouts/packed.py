"""A dataset as one small file, to carry to another machine. Images are cut to 8 bits."""

from functools import partial
from pathlib import Path
from zipfile import ZIP_LZMA, BadZipFile, ZipFile

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label
from segwright_shared.models.preprocessing import measure_intensities

UNLABELLED = -1


def pack_dataset(datasets: DatasetRegistry, name: str, path: Path) -> None:
    dataset = datasets.get(name)
    with staged(path) as draft, ZipFile(draft, "w", ZIP_LZMA) as archive:
        archive.writestr("dataset.json", dataset.model_dump_json())
        for number, case in enumerate(dataset.cases):
            study, mask = datasets.read_case(dataset, case)
            images, ranges = [], []
            for volume, channel in zip(study.channels, dataset.channels, strict=True):
                scale = channel.intensities or measure_intensities(volume.data, clip_percent=0.1)
                ranges.append((scale.low, scale.high))
                images.append(np.interp(volume.data, ranges[-1], (0, 255)).round().astype(np.uint8))
            arrays = {"images": images, "ranges": ranges, "mask": mask.data, "affine": mask.affine}
            if mask.unlabelled is not None:
                arrays["mask"] = np.where(mask.unlabelled, np.int32(UNLABELLED), mask.data)
            for key, array in arrays.items():
                with archive.open(f"{number}_{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asfortranarray(array))


def open_packed(path: Path) -> RawDataset:
    try:
        with ZipFile(path) as archive:
            dataset = Dataset.model_validate_json(archive.read("dataset.json"))
    except BadZipFile, KeyError, ValueError:
        raise InputError(
            f"{path} is a file, but not one from `segwright dataset pack`. Give a folder."
        ) from None
    cases = [
        RawCase(
            case.id,
            case.patient,
            partial(_read_case, path, number),
            case.source,
            unlabelled=UNLABELLED,
            undrawn=case.undrawn,
        )
        for number, case in enumerate(dataset.cases)
    ]
    return RawDataset(
        f"{dataset.layout}, packed",
        list(dataset.channels),
        [_stated(label) for label in dataset.labels],
        cases,
        terms=dataset.terms,
    )


def _stated(label: Label) -> Label:
    """A label that had no side is looked at anew, since its place may still forbid mirroring."""
    return Label.model_validate(label.model_dump(exclude_unset=True, exclude_none=True))


def _read_case(path: Path, number: int) -> tuple[list[Volume], Volume]:
    try:
        with np.load(path) as stored:
            keys = ("images", "ranges", "mask", "affine")
            images, ranges, mask, affine = (stored[f"{number}_{key}"] for key in keys)
    except Exception as error:
        raise InputError(f"{path} is damaged: {error}") from None
    volumes = [
        Volume(np.interp(image, (0, 255), limits), affine)
        for image, limits in zip(images, ranges, strict=True)
    ]
    return volumes, Volume(mask, affine)
