import itertools
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from PIL import Image

from segwright_inference.outputs.formats import check_formats
from segwright_inference.outputs.pictures.drawing import colour, draw_slice
from segwright_inference.outputs.writing import write_outputs
from segwright_inference.result import Result
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.labels import Label
from tests.support import dicom
from tests.support.hearts import SPACING_MM, heart, segmented


@pytest.fixture
def cine(tmp_path):
    write_nifti(Volume(heart(), np.diag([*SPACING_MM, 1.0])), tmp_path / "cine.nii.gz")
    return segmented(tmp_path / "cine.nii.gz", heart())


def test_each_format_gives_its_files_and_the_result_lists_them(cine, tmp_path):
    def maps(value):
        return replace(cine.mask, data=np.float32(heart() == value))

    out = tmp_path / "out"
    result = write_outputs(
        replace(cine, probabilities=maps), out, ["nifti", "png", "probabilities"]
    )
    assert Result.read(out / "result.json") == result
    assert sorted(path.name for path in out.iterdir()) == [*result.files, "result.json"]
    assert np.array_equal(nibabel.load(out / "mask.nii.gz").dataobj, heart())
    wall = nibabel.load(out / "probabilities-2-myocardium.nii.gz")
    assert np.array_equal(wall.dataobj, heart() == 2)
    colours = {rgb for _, rgb in Image.open(out / "preview.png").getcolors(2**24)}
    assert {colour(place) for place in range(3)} <= colours


def test_formats_that_cannot_be_made_are_refused_before_anything_is_written(cine, tmp_path):
    with pytest.raises(InputError, match=r"no format 'stl'\. Formats: nifti"):
        check_formats(["stl"])
    with pytest.raises(InputError, match=r"'seg' refers to DICOM images, and the input is NIfTI"):
        write_outputs(cine, tmp_path / "out", ["nifti", "seg"])
    assert not (tmp_path / "out").exists()


def test_a_failure_leaves_the_earlier_result_as_it_was(cine, tmp_path):
    write_outputs(cine, tmp_path / "out", ["json"])
    with pytest.raises(AssertionError):  # It has no probabilities.
        write_outputs(cine, tmp_path / "out", ["nifti", "probabilities"])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["result.json"]


def test_a_mask_of_a_tilted_scan_goes_back_onto_its_grid(tmp_path):
    blob = np.zeros((20, 24, 6), np.uint16)
    blob[4:9, 10:20, 1:5] = 1
    images = dicom.series(blob * 1000)
    for k, image in enumerate(images):
        image.ImagePositionPatient[1] += 2.6 * k
    folder = dicom.save(images, tmp_path / "scan")
    segmentation = segmented(folder, lambda voxels: voxels > 500, ["blob"])
    assert segmentation.mask.shape == (20, 31, 6)
    result = write_outputs(segmentation, tmp_path / "out", ["nifti", "seg"])
    mask = read_volume(tmp_path / "out/mask.nii.gz")
    assert np.array_equal(mask.data, blob) and mask.shares_grid(read_volume(folder))
    assert result.volumes_ml["blob"] == pytest.approx(200 * 1.5 * 2 * 8 / 1000)


def test_a_slice_is_drawn_alike_from_every_axis_order():
    data = np.zeros((20, 20, 3), np.uint8)
    data[14:18, 15:19, 1] = 1  # At the patient's right and front.
    original = nibabel.Nifti1Image(data, np.diag([1.0, 2, 8, 1]))
    pictures = []
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            turned = original.as_reoriented(np.column_stack([axes, signs]))
            volume = Volume(np.asarray(turned.dataobj), turned.affine)
            pictures.append(np.asarray(draw_slice(volume, volume, [Label(value=1, name="spot")])))
    rows, columns = np.nonzero((pictures[0] == colour(0)).all(axis=2))
    assert pictures[0].shape == (512, 256, 3) and rows.max() < 128 and columns.max() < 128
    assert all(np.array_equal(picture, pictures[0]) for picture in pictures)
