"""`dataset add --labels FILE`: what the user says of labels and channels, over any inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.raw import RawDataset
from segwright_shared.errors import InputError
from segwright_shared.labels import Label
from segwright_shared.records import validation_message
from segwright_shared.user_files import read_yaml

SETTABLE = {
    "labels": ("name", "kind", "side", "ignored"),
    "channels": ("name", "modality", "contrast"),
}
SPELLINGS = {"none": None, "lesion": "lesions", "mri": "MR"} | {
    word.casefold(): word
    for word in (
        "organ",
        "lesions",
        "left",
        "right",
        "MR",
        "CT",
        "cine",
        "FLAIR",
        "T1",
        "T1c",
        "T2",
    )
}


def with_labels_file(raw: RawDataset, path: Path) -> RawDataset:
    content = read_yaml(path)
    try:
        sections = _fields(content, (*SETTABLE, "terms"), "the file")
        labels = _changed(raw.labels, [x.value for x in raw.labels], sections, "labels")
        channels = _changed(raw.channels, range(len(raw.channels)), sections, "channels")
    except ValidationError as error:
        raise InputError(f"{path}: {validation_message(error)}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    if all(label.ignored for label in labels):
        raise InputError(f"{path}: every label is ignored.")
    if not isinstance(terms := sections.get("terms", raw.terms), str | None):
        raise InputError(f"{path}: terms is the text of the data's licence and credit.")
    return replace(raw, labels=labels, channels=channels, terms=terms)


def _changed[T: (Label, Channel)](
    items: Sequence[T], numbers: Sequence[int], sections: Mapping[str, Any], section: str
) -> list[T]:
    """Each entry is under an item's number or name, and is a new name or a mapping of fields."""
    changed, entries = list(items), sections.get(section) or {}
    places = {item.name.casefold(): place for place, item in enumerate(items)}
    places |= {str(number): place for place, number in enumerate(numbers)}
    if not isinstance(entries, dict):
        raise ValueError(f"{section} needs a value or name before each entry, as in `1: liver`")
    for key, entry in entries.items():
        if (place := places.get(str(key).strip().casefold())) is None:
            known = ", ".join(f"{n} {item.name}" for n, item in zip(numbers, items, strict=True))
            raise ValueError(f"{key!r} is not among the dataset's {section}: {known}")
        given = {"name": entry} if isinstance(entry, str) else entry
        fields = {
            name: SPELLINGS.get(value.strip().casefold(), value.strip())
            if isinstance(value, str) and name != "name"
            else value
            for name, value in _fields(given, SETTABLE[section], f"{section}.{key}").items()
        }
        own = changed[place].model_dump(exclude_unset=True)
        changed[place] = type(changed[place]).model_validate(own | fields)
    if len({item.name.strip().casefold() for item in changed} - {""}) < len(changed):
        raise ValueError(f"each of the {section} needs a name of its own")
    return changed


def _fields(mapping: object, allowed: Sequence[str], what: str) -> dict[str, Any]:
    fields = (
        {str(k).strip().casefold(): v for k, v in mapping.items()}
        if isinstance(mapping, dict)
        else {}
    )
    if not fields or fields.keys() - set(allowed):
        raise ValueError(f"{what} takes the keys {', '.join(allowed)}, and no others")
    return fields
