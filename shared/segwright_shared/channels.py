"""What an input image shows."""

import re
from typing import Literal

from pydantic import Field

from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.contrasts import Contrast


class Intensities(FrozenRecord):
    """Values are clipped to `low`..`high`, then centred and scaled."""

    low: float
    high: float
    mean: float
    deviation: float


class Channel(FrozenRecord):
    """An input image. CT has fixed `intensities`; any other image is measured on its own.

    In a DICOM study its series is found by its `contrast`. With `series_words`, the series'
    description must hold one of them instead.
    """

    name: str
    modality: Literal["MR", "CT"] | None = None
    intensities: Intensities | None = None
    series_words: tuple[str, ...] = ()
    contrast: Contrast | None = Field(default=None, repr=False)  # Inferred, as a label's kind is.

    @property
    def shows(self) -> str:
        """Equal for two channels that take the same kind of image, however they are called."""
        name = re.sub(r"[\W_]", "", self.name).upper()
        is_plain = self.modality == "CT" or re.fullmatch(r"(MRI?|IMAGE)\d*", name)
        return self.contrast or (self.modality or "" if is_plain else name)
