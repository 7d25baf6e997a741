"""A `dataset.json`, as the Decathlon, nnU-Net or MONAI write it."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.labels import Label, labels_of
from segwright_shared.records import validation_message
from segwright_shared.user_files import read_json


class Pair(BaseModel):
    images: Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)] = (
        Field(validation_alias=AliasChoices("image", "images"), min_length=1)
    )
    label: str


class Description(BaseModel):
    """The Decathlon maps a label's value to its name; nnU-Net, its name to its values."""

    channels: dict[int, str] = Field(
        default={}, validation_alias=AliasChoices("channel_names", "modality")
    )
    labels: dict[int, str] | dict[str, int | list[int]] = Field(
        default={}, union_mode="left_to_right"
    )
    training: list[Pair] = []
    dataset: Annotated[
        dict[str, Pair], BeforeValidator(lambda x: {} if isinstance(x, str | None) else x)
    ] = {}
    file_ending: str = ".nii.gz"
    licence: object = Field(
        default=None, validation_alias=AliasChoices("licence", "license", "Licence", "License")
    )
    reference: object = None
    citation: object = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            description = cls.model_validate(read_json(path))
            if description.labels and not description.all_labels:
                raise ValueError("it needs labels besides the background")
            return description
        except ValidationError as error:
            if all(fault["loc"][:1] == ("labels",) for fault in error.errors()):
                example = '{"background": 0, "liver": 1}'
                raise InputError(f"{path}: labels need whole numbers, as in {example}.") from None
            raise InputError(f"{path}: {validation_message(error)}.") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from None

    @property
    def terms(self) -> str | None:
        given = {"licence": self.licence, "source": self.reference, "citation": self.citation}
        return (
            " ".join(
                f"Dataset's {key}: {str(text).strip('. ')}." for key, text in given.items() if text
            )
            or None
        )

    @property
    def all_channels(self) -> list[Channel]:
        names = [name.strip() for _, name in sorted(self.channels.items())]
        return [
            channel_called(name if names.count(name) == 1 else f"{name}{n}")
            for n, name in enumerate(names)
        ]

    @property
    def all_labels(self) -> list[Label]:
        """A list of values is a region, whose labels are learnt one by one."""
        structures = {}
        for key, entry in self.labels.items():
            name, values = (entry, int(key)) if isinstance(entry, str) else (str(key), entry)
            if name.strip() in structures:
                raise ValueError("each label needs a name of its own")
            structures[name.strip()] = set([values] if isinstance(values, int) else values) - {0}
        return labels_of(structures)


def channel_called(name: str) -> Channel:
    if re.search(r"(?<![a-z])(ct|cta|ncct|cect)(?![a-z])", name, re.IGNORECASE):
        return Channel(name=name, modality="CT")
    is_mr = re.search(r"mr|t1|t2|flair|dwi|adc|cine", name, re.IGNORECASE)
    return Channel(name=name, modality="MR" if is_mr else None)
