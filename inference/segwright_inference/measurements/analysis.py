"""An analysis turns a mask into measurements, which every output presents in the same way."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning
from segwright_shared.labels import Label
from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.codes import Code


class Group(FrozenRecord):
    """What some measurements are of. `id` tracks them in a report, and `site` is their anatomy."""

    id: str
    title: str
    site: Code | None = None


class Measurement(FrozenRecord):
    """`value` is None where it cannot be trusted. `unit` is a key of `UNITS`.

    A table of measurements is headed by their `section`, with a row for each `title` and a column
    for each `group`. The `headline` ones come first.
    """

    name: str
    value: int | float | None
    unit: str
    code: Code | None
    title: str
    section: str
    group: Group
    headline: bool


@dataclass(frozen=True)
class Quantity:
    """Annotates a field of an `Analysis` as a measurement."""

    title: str
    unit: str
    code: Code | None
    group: Group
    headline: bool = False


class Phase(FrozenRecord):
    """A moment of a cine. `name` goes into file names. A plain volume has one, with no name."""

    number: int
    name: str = ""
    title: str = ""


class MeasuredMask(NamedTuple):
    """`curves_ml` has each label's volume by phase. `is_doubted` says that the scan is suspect."""

    mask: Volume
    labels: Sequence[Label]
    curves_ml: dict[str, np.ndarray]
    is_doubted: bool


class Analysis(FrozenRecord):
    """Its fields are a section of result.json."""

    title: ClassVar[str]
    prefix: ClassVar[str] = ""
    """Goes before a field's name, to make a measurement's name unique among all analyses."""
    invalidating: ClassVar[tuple[str, ...]] = ()
    """The codes of its warnings after which no measurement is given as a finding."""

    @classmethod
    @abstractmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        """None where it does not apply to these labels or this scan."""

    def measurements(self) -> Iterator[Measurement]:
        for name, field in type(self).model_fields.items():
            for quantity in (each for each in field.metadata if isinstance(each, Quantity)):
                value: Any = getattr(self, name)
                yield Measurement(
                    name=self.prefix + name, value=value, section=self.title, **vars(quantity)
                )

    def key_phases(self) -> list[Phase]:
        """The phases of a cine that it was measured in."""
        return []

    def main_label(self, labels: Sequence[Label]) -> Label | None:
        """The label whose largest and smallest phases are shown, where it has no key phases."""
        return None

    def doubts(self, label: Label) -> bool:
        """Whether this label's volume cannot be trusted, though the others' can."""
        return False

    def remarks(self) -> list[str]:
        """How it was measured."""
        return []
