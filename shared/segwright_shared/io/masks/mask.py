"""A mask that knows its structures' names, and how several that overlap become one."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import HIGHEST_VALUE, REST, Label, labels_of, values_by_name
from segwright_shared.metrics.masks import relabelled
from segwright_shared.vocabulary.names import name_key

Part = tuple[str, Any]
"""A structure's name, and an index of some of its voxels."""


@dataclass(frozen=True, eq=False)
class Mask(Volume):
    """`structures` has the values of each name. A value has several names where those overlap."""

    structures: Mapping[str, tuple[int, ...]] = field(default_factory=dict, kw_only=True)

    @property
    def labels(self) -> tuple[Label, ...]:
        """Empty if the file names nothing."""
        return tuple(labels_of(self.structures))

    def values_among(self, labels: Collection[Label]) -> dict[int, int]:
        """For each of its values whose names tell, that of the same thing among `labels`."""
        known = {name_key(name): set(values) for name, values in values_by_name(labels).items()}
        own = {name_key(name): values for name, values in self.structures.items()}
        rest_of = {x.value: name_key(x.name.removesuffix(REST)) for x in labels}
        found = {}
        for value in set().union(*own.values()):
            keys = [key for key, values in own.items() if value in values]
            fits = set.intersection(*(known.get(key, set()) for key in keys))
            if len(fits) == 1:
                found[value] = fits.pop()
            elif len(rests := [x for x in rest_of if x in fits and rest_of[x] in keys]) == 1:
                found[value] = rests[0]
        return found

    @classmethod
    def of(cls, volume: Volume, structures: Mapping[str, tuple[int, ...]]) -> Self:
        return cls(volume.data, volume.affine, volume.header, structures=structures)


def flattened(
    grid: Volume, values: Mapping[str, int], parts: Iterable[Part], phases: int = 1
) -> Mask:
    """One mask that loses nothing: each set of structures that share a voxel gets a value.

    Args:
        grid: What the parts index, with a fourth axis if there are several `phases`.
        values: Every structure, with the value that it should keep if it can.
        parts: Their voxels.
    """
    data = np.zeros((*grid.shape, phases)[: 3 + (phases > 1)], np.uint16, order="F")
    codes: dict[frozenset[str], int] = {frozenset(): 0}
    counts: Counter[frozenset[str]] = Counter()
    for name, voxels in parts:
        old, known = data[voxels], list(codes)
        new = np.zeros(len(known), np.uint16)
        for code, count in enumerate(np.bincount(old).tolist()):
            if count:
                if len(codes) > HIGHEST_VALUE // 2:
                    raise InputError("Its structures overlap in too many ways to be one mask.")
                new[code] = codes.setdefault(names := known[code] | {name}, len(codes))
                counts[known[code]] -= count
                counts[names] += count
        data[voxels] = new[old]
    numbers = numbered(values, +counts)
    data = relabelled(data, {code: numbers.get(names, 0) for names, code in codes.items()})
    data = data.astype(np.min_scalar_type(max(numbers.values(), default=0)), copy=False)
    return Mask(data, grid.affine, grid.header, structures=structures_of(values, numbers))


def numbered(
    values: Mapping[str, int], counts: Mapping[frozenset[str], int]
) -> dict[frozenset[str], int]:
    """A value for each set of structures that has voxels, and for each structure that has none.

    The largest set that a structure is the smallest of takes its value.
    """
    sizes = structure_sizes(counts)
    sets = sorted(counts, key=lambda names: (-counts[names], sorted(names)))
    wanted = {names: min(sorted(names), key=sizes.__getitem__) for names in sets}
    wanted |= {frozenset([name]): name for name in values if not sizes[name]}
    order, numbers, spare = (
        list(values),
        dict[frozenset[str], int](),
        max(values.values(), default=0),
    )
    for names in sorted(wanted, key=lambda names: order.index(wanted[names])):
        value = values[wanted[names]]
        numbers[names] = (spare := spare + 1) if value < 1 or value in numbers.values() else value
    if spare > HIGHEST_VALUE:
        raise InputError(f"It has the label value {spare}, and the highest is {HIGHEST_VALUE}.")
    return numbers


def structure_sizes(counts: Mapping[frozenset[str], int]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for names, count in counts.items():
        sizes.update(dict.fromkeys(names, count))
    return sizes


def structures_of(
    names: Iterable[str], numbers: Mapping[frozenset[str], int]
) -> dict[str, tuple[int, ...]]:
    return {name: tuple(sorted(v for of, v in numbers.items() if name in of)) for name in names}


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """By number. A name that is missing or repeated gets its number, so that none are merged."""
    texts = {n: "".join(filter(str.isprintable, x)).strip()[:200] for n, x in names.items()}
    counts = Counter(map(name_key, texts.values()))
    return {
        number: text if text and counts[name_key(text)] == 1 else f"{text or 'segment'}_{number}"
        for number, text in texts.items()
    }
