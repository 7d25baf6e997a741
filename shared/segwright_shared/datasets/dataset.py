"""A registered dataset, as its record describes it."""

from pydantic import Field, computed_field

from segwright_shared.channels import Channel
from segwright_shared.labels import Label
from segwright_shared.metrics.appearance import Features
from segwright_shared.records import FrozenRecord, StoredRecord

FEW_PATIENTS = 5
LISTED_CASES = 4


class Parts(FrozenRecord):
    """How a mask falls apart.

    `count` is its largest connected part and those that lie well away from it. `minor_share` is
    the share of its voxels outside the largest, however near.
    """

    count: int
    minor_share: float


class Case(FrozenRecord):
    """A study with its reference mask. Sizes are (z, y, x); `extent_mm` is that of the labels' box.

    `parts` is by the value of each label that it has, with 0 for all of them together.
    `thickness_mm` is by label too: twice its volume over its surface, which for a sheet is its own.
    `source` names the folder that it came from, in a dataset that was made of several.
    """

    id: str
    patient: str
    digest: str
    shape: tuple[int, int, int]
    spacing_mm: tuple[float, float, float]
    extent_mm: tuple[float, float, float]
    labelled_ml: float
    # A dataset's digest covers its cases' `repr`, and these follow from the rest.
    source: str = Field(default="", repr=False)
    parts: dict[int, Parts] = Field(default_factory=dict, repr=False)
    thickness_mm: dict[int, float] = Field(default_factory=dict, repr=False)
    image_features: Features = Field(default_factory=dict, repr=False)
    mask_features: Features = Field(default_factory=dict, repr=False)

    def has(self, label: Label) -> bool:
        return label.value in self.parts


class Dataset(StoredRecord):
    """`mirror_axes` says along which of z, y and x no label is known by where it lies."""

    name: str
    layout: str
    digest: str
    channels: tuple[Channel, ...]
    labels: tuple[Label, ...]
    cases: tuple[Case, ...]
    thick_slices: bool
    mirror_axes: tuple[bool, bool, bool]
    terms: str | None = None

    @property
    def patients(self) -> set[str]:
        return {case.patient for case in self.cases}

    def cases_with(self, label: Label) -> list[Case]:
        return [case for case in self.cases if case.has(label)]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """Labels that will be learnt badly, or cannot be scored."""
        found = (self._warning(label) for label in self.labels if not label.ignored)
        return [warning for warning in found if warning]

    def _warning(self, label: Label) -> str | None:
        lacking = [case.id for case in self.cases if not case.has(label)]
        patients = len({case.patient for case in self.cases_with(label)})
        if not patients:
            return f"No case has {label.name}, so no model can learn it."
        if lacking and patients < FEW_PATIENTS:
            return (
                f"Only {patients} patient(s) have {label.name}, and {len(lacking)} of "
                f"{len(self.cases)} cases lack it: too few to learn it well or to score it."
            )
        if lacking and (label.kind == "organ" or 2 * len(lacking) >= len(self.cases)):
            listed = ", ".join(lacking[:LISTED_CASES]) + ", ..." * (len(lacking) > LISTED_CASES)
            return (
                f"{len(lacking)} of {len(self.cases)} cases lack {label.name}: {listed}. Training "
                "takes it to be absent there. If it was only not drawn, draw it or remove them."
            )
        return None
