"""A prediction numbered as its reference is: by name where both have names, else by value."""

from typing import NamedTuple

from segwright_shared.io.masks.mask import Mask
from segwright_shared.labels import IGNORE
from segwright_shared.metrics.masks import among, label_values, relabelled
from segwright_shared.vocabulary.names import is_placeholder, name_key


class Match(NamedTuple):
    """Two masks with the same `structures`. `notes` say what was left out, or matched in doubt."""

    prediction: Mask
    reference: Mask
    notes: list[str]


def matched(prediction: Mask, reference: Mask) -> Match:
    """Of two masks on one grid. What the reference marks `ignore` is erased from both."""
    prediction, reference = _without_ignore(prediction, reference)
    spellings = {name_key(x): x for x in reference.structures if not is_placeholder(x)}
    if any(name_key(name) in spellings for name in prediction.structures):
        return _by_name(prediction, reference, spellings)
    found, true = (
        {x.value: x.name for x in mask.labels if not is_placeholder(x.name)}
        for mask in (prediction, reference)
    )
    notes = [
        f"No names agree, so {found[value]} was scored against {true[value]}, by their value."
        for value in sorted(found.keys() & true.keys())
    ]
    names = (reference if true or not found else prediction).structures
    return Match(Mask.of(prediction, names), Mask.of(reference, names), notes)


def _without_ignore(prediction: Mask, reference: Mask) -> tuple[Mask, Mask]:
    ignored = [
        v for name, x in reference.structures.items() if name.casefold() == IGNORE for v in x
    ]
    if not ignored:
        return prediction, reference
    drawn = ~among(reference.data, ignored)

    def erased(mask: Mask) -> Mask:
        structures = {name: x for name, x in mask.structures.items() if name.casefold() != IGNORE}
        return Mask(mask.data * drawn, mask.affine, structures=structures)

    return erased(prediction), erased(reference)


def _by_name(prediction: Mask, reference: Mask, spellings: dict[str, str]) -> Match:
    """A reference that names its structures says nothing of any others, so they are not scored."""
    shared, notes = {}, []
    present = set(label_values(prediction.data).tolist())
    unclaimed = {
        values: name
        for name, values in reference.structures.items()
        if name_key(name) not in map(name_key, prediction.structures)
    }
    for name, values in prediction.structures.items():
        rival = unclaimed.get(values, "") if len(values) == 1 else ""
        if spelling := spellings.get(name_key(name)):
            shared[spelling] = values
        elif rival and (is_placeholder(name) or is_placeholder(rival)):
            shared[rival] = values
    table = Mask.of(prediction, shared).values_among(reference.labels)
    structures, spare = dict(reference.structures), max(x.value for x in reference.labels)
    for label in prediction.labels:
        names = [name for name, values in shared.items() if label.value in values]
        if not names:
            table[label.value] = 0
            if label.value in present:
                notes.append(f"{label.name} was not scored where the reference does not name it.")
        elif label.value not in table:
            table[label.value] = spare = spare + 1
            structures |= {name: (*structures[name], spare) for name in names}
    data = relabelled(prediction.data, table)
    return Match(
        Mask(data, prediction.affine, structures=structures),
        Mask.of(reference, structures),
        notes,
    )
