"""The table of analyses. A new one is a subclass of `Analysis` and a field of `Analyses`."""

from typing import Any, get_args

from pydantic import Field

from segwright_inference.measurements.analysis import Analysis
from segwright_inference.measurements.cardiac.function import Cardiac
from segwright_inference.measurements.lesions.load import Lesions
from segwright_shared.records import FrozenRecord

WHERE_IT_APPLIES: Any = Field(default=None, exclude_if=lambda analysis: analysis is None)


class Analyses(FrozenRecord):
    cardiac: Cardiac | None = WHERE_IT_APPLIES
    lesions: Lesions | None = WHERE_IT_APPLIES

    @property
    def analyses(self) -> list[Analysis]:
        return [analysis for name in ANALYSES if (analysis := getattr(self, name))]


ANALYSES: dict[str, type[Analysis]] = {
    name: get_args(field.annotation)[0] for name, field in Analyses.model_fields.items()
}
