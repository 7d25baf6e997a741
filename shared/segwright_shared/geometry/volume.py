"""Voxels with their geometry."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from segwright_shared.geometry.orientation import Orientation

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Volume:
    """An image or mask, in the axis order of its file.

    `data` is (i, j, k), or (i, j, k, phase) for a cine. `affine` takes (i, j, k, 1) to RAS
    millimetres. `header` is the NIfTI header that it came with, which its mask keeps.
    `is_oriented` is false where its format leaves left and right to convention.
    """

    data: np.ndarray
    affine: np.ndarray
    header: Nifti1Header | None = None
    is_oriented: bool = field(default=True, kw_only=True)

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
    def diagonal_mm(self) -> float:
        return float(np.linalg.norm(self.spacing_mm * self.shape))

    @property
    def slice_axis(self) -> int:
        """The axis across thick slices; failing those, the one that runs from foot to head."""
        return Orientation.of(self.affine, thick_slices=True).axes[0]

    @property
    def frame_of_reference(self) -> str | None:
        """What names its patient coordinates, where its format says."""
        return None

    @property
    def is_dicom(self) -> bool:
        return self.frame_of_reference is not None

    @property
    def shear(self) -> float:
        """The largest cosine between two axes: 0, unless the gantry was tilted."""
        directions = self.affine[:3, :3] / self.spacing_mm
        return float(np.abs(directions.T @ directions - np.eye(3)).max())

    def shares_grid(self, other: Volume) -> bool:
        """Whether each voxel lies within a hundredth of a voxel of the other's."""
        if self.shape != other.shape:
            return False
        drift = np.linalg.solve(self.affine, other.affine) - np.eye(4)
        return bool((np.abs(drift) @ (*self.shape, 1)).max() < 0.01)
