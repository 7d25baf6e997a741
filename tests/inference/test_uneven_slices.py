"""A CT whose slices lie unevenly apart, as one that is thin through the skull base."""

import numpy as np
import pydicom
import pytest

from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.inputs import read_volume
from tests.support import dicom
from tests.support.hearts import segmented


def ct(steps_mm, tilt=0.0, numbers=None, thickness_mm=4):
    """Each voxel's value is 100 + 10 times its height in millimetres."""
    heights_mm = np.cumsum([0, *steps_mm])
    data = np.broadcast_to(100 + 10 * heights_mm, (9, 7, len(heights_mm))).astype(np.uint16)
    images = dicom.series(data, Modality="CT", SliceThickness=thickness_mm)
    for k, image in enumerate(images):
        image.ImagePositionPatient = [0, round(tilt * heights_mm[k], 3), float(heights_mm[k])]
        image.InstanceNumber = numbers[k] if numbers else k + 1
    return images


@pytest.mark.parametrize("tilt", [0, 0.3])
@pytest.mark.parametrize(
    "steps_mm",
    [
        [4] * 5 + [7] * 4,
        [7] * 4 + [5.5] + [4] * 5,
        [8] * 3 + [4] * 4 + [8] * 3,
        [4] * 4 + [2] + [4] * 4,
    ],
)
def test_it_is_resampled_and_its_seg_lies_on_the_scanned_slices(tmp_path, steps_mm, tilt):
    images = ct(steps_mm, tilt)
    folder = dicom.save(images, tmp_path / "in")
    volume = read_volume(folder)
    heights_mm = volume.affine[2, 3] + volume.affine[2, 2] * np.arange(volume.shape[2])
    assert np.allclose(np.diff(heights_mm), 4)
    assert np.allclose(volume.data, 100 + 10 * heights_mm.clip(0, sum(steps_mm)), atol=0.1)
    assert np.allclose(volume.affine[1, 2:], -tilt * volume.affine[2, 2:], atol=0.01)

    found = segmented(folder, lambda voxels: voxels > 335, ["top"], Channel(name="CT"))
    result = write_outputs(found, tmp_path / "out", ["seg", "sr", "capture"])
    assert [warning.code for warning in result.warnings] == ["uneven_slices"]
    seg = pydicom.dcmread(tmp_path / "out/seg.dcm")
    frames = zip(images, seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True)
    for image, groups, pixels in frames:
        cited = groups.DerivationImageSequence[0].SourceImageSequence[0]
        assert cited.ReferencedSOPInstanceUID == image.SOPInstanceUID
        position = groups.PlanePositionSequence[0].ImagePositionPatient
        assert position == image.ImagePositionPatient
        if abs(position[2] - 23.5) > 2:
            assert pixels[3, 4] == (position[2] > 23.5)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (ct([4] * 4 + [7, 7, 7, 14, 7, 7, 7]), "14.0 mm gap after slice 8 .* 7.0 mm apart"),
        (ct([4, 4, 4, 8, 4, 4, 4] + [7] * 4), "8.0 mm gap after slice 4 .* 4.0 mm apart"),
        (ct([4] * 4 + [8, 8] + [4] * 3), "8.0 mm gap after slice 5"),
        (ct([4] * 4 + [8] * 3, numbers=[1, 2, 3, 4, 5, 7, 9, 11]), "8.0 mm gap after slice 5"),
    ],
)
def test_a_missing_slice_is_still_a_gap(tmp_path, images, cause):
    with pytest.raises(InputError, match=cause):
        read_volume(dicom.save(images, tmp_path))
