"""What every family of networks says of itself, without torch."""

from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, ValidationInfo

from segwright_shared.records import FROM_STORAGE, FrozenRecord

Shape = tuple[int, int, int]


def require(condition: bool, message: str, info: ValidationInfo) -> None:
    """Refuse a network that cannot be built. A failed search may have stored one, and must open."""
    if not condition and info.context != FROM_STORAGE:
        raise ValueError(message)


def _odd(size: int, info: ValidationInfo) -> int:
    require(size > 0 and size % 2 == 1, f"a kernel's size is odd and positive, not {size}", info)
    return size


KernelSize = Annotated[int, AfterValidator(_odd)]


class LayerRow(NamedTuple):
    """A line of the table that reports draw a network as."""

    name: str
    text: str
    width: int = 0


class Architecture(FrozenRecord):
    """`kind` is its key in `FAMILIES`. `channels` and `classes` are its inputs and outputs."""

    kind: str
    is_recurrent: ClassVar[bool] = False

    @property
    @abstractmethod
    def dimensions(self) -> int:
        """2 if it treats each slice alone, or else 3."""

    @property
    @abstractmethod
    def multiple(self) -> Shape:
        """What an input's (z, y, x) sizes must be multiples of."""

    @property
    @abstractmethod
    def full_size_width(self) -> int:
        """The most feature maps of the input's size that a layer reads, which sets its memory."""

    @property
    @abstractmethod
    def features_per_voxel(self) -> float:
        """The values that training keeps for its backward pass, for each voxel of the input."""

    @abstractmethod
    def macs_per_voxel(self, channels: int, classes: int) -> float:
        """Multiply-adds for each voxel of the input."""

    @abstractmethod
    def weights(self, channels: int, classes: int) -> float:
        """How many there are, without biases."""

    @abstractmethod
    def layer_rows(self) -> list[LayerRow]:
        """Two networks of one search give a layer the same name."""
