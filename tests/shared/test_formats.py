"""NRRD, MetaImage and hdr/img pairs, and masks that carry their names."""

import shutil
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

import segwright
from segwright.cohort.finding import StudyFinder
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.masks.reading import read_mask
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom
from tests.support.files import save_named, save_segments, save_with_itk
from tests.support.models import publish_threshold_model

AFFINE = np.eye(4)
AFFINE[:3, :3] = Rotation.from_euler("xz", (20, 50), degrees=True).as_matrix() * (1.5, -2, 6)
AFFINE[:3, 3] = -30, 12, 70
SCAN = Volume(dicom.voxels().astype(np.int16) - 300, AFFINE)
LABELS = replace(SCAN, data=np.digitize(SCAN.data, (100, 300, 500)).astype(np.uint8))
SUFFIXES = [".nrrd", ".nhdr", ".mha", ".mhd", ".hdr"]


def assert_same(found, wanted):
    assert np.array_equal(found.data, wanted.data)
    assert np.allclose(found.affine, wanted.affine, atol=1e-4)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_itk_saves_is_read_from_its_file_its_folder_or_a_zip(tmp_path, suffix, compressed):
    path = save_with_itk(SCAN, tmp_path / "in" / f"scan{suffix}", compressed)
    archive = tmp_path / shutil.make_archive(tmp_path / "upload", "zip", path.parent)
    for given in (*path.parent.iterdir(), path.parent, archive):
        assert_same(read_volume(given), SCAN)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_a_fourth_axis_is_a_cine(tmp_path, suffix):
    phases = [SimpleITK.GetImageFromArray(SCAN.data.T + n) for n in range(6)]
    for n, image in enumerate([SimpleITK.JoinSeries(phases), SimpleITK.Compose(phases)]):
        SimpleITK.WriteImage(image, path := tmp_path / f"{n}{suffix}")
        assert np.array_equal(read_volume(path).data, SCAN.data[..., None] + np.arange(6))


def test_analyze_has_its_voxel_size_but_no_orientation(tmp_path):
    nibabel.AnalyzeImage(SCAN.data, np.diag([1.5, 2, 6, 1])).to_filename(tmp_path / "old.img")
    found = read_volume(tmp_path / "old.hdr")
    assert np.array_equal(found.data, SCAN.data) and not found.is_oriented
    assert np.allclose(found.spacing_mm, (1.5, 2, 6))


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd", ".hdr"])
def test_a_pair_is_segmented_as_its_nifti_is(workspace, tmp_path, suffix):
    publish_threshold_model(workspace)
    write_nifti(SCAN, tmp_path / "scan.nii")
    both = list(save_with_itk(SCAN, tmp_path / "in" / f"scan{suffix}").parent.iterdir())
    for name, given in (("plain", tmp_path / "scan.nii"), ("pair", both)):
        segwright.segment(given, model="bright", out=tmp_path / name)
    found, wanted = (read_mask(tmp_path / name / "mask.nii.gz") for name in ("pair", "plain"))
    assert_same(found, wanted)
    assert found.data.any() and found.structures == {"bright": (1,)}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_is_cut_short_or_missing_is_named(tmp_path, suffix):
    path = save_with_itk(SCAN, tmp_path / f"scan{suffix}")
    voxels = min(tmp_path.glob("scan.*"), key=lambda file: file == path)
    voxels.write_bytes(voxels.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"scan.* cut short"):
        read_volume(path)
    if voxels != path:
        voxels.unlink()
        with pytest.raises(InputError, match="with its voxels is not beside it"):
            read_volume(path)


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_a_header_reaches_no_file_outside_its_folder(tmp_path, suffix):
    path = save_with_itk(SCAN, tmp_path / "in" / f"scan{suffix}")
    other = path.with_suffix(".raw").rename(tmp_path / "other.raw")
    path.write_text(path.read_text().replace("scan.raw", str(other)))
    with pytest.raises(InputError, match="not beside it"):
        read_volume(path)


@pytest.mark.parametrize("name", ["Segmentation", "SegmentationOverlapping"])
def test_each_of_slicers_segments_keeps_its_name_and_all_its_voxels(data, name):
    path, image = data / f"slicer/{name}.seg.nrrd", data / "slicer/CTChest4.nrrd"
    layers, header = nrrd.read(str(path))
    layers, scan = layers.reshape(-1, *layers.shape[-3:]), read_volume(image)
    mask, volumes_ml = read_mask(path, scan), segwright.measure(path, image=image).volumes_ml
    segments = [key.removesuffix("Name") for key in header if key.endswith("_Name")]
    assert list(mask.structures) == [header[f"{segment}Name"] for segment in segments]
    for segment, (own, values) in zip(segments, mask.structures.items(), strict=True):
        wanted = layers[int(header[f"{segment}Layer"])] == int(header[f"{segment}LabelValue"])
        assert np.array_equal(np.isin(mask.data, values), wanted)
        assert volumes_ml[own] == pytest.approx(wanted.sum() * scan.voxel_ml, abs=0.01)


def test_segments_that_slicer_cropped_are_padded(tmp_path):
    corner = AFFINE.copy()
    corner[:, 3] = AFFINE @ (2, 1, 1, 1)
    path = save_segments({"liver": np.ones((3, 3, 2))}, corner, tmp_path / "a.seg.nrrd")
    assert np.array_equal(
        read_mask(path, SCAN).data, np.pad(np.ones((3, 3, 2)), [(2, 4), (1, 3), (1, 2)])
    )


def test_a_nifti_mask_keeps_its_names_and_other_programs_still_read_it(tmp_path):
    structures = {"œdema <2>": (1,), "necrosis": (2,), "rim": (3,), "core": (2, 3)}
    path = save_named(LABELS, structures, tmp_path / "mask.nii.gz")
    assert read_mask(path).structures == structures
    assert np.array_equal(nibabel.load(path).get_fdata(), LABELS.data)
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).T, LABELS.data)


def test_a_folder_of_binary_masks_is_one_mask(tmp_path):
    for value, name in ((1, "liver.nrrd"), (3, "spleen.mha")):
        save_with_itk(replace(LABELS, data=np.uint8(255) * (LABELS.data == value)), tmp_path / name)
    mask = read_mask(tmp_path)
    assert mask.structures == {"liver": (1,), "spleen": (2,)}
    assert np.array_equal(mask.data, np.array([0, 1, 0, 2])[LABELS.data])


def test_in_a_cohort_a_pair_is_one_study_and_leaves_nothing_out(tmp_path):
    headers = [save_with_itk(SCAN, tmp_path / "in" / name) for name in ("a.mhd", "b.hdr")]
    finder = StudyFinder([Channel(name="image")])
    assert [study.inputs[0].path for study in finder.find([tmp_path / "in"])] == headers
    assert not finder.left_out
