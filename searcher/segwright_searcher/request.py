"""What a user may ask of a search or a training."""

import re
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, NonNegativeInt

from segwright_shared.models.families import FamilyName
from segwright_shared.models.inference_config import AnyArchitecture
from segwright_shared.records import FrozenRecord

UNITS_S = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400}
DEFAULT_BUDGET_S = 1800
PAPER_BUDGET_S = 365 * 86400
"""The papers' schedules end by themselves."""


def seconds(duration: object) -> object:
    """A duration such as `90s`, `30m` or `1h30m`. A bare number would be a guess at the unit."""
    if not isinstance(duration, str):
        return duration
    text = duration.lower().replace(" ", "")
    parts = re.findall(r"(\d+\.?\d*|\.\d+)([a-z]+)", text[:40])
    if not parts or "".join(map("".join, parts)) != text or {u for _, u in parts} - set(UNITS_S):
        raise ValueError(f"{duration[:40]!r} is not a duration such as 90s, 30m or 1h30m")
    return sum(float(number) * UNITS_S[unit] for number, unit in parts)


def _fold(fold: object) -> object:
    if not re.fullmatch(r"\d{1,9}(\.0)?|all", text := str(fold).strip().lower()):
        raise ValueError(f"give a number from 0 to 4, or all, not {text[:40]!r}")
    return text


Seconds = Annotated[float, BeforeValidator(seconds, json_schema_input_type=str | float)]
SpacingMm = Annotated[float, Field(ge=0.05, le=20)] | None


class SearchSettings(FrozenRecord):
    """`price` is the Dice that a trial may give up to halve the network's cost."""

    perturbations: int | None = Field(default=None, ge=3, le=1000)
    iterations: int | None = Field(default=None, ge=1)
    price: float = Field(default=0.025, ge=0, le=1)


class ConfigFile(FrozenRecord):
    """The `--config` file. `recipe` changes fields of the recipe derived from the dataset."""

    search: SearchSettings = SearchSettings()
    recipe: dict[str, Any] = Field(default_factory=dict)
    architecture: AnyArchitecture | None = None
    spacing_mm: tuple[SpacingMm, SpacingMm, SpacingMm] | None = None


class SearchRequest(FrozenRecord):
    """Without `search`, the starting network is trained as it is. Numbers are seconds.

    Without `promote`, a name that is in use stays where it is, even if the new version is better.
    """

    model_config = ConfigDict(populate_by_name=True)

    dataset: str
    name: str
    budget: Seconds | None = Field(default=None, ge=5, le=PAPER_BUDGET_S)
    network: FamilyName | None = None
    preset: Literal["default", "paper"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**31)
    fold: Annotated[NonNegativeInt | Literal["all"], BeforeValidator(_fold)] = 0
    ensemble: bool = False
    max_latency: Seconds | None = Field(default=None, gt=0)
    parent: str | None = Field(
        default=None, validation_alias=AliasChoices("from", "base"), serialization_alias="from"
    )
    refit: bool = False
    search: bool = True
    promote: bool = True
    config: ConfigFile = ConfigFile()

    @property
    def first_fold(self) -> int:
        """The one whose patients a plan is made for, and a search is guided by."""
        return 0 if self.fold == "all" else self.fold

    @property
    def budget_s(self) -> float:
        return self.budget or (PAPER_BUDGET_S if self.preset == "paper" else DEFAULT_BUDGET_S)
