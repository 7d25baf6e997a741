"""All that training and serving must agree on, besides the weights.

Sizes and spacings are in the network's axis order, (z, y, x), where z runs across slices.
"""

from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from segwright_shared.channels import Channel
from segwright_shared.labels import Label
from segwright_shared.models.architecture import Architecture
from segwright_shared.models.families import FAMILIES
from segwright_shared.records import FrozenRecord

if TYPE_CHECKING:
    AnyArchitecture = Architecture
else:
    AnyArchitecture = Annotated[
        reduce(or_, (resolve_name(family.architecture) for family in FAMILIES.values())),
        Field(discriminator="kind"),
    ]


class Preprocessing(FrozenRecord):
    """How a study becomes the network's input.

    With `thick_slices`, z is the acquisition's coarse axis; otherwise it runs from foot to head.
    A spacing of None keeps the image's own. The network also sees `context` slices on each side
    of a slice, and, with `high_pass_sigma` (in voxels), each channel minus its blur.
    With `soft_tissue_window`, a CT channel has that window's grey values added to its own.
    With `context_mm`, those slices are about that far apart, and slices that are thicker than the
    spacing stay as they are. An image that is measured on its own loses `clip_percent` of its
    values at each end; or, `by_tissue`, it is scaled so that air is 0 and its main tissue is 1.
    """

    channels: tuple[Channel, ...]
    spacing_mm: tuple[float | None, float | None, float | None]
    thick_slices: bool
    clip_percent: float = 0.5
    soft_tissue_window: bool = False
    by_tissue: bool = False
    context: int = 0
    context_mm: PositiveFloat | None = None
    high_pass_sigma: tuple[float, float, float] | None = None

    @property
    def network_channels(self) -> int:
        return len(self.channels) * (2 if self.high_pass_sigma else 1) * (2 * self.context + 1)


class Patching(FrozenRecord):
    """The largest window that training validated, and the least overlap between two.

    With `paper_rule`, the MD-GRU paper's sizing rule decides both, and pads the volume.
    """

    window: tuple[PositiveInt, PositiveInt, PositiveInt]
    overlap: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]
    paper_rule: bool = False


class Crf(FrozenRecord):
    """A fully connected CRF. The appearance term is used where it has a weight."""

    sigma_mm: PositiveFloat = 1.5
    weight: NonNegativeFloat = 1.0
    iterations: PositiveInt = 5
    appearance_weight: NonNegativeFloat = 0.0
    appearance_sigma_mm: PositiveFloat = 5.0
    appearance_sigma_intensity: PositiveFloat = 0.5


class Postprocessing(FrozenRecord):
    """The steps around the network that validation chose. A card calls them `refinement`.

    `components` keeps everything, the largest connected part of the whole foreground, or that of
    each label. The label values in `unfiltered` keep all their parts under the last of these.
    With `box_margin_mm`, structures are found first, and only their box is segmented.
    With `mirrored`, the network also sees the image's mirror image, and the two are averaged.
    A voxel is a lesion from a probability of `lesion_threshold`.
    """

    use_crf: bool = False
    crf: Crf = Crf()
    components: Literal["all", "largest", "largest_per_label"] = "all"
    unfiltered: tuple[int, ...] = ()
    box_margin_mm: float | None = None
    mirrored: bool = False
    lesion_threshold: float = Field(default=0.5, gt=0, lt=1)


class InferenceConfig(FrozenRecord):
    """A card's `method`: all that inference needs besides the weights.

    Class 0 is the background, and the other classes are the labels in order. A `coarse_factor`
    above 1 says that the network also learnt from images that many times coarser, in which it
    can find the box. `precision` is that of the graph that a CPU runs.
    """

    labels: tuple[Label, ...]
    preprocessing: Preprocessing
    architecture: AnyArchitecture
    patching: Patching
    refinement: Postprocessing = Postprocessing()
    coarse_factor: PositiveInt = 1
    precision: Literal["float32", "int8"] = "float32"

    @property
    def classes(self) -> int:
        return len(self.labels) + 1

    @property
    def scored_labels(self) -> list[Label]:
        return [label for label in self.labels if not label.ignored]

    @property
    def lesion_labels(self) -> list[Label]:
        return [label for label in self.scored_labels if label.kind == "lesions"]
