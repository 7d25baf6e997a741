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
    `undrawn` are the labels that it lacks only because they were not drawn, and `unlabelled_share`
    is the share of its voxels that were left to be ignored.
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
    undrawn: tuple[int, ...] = Field(default=(), repr=False)
    unlabelled_share: float = Field(default=0, repr=False)
    parts: dict[int, Parts] = Field(default_factory=dict, repr=False)
    thickness_mm: dict[int, float] = Field(default_factory=dict, repr=False)
    image_features: Features = Field(default_factory=dict, repr=False)
    mask_features: Features = Field(default_factory=dict, repr=False)

    def has(self, label: Label) -> bool:
        return label.value in self.parts


class Dataset(StoredRecord):
    """`mirror_axes` says along which of z, y and x no label is known by where it lies.

    `notes` say what was left out or changed as it was read.
    """

    name: str
    layout: str
    digest: str
    channels: tuple[Channel, ...]
    labels: tuple[Label, ...]
    cases: tuple[Case, ...]
    thick_slices: bool
    mirror_axes: tuple[bool, bool, bool]
    terms: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def patients(self) -> set[str]:
        return {case.patient for case in self.cases}

    def cases_with(self, label: Label) -> list[Case]:
        return [case for case in self.cases if case.has(label)]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """The notes, and labels that will be learnt badly or cannot be scored."""
        found = (self._warning(label) for label in self.labels if not label.ignored)
        return [*self.notes, *filter(None, found)]

    def _warning(self, label: Label) -> str | None:
        lacking = [case.id for case in self.cases if not case.has(label)]
        patients = len({case.patient for case in self.cases_with(label)})
        if not patients:
            return f"No case has {label.name}, so no model can learn it."
        if undrawn := [case.id for case in self.cases if label.value in case.undrawn]:
            return (
                f"{self._lacking(label, undrawn)} It is taken as not drawn there, and is left out "
                "of their loss and scores. If it is truly absent, give it `partial: false` with "
                "--labels."
            ) + f" Only {patients} patient(s) have it." * (patients < FEW_PATIENTS)
        if lacking and patients < FEW_PATIENTS:
            return (
                f"Only {patients} patient(s) have {label.name}, and {len(lacking)} of "
                f"{len(self.cases)} cases lack it: too few to learn it well or to score it."
            )
        if lacking and (label.kind == "organ" or 2 * len(lacking) >= len(self.cases)):
            return (
                f"{self._lacking(label, lacking)} Training takes it to be absent there. If it was "
                "only not drawn, give it `partial: true` with --labels."
            )
        return None

    def _lacking(self, label: Label, ids: list[str]) -> str:
        listed = ", ".join(ids[:LISTED_CASES]) + (", ..." if len(ids) > LISTED_CASES else ".")
        return f"{len(ids)} of {len(self.cases)} cases lack {label.name}: {listed}"
