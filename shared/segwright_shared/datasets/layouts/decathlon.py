"""Folders described by a `dataset.json`: the Decathlon's layout, and nnU-Net's."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.files import Files, image_key, read_files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.errors import InputError
from segwright_shared.io.readers import IMAGE_FORMATS, has_image_suffix
from segwright_shared.labels import Label
from segwright_shared.records import validation_message


class Pair(BaseModel):
    image: str
    label: str


class Description(BaseModel):
    """The Decathlon maps a label's value to its name; nnU-Net, its name to its values."""

    channels: dict[int, str] = Field(
        validation_alias=AliasChoices("channel_names", "modality"), min_length=1
    )
    labels: dict[int, str] | dict[str, int | list[int]] = Field(union_mode="left_to_right")
    training: list[Pair] = []
    file_ending: str = ".nii.gz"
    licence: object = Field(
        default=None, validation_alias=AliasChoices("licence", "license", "Licence", "License")
    )
    reference: object = None
    citation: object = None

    @property
    def terms(self) -> str | None:
        given = {"licence": self.licence, "source": self.reference, "citation": self.citation}
        return (
            " ".join(
                f"Dataset's {key}: {str(text).strip('. ')}." for key, text in given.items() if text
            )
            or None
        )


def find_dataset(files: Files) -> RawDataset | None:
    found = files.named("dataset.json")
    if not found:
        return None
    path = min(found, key=lambda path: len(path.parts))
    if path.parent != files.root and len(found) > 1:
        raise InputError(f"{files.root} holds several datasets. Give one, such as {path.parent}.")
    files = Files(path.parent)
    try:
        description = Description.model_validate(json.loads(path.read_bytes()))
        labels = _labels(description)
    except ValidationError as error:
        if all(fault["loc"][:1] == ("labels",) for fault in error.errors()):
            example = '{"background": 0, "liver": 1}'
            raise InputError(f"{path}: labels need whole numbers, as in {example}.") from None
        raise InputError(f"{path}: {validation_message(error)}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    if not has_image_suffix(f".{description.file_ending}"):
        raise InputError(
            f"{path}: {description.file_ending} files are not read. Use {IMAGE_FORMATS}."
        )
    cases = []
    for image, mask in _pairs(description, files).items():
        numbered = [f"{image}_{number:04}" for number in sorted(description.channels)]
        images = [image] if image in files.images else numbered
        name = Path(image).name
        cases.append(RawCase(name, name, partial(read_files, files, images, mask)))
    layout = "Decathlon" if description.training else "nnU-Net"
    return RawDataset(layout, _channels(description), labels, cases, terms=description.terms)


def _pairs(description: Description, files: Files) -> dict[str, str]:
    """Each case's image, less its channel number, and its mask."""
    if description.training:
        return {image_key(pair.image): image_key(pair.label) for pair in description.training}
    masks = {key.removeprefix("labelstr/") for key in files.images if key.startswith("labelstr/")}
    images = {key.removeprefix("imagestr/") for key in files.images if key.startswith("imagestr/")}
    names = masks | {re.sub(r"_\d{4}$", "", image) for image in images - masks}
    return {f"imagestr/{name}": f"labelstr/{name}" for name in sorted(names)}


def _channels(description: Description) -> list[Channel]:
    names = [name.strip() for _, name in sorted(description.channels.items())]
    return [
        Channel(name=name if names.count(name) == 1 else f"{name}{n}", modality=_modality(name))
        for n, name in enumerate(names)
    ]


def _modality(name: str) -> Literal["MR", "CT"] | None:
    if re.search(r"(?<![a-z])(ct|cta|ncct|cect)(?![a-z])", name, re.IGNORECASE):
        return "CT"
    return "MR" if re.search(r"mr|t1|t2|flair|dwi|adc|cine", name, re.IGNORECASE) else None


def _labels(description: Description) -> list[Label]:
    names: dict[int, str] = {}
    for key, entry in description.labels.items():
        if isinstance(entry, str):
            names[int(key)] = entry.strip()
        elif str(key).lower() == "ignore":
            raise ValueError("partly labelled scans (the label 'ignore') cannot be trained on")
        elif len(values := [entry] if isinstance(entry, int) else entry) == 1:
            names[values[0]] = str(key).strip()
        else:  # A region is a union of labels, which are learnt one by one.
            names = {value: f"label_{value}" for value in values} | names
    names.pop(0, None)
    if not names or len(set(names.values())) < len(names):
        raise ValueError("it needs labels besides the background, each with a name of its own")
    return [Label(value=value, name=name) for value, name in sorted(names.items())]
