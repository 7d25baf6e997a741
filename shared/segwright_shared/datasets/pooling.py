"""Several folders as one dataset, such as one from each centre."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from segwright_shared.datasets.layouts.raw import RawDataset
from segwright_shared.errors import InputError
from segwright_shared.vocabulary.names import is_placeholder, name_key, structure_named


def pooled(sources: Mapping[Path, RawDataset]) -> RawDataset:
    """Cases that share a name get their folder's before it.

    Patients who share a name stay one patient: at worst, that keeps two people in one split.
    """
    first_path, first = max(sources.items(), key=lambda source: len(source[1].labels))
    for path, other in sources.items():
        for meaning, fits in (
            (_labels, _labels(other).items() <= _labels(first).items()),
            (_channels, _channels(other) == _channels(first)),
        ):
            if not fits:
                raise InputError(
                    f"{first_path} has {meaning(first)}, but {path} has {meaning(other)}. "
                    "Folders of one dataset need the same labels and channels."
                )
    sources = _with_labels_of(first, sources)
    names = [path.resolve().name for path in sources]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
    raws = dict(zip(names, sources.values(), strict=True))
    counts = Counter(id for raw in raws.values() for id in {case.id for case in raw.cases})
    return replace(
        sources[first_path],
        layout=", ".join(dict.fromkeys(raw.layout for raw in raws.values())),
        cases=[
            replace(case, id=f"{name}/" * (counts[case.id] > 1) + case.id, source=name)
            for name, raw in raws.items()
            for case in raw.cases
        ],
        faults=[f"{name}: {fault}" for name, raw in raws.items() for fault in raw.faults],
        notes=[f"{name}: {note}" for name, raw in raws.items() for note in raw.notes],
        terms=" ".join(dict.fromkeys(raw.terms for raw in raws.values() if raw.terms)) or None,
    )


def _with_labels_of(fullest: RawDataset, raws: Mapping[Path, RawDataset]) -> dict[Path, RawDataset]:
    """A named label that a folder does not have was not drawn there."""
    named = [label.value for label in fullest.labels if not is_placeholder(label.name)]
    lacking = {path: [x for x in named if x not in _labels(raw)] for path, raw in raws.items()}
    if not (partial := set().union(*lacking.values())):
        return dict(raws)
    labels = [
        x.model_copy(update={"partial": True})
        if x.value in partial and "partial" not in x.model_fields_set
        else x
        for x in fullest.labels
    ]
    return {
        path: replace(
            raw,
            labels=labels,
            cases=[replace(x, undrawn=(*(x.undrawn or ()), *lacking[path])) for x in raw.cases],
        )
        for path, raw in raws.items()
    }


def _labels(raw: RawDataset) -> dict[int, str]:
    return {x.value: structure_named(x.name) or name_key(x.name) for x in raw.labels}


def _channels(raw: RawDataset) -> list[str]:
    return [channel.shows for channel in raw.channels]
