"""Voxels with their geometry, and the channels of one study."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from segwright_shared.records import Model

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

    from segwright_shared.dicom.source import Source


@dataclass(frozen=True, eq=False)
class Volume:
    """An image or mask, in the axis order of its file.

    `data` is (i, j, k), or (i, j, k, phase) for a cine. `affine` takes (i, j, k, 1) to RAS
    millimetres. `header` is the NIfTI header that it came with, which its mask keeps;
    `source` names the DICOM images that it was read from.
    """

    data: np.ndarray
    affine: np.ndarray
    header: "Nifti1Header | None" = None
    source: "Source | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The three spatial sizes."""
        return self.data.shape[:3]

    @property
    def is_cine(self) -> bool:
        return self.data.ndim == 4

    @property
    def phases(self) -> list[np.ndarray]:
        """One (i, j, k) view per phase; a plain volume has one."""
        return list(np.moveaxis(self.data, 3, 0)) if self.is_cine else [self.data]

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def slice_axis(self) -> int:
        """The axis across the acquired slices; in an isotropic NIfTI file, the last."""
        coarse = int(self.spacing_mm.argmax())
        is_coarse = self.spacing_mm[coarse] > 1.2 * self.spacing_mm[2]
        return coarse if is_coarse and self.source is None else 2

    @property
    def shear(self) -> float:
        """The largest cosine between two axes: 0, unless the gantry was tilted."""
        directions = self.affine[:3, :3] / self.spacing_mm
        return float(np.abs(directions.T @ directions - np.eye(3)).max())

    def shares_grid(self, other: "Volume") -> bool:
        """Whether each voxel lies within a hundredth of a voxel of the other's."""
        if self.shape != other.shape:
            return False
        drift = np.linalg.solve(self.affine, other.affine) - np.eye(4)
        return bool((np.abs(drift) @ (*self.shape, 1)).max() < 0.01)


class Notice(Model):
    """A warning that goes into every output."""

    code: str
    message: str


class SeriesUse(Model):
    """Images of a DICOM series: the `channel` that they gave, or the `reason` for none."""

    number: str
    uid: str
    description: str
    images: int
    channel: str | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """What a model is applied to: its channels in the model's order, all on the first's grid.

    Where a tilted grid had to be straightened, `tilted` is the first channel as it was read.
    """

    channels: list[Volume]
    warnings: list[Notice] = field(default_factory=list)
    series: list[SeriesUse] = field(default_factory=list)
    tilted: Volume | None = None
