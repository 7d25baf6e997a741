"""`result.json`: what a segmentation measures, and what its reader should be warned of."""

from itertools import islice
from typing import Literal

from pydantic import Field, computed_field

from segwright_inference.measurements.analysis import Finding, Measurement, Phase, PolarMap
from segwright_inference.measurements.table import ANALYSES, Analyses
from segwright_shared.io.study import ResultWarning, SeriesUse
from segwright_shared.records import FrozenRecord, StoredRecord

WRONG_INPUT = {"looks_like_ct", "identical_channels", "wrong_kind_of_scan"}
INVALIDATING = WRONG_INPUT.union(*(kind.invalidating for kind in ANALYSES.values()))
"""Warnings after which no measurement is given as a finding."""
NOTHING_FOUND = {code for kind in ANALYSES.values() for code in kind.nothing_found}
"""Warnings after which no volume is given either."""


class Quality(FrozenRecord):
    """`expected_dice` is None for a model that is not calibrated, or a scan unlike its own.

    `reasons` are the messages of the warnings for which someone should `review` the mask.
    """

    expected_dice: float | None
    review: bool
    reasons: list[str]

    @property
    def text(self) -> str:
        expected = "not known" if self.expected_dice is None else f"{self.expected_dice:.2f}"
        return f"Expected Dice: {expected}.{' Review this result.' * self.review}"


class Result(Analyses, StoredRecord):
    """For a cine, each volume is a list by phase. All are None where nothing was found.

    A `mask_source` of "user" says that the mask was given, and the `model`, if any, only lent its
    labels. A phase that the user has not drawn has no volume. `files` names the other outputs.
    """

    model: str | None
    mask_source: Literal["model", "user"] = "model"
    volumes_ml: dict[str, float | list[float | None] | None]
    quality: Quality
    warnings: list[ResultWarning]
    series: list[SeriesUse] = Field(default_factory=list)
    seconds: dict[str, float]
    files: list[str] = Field(default_factory=list)
    intended_use: str = ""

    @property
    def maker(self) -> str:
        """Whose mask it is, as pictures and DICOM objects say it."""
        if self.model is None:
            return "user's mask"
        return f"corrected {self.model}" if self.mask_source == "user" else self.model

    @property
    def is_implausible(self) -> bool:
        return any(warning.code in INVALIDATING for warning in self.warnings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def measurements(self) -> list[Measurement]:
        """Those of every analysis, in the one form that all outputs present."""
        found = [each for analysis in self.analyses for each in analysis.measurements()]
        return [each.replace(value=None) for each in found] if self.is_implausible else found

    @computed_field  # type: ignore[prop-decorator]
    @property
    def polar_maps(self) -> list[PolarMap]:
        found = [each for analysis in self.analyses for each in analysis.polar_maps()]
        return [] if self.is_implausible else found

    def findings(self, most: int) -> list[Finding]:
        found = (each for analysis in self.analyses for each in analysis.findings())
        return [] if self.is_implausible else list(islice(found, most))

    @property
    def all_measurements(self) -> list[Measurement]:
        """With one for each region of each polar map."""
        return self.measurements + [x for each in self.polar_maps for x in each.measurements()]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveats(self) -> list[str]:
        """Those of the measurements that no warning has given."""
        found = dict.fromkeys(each.caveat for each in self.measurements)
        return [caveat for caveat in found if caveat and caveat not in self.quality.reasons]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def key_phases(self) -> list[Phase]:
        """The phases of a cine that the measurements were made in."""
        return [phase for analysis in self.analyses for phase in analysis.key_phases()]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remarks(self) -> list[str]:
        """How the measurements were made."""
        return [remark for analysis in self.analyses for remark in analysis.remarks()]
