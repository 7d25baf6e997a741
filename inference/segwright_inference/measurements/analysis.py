"""An analysis turns a mask into measurements, which every output presents in the same way."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field

from segwright_inference.measurements.vitals import Vitals
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Omission, ResultWarning
from segwright_shared.labels import Label
from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.codes import Code

Modifiers = tuple[tuple[Code, Code], ...]
"""Pairs of a concept and its value, which narrow what a measurement's code means."""


class Group(FrozenRecord):
    """What some measurements are of. `id` tracks them in a report, and `site` is their anatomy."""

    id: str
    title: str
    site: Code | None = None


class Measurement(FrozenRecord):
    """`value` is None where it cannot be trusted. `unit` is a key of `UNITS`.

    A table of measurements is headed by their `section`, with a row for each `title` and a column
    for each `group`. The `headline` ones come first. A `caveat` says why a value is less firm.
    `general_code` names the quantity whatever it is of, so that it can head a column of several.
    """

    name: str
    value: int | float | None
    unit: str
    code: Code | None
    modifiers: Modifiers = Field(default=(), exclude=True)
    general_code: Code | None = Field(default=None, exclude=True)
    title: str
    section: str
    group: Group
    headline: bool = False
    caveat: str | None = None


@dataclass(frozen=True)
class Quantity:
    """Annotates a field of an `Analysis` as a measurement.

    One with a `section` of its own is a supplement, and is listed only where it has a value.
    """

    title: str
    unit: str
    code: Code | None
    group: Group
    headline: bool = False
    section: str | None = None
    modifiers: Modifiers = ()
    general_code: Code | None = None


class PolarMap(FrozenRecord):
    """One quantity in many `regions`, which is drawn as a bullseye.

    `rings` count the regions from the outermost. Each ring starts at the top and goes
    anticlockwise, past the four `sides`. Colours span `scale`.
    """

    name: str
    title: str
    unit: str
    code: Code
    modifiers: Modifiers = Field(default=(), exclude=True)
    scale: tuple[float, float]
    sides: tuple[str, str, str, str]
    rings: tuple[int, ...]
    regions: tuple[str, ...]
    sites: tuple[Code, ...] = Field(exclude=True)
    values: tuple[float, ...] = ()

    def measurements(self) -> Iterator[Measurement]:
        """They are named by their regions' numbers."""
        regions = zip(self.regions, self.sites, self.values, strict=True)
        for number, (region, site, value) in enumerate(regions, 1):
            yield Measurement(
                name=f"{self.name}_{number}",
                value=value,
                unit=self.unit,
                code=self.code,
                modifiers=self.modifiers,
                title=self.title,
                section=self.title,
                group=Group(id=site.meaning, title=region, site=site),
            )


class Phase(FrozenRecord):
    """A moment of a cine. `name` goes into file names. A plain volume has one, with no name."""

    number: int
    name: str = ""
    title: str = ""
    code: Code | None = Field(default=None, exclude=True)


class Finding(NamedTuple):
    """One of many things of a kind, such as a lesion. `text` says what its numbers do not."""

    group: Group
    measurements: list[Measurement]
    text: str


class Prior(NamedTuple):
    """An earlier scan's first channel and its mask, in the later one's patient coordinates."""

    image: Volume
    mask: Volume


class MeasuredMask(NamedTuple):
    """`image` is the first channel. `is_doubted` says that the scan is suspect.

    A user may have `drawn` only some phases, and `chosen` the key ones by their names.
    """

    image: Volume
    mask: Volume
    labels: Sequence[Label]
    is_doubted: bool
    vitals: Vitals
    omissions: Sequence[Omission]
    drawn: Sequence[int]
    chosen: Mapping[str, int]
    prior: Prior | None = None


class Analysis(FrozenRecord):
    """Its fields are a section of result.json."""

    title: ClassVar[str]
    prefix: ClassVar[str] = ""
    """Goes before a field's name, to make a measurement's name unique among all analyses."""
    invalidating: ClassVar[tuple[str, ...]] = ()
    """The codes of its warnings after which no measurement is given as a finding."""
    nothing_found: ClassVar[tuple[str, ...]] = ()
    """Of those, the ones after which even the mask's volumes are of nothing."""
    informative: ClassVar[tuple[str, ...]] = ()
    """The codes of its warnings that do not call for a review."""

    @classmethod
    @abstractmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        """None where it does not apply to these labels or this scan."""

    def measurements(self) -> Iterator[Measurement]:
        for name, field in type(self).model_fields.items():
            for quantity in (each for each in field.metadata if isinstance(each, Quantity)):
                value: Any = getattr(self, name)
                if value is not None or not quantity.section:
                    yield Measurement(
                        **vars(replace(quantity, section=quantity.section or self.title)),
                        name=self.prefix + name,
                        value=value,
                        caveat=self.caveat(quantity.group),
                    )

    def findings(self) -> Iterator[Finding]:
        """The most important first."""
        return iter(())

    def polar_maps(self) -> list[PolarMap]:
        return []

    def caveat(self, group: Group) -> str | None:
        """Why this group's values are less firm than they look."""
        return None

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
