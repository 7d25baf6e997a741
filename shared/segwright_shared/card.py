"""The model card: all that training and serving must agree on.

Sizes and spacings are in the network's axis order, (z, y, x), where z runs across slices.
"""

from datetime import datetime
from typing import Literal

from pydantic import Field

from segwright_shared.architecture import Architecture
from segwright_shared.records import Model, Record

Shape = tuple[int, int, int]


class Label(Model):
    """A structure. An `ignored` one is learnt, but is left out of masks and scores."""

    value: int = Field(ge=1, le=255)
    name: str
    ignored: bool = False


class Intensities(Model):
    """Values are clipped to `low`..`high`, then centred and scaled."""

    low: float
    high: float
    mean: float
    deviation: float


class Channel(Model):
    """An input image. CT has fixed `intensities`; any other image is measured on its own.

    In a DICOM study its series is found by `name` (cine, FLAIR, T1, T1c, T2). With `series_words`,
    the series' description must hold one of them instead.
    """

    name: str
    modality: Literal["MR", "CT"] | None = None
    intensities: Intensities | None = None
    series_words: tuple[str, ...] = ()


class Preprocessing(Model):
    """How a study becomes the network's input.

    With `thick_slices`, z is the acquisition's coarse axis; otherwise it runs from foot to head.
    A spacing of None keeps the image's own. The network also sees `context` slices on each side
    of a slice, and, with `high_pass_sigma` (in voxels), each channel minus its blur.
    An image that is measured on its own loses `clip_percent` of its values at each end.
    """

    channels: tuple[Channel, ...]
    spacing_mm: tuple[float | None, float | None, float | None]
    thick_slices: bool
    clip_percent: float = 0.5
    context: int = 0
    high_pass_sigma: tuple[float, float, float] | None = None

    @property
    def network_channels(self) -> int:
        return len(self.channels) * (2 if self.high_pass_sigma else 1) * (2 * self.context + 1)


class Patching(Model):
    """The largest window that training validated, and the least overlap between two.

    With `paper_rule`, the MD-GRU paper's sizing rule decides both, and pads the volume.
    """

    window: Shape
    overlap: Shape
    paper_rule: bool = False


class Crf(Model):
    """A fully connected CRF. The appearance term is used where it has a weight."""

    sigma_mm: float = 1.5
    weight: float = 1.0
    iterations: int = 5
    appearance_weight: float = 0.0
    appearance_sigma_mm: float = 5.0
    appearance_sigma_intensity: float = 0.5


class Refinement(Model):
    """What validation chose to do around the network.

    `components` keeps everything, the largest connected part of the whole foreground, or that of
    each label. With `box_margin_mm`, structures are found first, and only their box is segmented.
    With `mirrored`, the network also sees the image's mirror image, and the two are averaged.
    """

    use_crf: bool = False
    crf: Crf = Crf()
    components: Literal["all", "largest", "largest_per_label"] = "all"
    box_margin_mm: float | None = None
    mirrored: bool = False


class Method(Model):
    """Everything that inference needs besides the weights. Class 0 is the background."""

    labels: tuple[Label, ...]
    preprocessing: Preprocessing
    architecture: Architecture
    patching: Patching
    refinement: Refinement = Refinement()
    counts_lesions: bool = False

    @property
    def classes(self) -> int:
        return len(self.labels) + 1

    @property
    def scored_labels(self) -> list[Label]:
        return [label for label in self.labels if not label.ignored]


class Estimate(Model):
    """A mean over cases, with its 95 % bootstrap interval over patients."""

    mean: float
    low: float
    high: float


class LabelScores(Model):
    dice: Estimate
    hd95_mm: Estimate | None


class CaseScores(Model):
    case: str
    dice: float


class Scores(Model):
    """The exported model's scores on the original grids. `cases` lists the worst first.

    No choice was made on `test` patients; `validation` patients guided the search and refinement.
    `training` means that the model which was fine-tuned had already learnt from these patients.
    `source` names the run that was scored, where this model was refitted on everything.
    """

    split: Literal["test", "validation", "training"]
    source: str | None = None
    patients: int
    dice: Estimate
    labels: dict[str, LabelScores]
    cases: tuple[CaseScores, ...]
    seconds_per_case: float


class Provenance(Model):
    """How a model was made. `seen` has a digest of each image that it or a parent learnt from."""

    command: str
    dataset: str
    dataset_digest: str
    patients: int
    steps: int
    seconds: float
    device: str
    search: str | None = None
    parent: str | None = None
    seen: tuple[str, ...] = ()


class ModelCard(Record):
    name: str
    version: int
    created: datetime
    method: Method
    parameters: int
    size_bytes: int
    macs_per_voxel: float
    scores: Scores
    training: Provenance
    notes: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    intended_use: str = "For research only. Not a medical device, and not for diagnosis."

    @property
    def reference(self) -> str:
        return f"{self.name}:{self.version}"
