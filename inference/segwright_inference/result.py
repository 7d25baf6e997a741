"""`result.json`: what a segmentation measures, and what its reader should be warned of."""

from pydantic import Field, computed_field

from segwright_inference.measurements.analysis import Measurement, Phase
from segwright_inference.measurements.table import ANALYSES, Analyses
from segwright_shared.io.study import ResultWarning, SeriesUse
from segwright_shared.records import StoredRecord

INVALIDATING = {"looks_like_ct"}.union(*(kind.invalidating for kind in ANALYSES.values()))
"""Warnings after which no measurement is given as a finding."""


class Result(Analyses, StoredRecord):
    """For a cine, each volume is a list by phase. `files` are the names of the other outputs."""

    model: str
    volumes_ml: dict[str, float | list[float]]
    warnings: list[ResultWarning]
    series: list[SeriesUse] = Field(default_factory=list)
    seconds: dict[str, float]
    files: list[str] = Field(default_factory=list)
    intended_use: str = ""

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
    def key_phases(self) -> list[Phase]:
        """The phases of a cine that the measurements were made in."""
        return [phase for analysis in self.analyses for phase in analysis.key_phases()]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remarks(self) -> list[str]:
        """How the measurements were made."""
        return [remark for analysis in self.analyses for remark in analysis.remarks()]
