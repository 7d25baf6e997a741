"""Images and masks as other programs save them."""

import nrrd
import numpy as np
import SimpleITK

from segwright_shared.geometry.volume import LPS_TO_RAS
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.nifti import write_nifti


def save_with_itk(volume, path, compressed=False):
    """In the format that the name gives."""
    affine = LPS_TO_RAS @ volume.affine
    image = SimpleITK.GetImageFromArray(volume.data.T)
    image.SetSpacing(np.array(volume.spacing_mm, float).tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / volume.spacing_mm).ravel().tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    SimpleITK.WriteImage(image, path, compressed)
    return path


def save_segments(segments, affine, path):
    """A `.seg.nrrd` as 3D Slicer saves it, with a layer for each binary mask in `segments`."""
    affine = LPS_TO_RAS @ affine
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([[np.nan] * 3, affine[:3, :3].T]),
        "space origin": affine[:3, 3],
    }
    for n, name in enumerate(segments):
        header |= {f"Segment{n}_Name": name, f"Segment{n}_Layer": n, f"Segment{n}_LabelValue": 1}
    path.parent.mkdir(parents=True, exist_ok=True)
    nrrd.write(str(path), np.stack(list(segments.values())).astype(np.uint8), header)
    return path


def save_named(volume, structures, path):
    """A NIfTI mask with a table of its names."""
    write_nifti(Mask.of(volume, structures), path)
    return path
