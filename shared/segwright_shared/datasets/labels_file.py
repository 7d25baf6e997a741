"""`dataset add --labels FILE`: what the user says of labels and channels, over any inference."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.labelling import renumbered
from segwright_shared.datasets.layouts.raw import RawDataset
from segwright_shared.errors import InputError
from segwright_shared.labels import IGNORE, Label, labels_of, regions_of
from segwright_shared.records import validation_message
from segwright_shared.user_files import read_yaml

SETTABLE = {
    "labels": ("name", "kind", "side", "ignored", "partial"),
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


@dataclass(frozen=True)
class LabelsFile:
    path: Path
    sections: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_yaml(path)
        with _naming(path):
            return cls(path, _fields(content, (*SETTABLE, "structures", "terms"), "the file"))

    @property
    def structures(self) -> dict[str, list[str]] | None:
        """From a list of names, or a mapping of each name to those that the masks have for it."""
        given = self.sections.get("structures")
        if given is None:
            return None
        entries = given if isinstance(given, dict) else dict.fromkeys(map(str, _list(given)), ())
        return {str(name).strip(): list(map(str, _list(x))) for name, x in entries.items()}

    def applied(self, raw: RawDataset) -> RawDataset:
        with _naming(self.path):
            entries, regions = _labels_and_regions(self.sections.get("labels") or {})
            raw = renumbered(raw, _values_by_name(entries))
            labels = _changed(raw.labels, [x.value for x in raw.labels], entries, "labels")
            labels = _with_regions(labels, regions)
            entries = self.sections.get("channels") or {}
            channels = _changed(raw.channels, range(len(raw.channels)), entries, "channels")
            if all(label.ignored or label.name.casefold() == IGNORE for label in labels):
                raise ValueError("every label is ignored")
            if not isinstance(terms := self.sections.get("terms", raw.terms), str | None):
                raise ValueError("terms is the text of the data's licence and credit")
        return replace(raw, labels=labels, channels=channels, terms=terms)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{path}: {validation_message(error)}.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None


def _list(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given] * (given is not None)


def _labels_and_regions(entries: Any) -> tuple[Any, dict[str, list[object]]]:
    """nnU-Net's form is taken too: a name before a value, or before the labels of a region."""
    if not isinstance(entries, dict):
        return entries, {}
    regions = {str(key).strip(): x for key, x in entries.items() if isinstance(x, list)}
    pairs = [
        (x, str(key)) if type(x) is int and not str(key).isdigit() else (key, x)
        for key, x in entries.items()
        if not isinstance(x, list)
    ]
    if len(labels := dict(pairs)) < len(pairs):
        raise ValueError("a label has two entries")
    return {key: x for key, x in labels.items() if str(key) != "0"}, regions


def _values_by_name(entries: Any) -> dict[str, int]:
    """Of the entries that put a name to a value."""
    names = {
        int(key): entry.get("name") if isinstance(entry, dict) else entry
        for key, entry in (entries.items() if isinstance(entries, dict) else ())
        if str(key).isdecimal()
    }
    return {name: value for value, name in names.items() if isinstance(name, str)}


def _with_regions(labels: list[Label], regions: Mapping[str, list[object]]) -> list[Label]:
    """A label that has no name yet is named for its regions."""
    values = {key: x.value for x in labels for key in (x.name.casefold(), str(x.value))}
    structures = dict(regions_of(labels))
    for name, members in regions.items():
        keys = [str(member).strip().casefold() for member in members]
        if not keys or not values.keys() >= set(keys) or name.casefold() in values:
            raise ValueError(f"the region {name} needs a name of its own, and a list of labels")
        structures[name] = tuple(values[key] for key in keys)
    within = set().union(*structures.values())
    for x in labels:
        if x.name != f"label_{x.value}" or x.value not in within:
            structures = {x.name: (x.value,)} | structures
    named = zip(labels, labels_of(structures), strict=True) if regions else ()
    return [_updated(x, new.model_dump(include={"name", "regions"})) for x, new in named] or labels


def _updated[T: (Label, Channel)](item: T, fields: Mapping[str, Any]) -> T:
    """What nobody has set stays unset, and so will be inferred."""
    return type(item).model_validate(item.model_dump(exclude_unset=True) | dict(fields))


def _changed[T: (Label, Channel)](
    items: Sequence[T], numbers: Sequence[int], entries: Any, section: str
) -> list[T]:
    """Each entry is under an item's number or name, and is a new name or a mapping of fields."""
    changed = list(items)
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
        changed[place] = _updated(changed[place], fields)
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
