"""A dataset's labels, found in its masks: by the names that they carry, or else by their values."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from segwright_shared.datasets.layouts.raw import RawCase, RawDataset, for_each, listed
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.masks.mask import Mask, numbered, structure_sizes, structures_of
from segwright_shared.io.masks.reading import as_mask
from segwright_shared.labels import HIGHEST_VALUE, MOST_LABELS, Label, labels_of
from segwright_shared.metrics.masks import relabelled, voxel_counts
from segwright_shared.vocabulary.names import is_placeholder, name_key

Wanted = Mapping[str, Sequence[str]]
"""The structures to keep, each with the other names that masks give it."""
Names = frozenset[str]

SLIVER_SHARE = 0.03
"""Outlines that cross by less than this share of the smaller structure were meant to touch."""


class Survey(NamedTuple):
    """One mask's values by name, and its voxels by value."""

    structures: Mapping[str, tuple[int, ...]]
    counts: Mapping[int, int]

    def names_of(self, value: int) -> Names:
        return frozenset(name for name, values in self.structures.items() if value in values)


def with_labels(raw: RawDataset, wanted: Wanted | None) -> RawDataset:
    if raw.labels and not wanted:
        cases = [replace(x, read=partial(_read_as_declared, x, raw.labels)) for x in raw.cases]
        return replace(raw, cases=cases)
    found = dict(zip(raw.cases, for_each(_survey, raw.cases), strict=True))
    surveys = {case: survey for case, survey in found.items() if isinstance(survey, Survey)}
    faults = [f"{case.id}: {fault}" for case, fault in found.items() if isinstance(fault, str)]
    raw = replace(raw, cases=list(surveys), faults=raw.faults + faults)
    plain = [case.id for case, survey in surveys.items() if survey.counts and not survey.structures]
    named = [survey for survey in surveys.values() if survey.structures]
    if wanted and plain:
        raise InputError(
            f"Structures are chosen by name, but the masks of {listed(plain)} have none."
        )
    if plain and named and _own_values(named) is None:
        raise InputError(
            f"Some masks name their labels, in more than one way, and those of {listed(plain)} "
            "do not. Save all in one format, or describe them in a dataset.json."
        )
    raw = (
        _by_name(raw, _renamed(surveys, wanted)) if named and not plain else _by_value(raw, surveys)
    )
    if len(raw.labels) > MOST_LABELS:
        raise InputError(
            f"The masks make {len(raw.labels)} labels, and the limit is {MOST_LABELS}. "
            "Choose some with `structures` in a file for --labels."
        )
    return raw


def renumbered(raw: RawDataset, values: Mapping[str, int]) -> RawDataset:
    """Where masks carry names, the structures that `values` names take those values."""
    wanted = {name_key(name): value for name, value in values.items() if not is_placeholder(name)}
    table = {x.value: wanted[key] for x in raw.labels if (key := name_key(x.name)) in wanted}
    if not table or not raw.is_by_name:
        return raw
    spare = max(*table.values(), *(label.value for label in raw.labels))
    for value in sorted({label.value for label in raw.labels} - table.keys()):
        table[value] = (spare := spare + 1) if value in table.values() else value
    labels = [
        Label.model_validate(x.model_dump(exclude_unset=True) | {"value": table[x.value]})
        for x in raw.labels
    ]
    cases = [
        replace(
            case,
            read=partial(_read_relabelled, case, table),
            undrawn=tuple(table[value] for value in case.undrawn or ()),
        )
        for case in raw.cases
    ]
    return replace(raw, labels=sorted(labels, key=lambda label: label.value), cases=cases)


def _survey(case: RawCase) -> Survey | str:
    try:
        mask = as_mask(case.read()[1], None, "Its mask")
    except InputError as error:
        return str(error)
    if (highest := mask.data.max()) > HIGHEST_VALUE:
        return f"its mask holds {highest}, and the highest label is {HIGHEST_VALUE}"
    return Survey(mask.structures, voxel_counts(mask.data))


def _by_value(raw: RawDataset, surveys: Mapping[RawCase, Survey]) -> RawDataset:
    kinds = {frozenset(survey.counts) for survey in surveys.values() if survey.counts}
    values = sorted(frozenset().union(*kinds))
    if kinds == {frozenset([1]), frozenset([255])}:
        cases = [replace(x, read=partial(_read_relabelled, x, {1: 1, 255: 1})) for x in raw.cases]
        note = "Some binary masks hold 1 and others 255. Both were read as 1."
        raw, values = replace(raw, cases=cases, notes=[*raw.notes, note]), [1]
    structures = {name: x for survey in surveys.values() for name, x in survey.structures.items()}
    for value in set(values).difference(*structures.values()):
        structures[raw.foreground * (len(values) == 1) or f"label_{value}"] = (value,)
    return replace(raw, labels=labels_of(structures))


def _renamed(surveys: Mapping[RawCase, Survey], wanted: Wanted | None) -> dict[RawCase, Survey]:
    """With one spelling of each name, and only the structures that are `wanted`."""
    spellings: dict[str, str] = {}
    for survey in sorted(surveys.values(), key=lambda survey: -len(survey.structures)):
        for name in survey.structures:
            spellings.setdefault(name_key(name), name)
    for name, others in (wanted or {}).items():
        if not any(name_key(each) in spellings for each in (name, *others)):
            known = ", ".join(list(spellings.values())[:MOST_LABELS])
            raise InputError(f"No mask has the structure {name!r}. They have: {known}.")
    if wanted:
        spellings = {name_key(x): name for name, others in wanted.items() for x in (name, *others)}
    renamed = {}
    for case, survey in surveys.items():
        structures: dict[str, tuple[int, ...]] = {}
        for name, values in survey.structures.items():
            if spelling := spellings.get(name_key(name)):
                structures[spelling] = tuple({*structures.get(spelling, ()), *values})
        renamed[case] = survey._replace(structures=structures)
    return renamed


def _by_name(raw: RawDataset, surveys: Mapping[RawCase, Survey]) -> RawDataset:
    """Each set of structures that share voxels is a label, and each structure a union of labels."""
    fullest_first = sorted(surveys.values(), key=lambda survey: -len(survey.structures))
    names = list(dict.fromkeys(name for survey in fullest_first for name in survey.structures))
    around = _surroundings(fullest_first)
    sets = {
        case: {v: own.union(*map(around, own)) for v in x.counts if (own := x.names_of(v))}
        for case, x in surveys.items()
    }
    counts: Counter[Names] = Counter()
    for case, by_value in sets.items():
        for value, own in by_value.items():
            counts[own] += surveys[case].counts[value]
    slivers = _slivers(counts)
    sizes = structure_sizes(counts)
    unused = [name for name in names if not sizes[name]]
    names = [name for name in names if sizes[name]]
    own_values = _own_values(fullest_first)
    values = {x: own_values.get(x, 0) if own_values else n for n, x in enumerate(names, 1)}
    numbers = numbered(values, {own: n for own, n in counts.items() if own not in slivers})
    cases = []
    for case, survey in surveys.items():
        table = dict.fromkeys(survey.counts, 0)
        table |= {value: numbers[slivers.get(own, own)] for value, own in sets[case].items()}
        drawn = set(survey.structures).union(*map(around, survey.structures))
        undrawn = tuple(value for own, value in numbers.items() if not own <= drawn)
        cases.append(replace(case, read=partial(_read_relabelled, case, table), undrawn=undrawn))
    crossings = sorted({" and ".join(sorted(own)) for own in slivers if len(own) > 1})
    notes = [
        *[f"Slight overlaps went to the smaller structure: {listed(crossings)}."] * bool(crossings),
        *[f"Empty in every mask, and left out: {listed(unused)}."] * bool(unused),
    ]
    labels = labels_of(structures_of(names, numbers))
    return replace(raw, labels=labels, cases=cases, notes=raw.notes + notes, is_by_name=True)


def _own_values(surveys: Sequence[Survey]) -> dict[str, int] | None:
    """The value of each name, if all the masks agree. A region has none."""
    pairs = {(name, x[0]) for each in surveys for name, x in each.structures.items() if len(x) == 1}
    values = dict(pairs)
    return values if len(pairs) == len(values) == len(set(values.values())) else None


def _surroundings(surveys: Sequence[Survey]) -> Callable[[str], set[str]]:
    """For a structure, those that it lies within wherever both are drawn."""
    shared: Counter[tuple[str, str]] = Counter()
    sizes = []
    for survey in surveys:
        counts: Counter[Names] = Counter()
        for value, count in survey.counts.items():
            counts[survey.names_of(value)] += count
        for own, count in counts.items():
            shared.update({(a, b): count for a in own for b in own - {a}})
        sizes.append(structure_sizes(counts))
    around: dict[str, set[str]] = {}
    for (inner, outer), count in shared.items():
        size, other = (
            sum(x[name] for x in sizes if x[inner] and x[outer]) for name in (inner, outer)
        )
        if count >= (1 - SLIVER_SHARE) * size and size <= other:
            around.setdefault(inner, set()).add(outer)
    return lambda name: around.get(name, set())


def _slivers(counts: Counter[Names]) -> dict[Names, Names]:
    """Each overlap that is too small to be a label, and the label that takes it."""
    sizes, slivers = structure_sizes(counts), dict[Names, Names]()
    for own, count in counts.items():
        smallest = min(sorted(own), key=sizes.__getitem__)
        if len(own) > 1 and count < SLIVER_SHARE * sizes[smallest]:
            main = max((other for other in counts if smallest in other), key=counts.__getitem__)
            slivers |= {own: main} if main != own else {}
    return {own: main for own, main in slivers.items() if main not in slivers}


def _read_relabelled(case: RawCase, table: Mapping[int, int]) -> tuple[list[Volume], Volume]:
    images, mask = case.read()
    return images, Volume(relabelled(as_mask(mask, None, "Its mask").data, table), mask.affine)


def _read_as_declared(case: RawCase, labels: Sequence[Label]) -> tuple[list[Volume], Volume]:
    """A mask that names its labels as the dataset does may number them as it likes."""
    images, mask = case.read()
    if isinstance(mask, Mask):
        mask = as_mask(mask, None, "Its mask")
        if (table := mask.values_among(labels)).keys() >= voxel_counts(mask.data).keys():
            return images, Volume(relabelled(mask.data, table), mask.affine)
    return images, mask
