"""What an input image shows."""

from typing import Literal

from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.contrasts import contrast_named


class Intensities(FrozenRecord):
    """Values are clipped to `low`..`high`, then centred and scaled."""

    low: float
    high: float
    mean: float
    deviation: float


class Channel(FrozenRecord):
    """An input image. CT has fixed `intensities`; any other image is measured on its own.

    In a DICOM study its series is found by `name` (cine, FLAIR, T1, T1c, T2). With `series_words`,
    the series' description must hold one of them instead.
    """

    name: str
    modality: Literal["MR", "CT"] | None = None
    intensities: Intensities | None = None
    series_words: tuple[str, ...] = ()

    @property
    def contrast(self) -> str | None:
        return contrast_named(self.name)
