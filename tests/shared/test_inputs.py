import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian
from scipy.spatial.transform import Rotation

from segwright_shared import input_limits
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError, TooLargeError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.registration import rigid_motion
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import Input, read_study, read_volume
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom

ONE, BRAIN = [Channel(name="MR")], [Channel(name=n, contrast=n) for n in ("FLAIR", "T1")]
FLAIR, T1 = dicom.voxels(seed=1), dicom.voxels(seed=2)


def nifti(path, data, affine=None):
    write_nifti(Volume(data, np.eye(4) if affine is None else affine), path)
    return Input(path)


def assert_flair_then_t1(inputs):
    flair, t1 = read_study(inputs, BRAIN).channels
    assert np.array_equal(flair.data, FLAIR) and np.array_equal(t1.data, T1)


def test_a_channel_is_named_before_an_equals_sign_unless_a_file_is_called_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("age=3.nii").touch()
    assert Input.parse("FLAIR=a/b.nii") == Input(Path("a/b.nii"), "FLAIR")
    assert Input.parse("age=3.nii") == Input(Path("age=3.nii"))
    assert Input.parse("runs/lr=3/x.nii") == Input(Path("runs/lr=3/x.nii"))


@pytest.mark.parametrize(
    "names", [("s_Flair.nii.gz", "s_T1w.nii"), ("c_0000.nii.gz", "c_0001.nii.gz"), ("x", "t1.nii")]
)
def test_file_names_tell_the_channels_in_any_order(tmp_path, names):
    assert_flair_then_t1([nifti(tmp_path / names[1], T1), nifti(tmp_path / names[0], FLAIR)])


def test_channels_come_by_name_or_in_order_or_from_a_fourth_axis(tmp_path):
    a, b = nifti(tmp_path / "a", FLAIR), nifti(tmp_path / "b", T1)
    assert_flair_then_t1([a, b])
    assert_flair_then_t1([Input(b.path, "t1"), Input(a.path, "FLAIR")])
    assert_flair_then_t1([Input(b.path, "T1"), a])
    assert_flair_then_t1([nifti(tmp_path / "both", np.stack([FLAIR, T1], axis=3))])


def test_a_folder_or_zip_gives_channels_only_by_name(tmp_path):
    for name, values in (("FLAIR.nii.gz", FLAIR), ("T1.nii.gz", T1), ("wmh.nii.gz", T1)):
        nifti(tmp_path / "case" / name, values)
    files = {path.name: path.read_bytes() for path in (tmp_path / "case").iterdir()}
    (tmp_path / "case.zip").write_bytes(dicom.zipped(files))
    assert_flair_then_t1([Input(tmp_path / "case")])
    assert_flair_then_t1([Input(tmp_path / "case.zip")])
    (tmp_path / "case/T1.nii.gz").unlink()
    with pytest.raises(InputError, match="Cannot tell the channels"):
        read_study([Input(tmp_path / "case")], BRAIN)


def test_nifti_and_dicom_channels_mix(tmp_path):
    folder = dicom.save(dicom.series(FLAIR), tmp_path / "dicom")
    assert_flair_then_t1(
        [nifti(tmp_path / "t1.nii", T1, read_volume(folder).affine), Input(folder)]
    )


def test_missing_spare_and_unknown_channels_are_refused(tmp_path):
    a, t2 = nifti(tmp_path / "a", FLAIR), nifti(tmp_path / "T2.nii", T1)
    for inputs, channels, cause in [
        ([a], BRAIN, "It takes FLAIR, T1"),
        ([a, t2], ONE, "It takes one image"),
        ([a, t2], BRAIN, "Cannot tell the channels"),
        ([Input(a.path, "FLAIR")], BRAIN, "No input gives the channel 'T1'"),
        ([Input(a.path, "T2"), a], BRAIN, "no channel 'T2'"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_study(inputs, channels)


def test_nan_is_no_signal_and_is_reported(tmp_path):
    values = FLAIR.astype(np.float32)
    values[0, 0, :3] = np.nan, np.inf, -np.inf
    study = read_study([nifti(tmp_path / "scan", values)], ONE)
    assert np.array_equal(study.channels[0].data, np.nan_to_num(values, posinf=0, neginf=0))
    assert [w.code for w in study.warnings] == ["missing_voxels"]


@pytest.mark.parametrize(("value", "cause"), [(7, "is constant"), (np.nan, "no voxel that is a")])
def test_an_image_without_content_is_refused(tmp_path, value, cause):
    with pytest.raises(InputError, match=cause):
        read_study([nifti(tmp_path / "scan", np.full((4, 4, 4), value, np.float32))], ONE)


def test_a_second_channel_is_resampled_in_patient_coordinates(tmp_path):
    ramp = np.indices((20, 20, 12), dtype=np.float32)
    affine = np.array([[0, 0, -1, 10], [0.5, 0, 0, -1], [0, 0.5, 0, -1], [0, 0, 0, 1]])
    inputs = [nifti(tmp_path / "a", FLAIR), nifti(tmp_path / "b", ramp[0] + 100 * ramp[2], affine)]
    i, j, _ = np.indices(FLAIR.shape)
    assert np.allclose(read_study(inputs, BRAIN).channels[1].data, 2 * (j + 1) + 100 * (10 - i))


def test_channels_that_lie_apart_are_refused(tmp_path):
    far = np.eye(4)
    far[0, 3] = 7
    with pytest.raises(InputError, match=r"b covers .* of the tissue"):
        read_study([nifti(tmp_path / "a", FLAIR), nifti(tmp_path / "b", T1, far)], BRAIN)


@pytest.mark.slow
def test_registration_undoes_a_known_motion_the_same_way_each_time(data):
    flair, t1 = (read_volume(data / f"dicom/brain/{name}_dicom.zip") for name in ("flair", "t1"))
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("xyz", (6, -4, 8), degrees=True).as_matrix()
    motion[:3, 3] = 40, -120, 65
    moved = replace(t1, affine=motion @ t1.affine)
    found = rigid_motion(moved, flair)
    points = flair.affine @ np.array([(50, 60, 15, 1), (140, 190, 45, 1), (50, 190, 30, 1)]).T
    error_mm = found @ motion @ points - rigid_motion(t1, flair) @ points
    assert np.linalg.norm(error_mm, axis=0).max() < 1
    assert np.array_equal(found, rigid_motion(moved, flair))

    def likeness(volume):
        return np.corrcoef(onto_grid(volume, flair).data.ravel(), flair.data.ravel())[0, 1]

    assert likeness(replace(moved, affine=found @ moved.affine)) > likeness(t1)


def test_a_folder_of_two_zips_gives_flair_and_a_registered_t1(data):
    study = read_study([Input(data / "dicom/brain")], BRAIN)
    assert [(use.number, use.channel) for use in study.series] == [("2", "FLAIR"), ("3", "T1")]
    assert study.channels[1].shape == study.channels[0].shape == (192, 256, 60)
    assert [w.code for w in study.warnings] == ["registered"]


def test_a_zip_is_refused_on_the_sizes_that_it_declares(tmp_path):
    content = bytearray(dicom.zipped(dict.fromkeys("abc", b"x")))
    entries = [at for at in range(len(content)) if content.startswith(b"PK\1\2", at)]
    for at in entries:
        struct.pack_into("<I", content, at + 24, 2**32 - 2)
    (tmp_path / "big.zip").write_bytes(content)
    with pytest.raises(TooLargeError, match="unpacks to more than 8 GiB"):
        read_volume(tmp_path / "big.zip")


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(input_limits, "MAX_FILES", 4)
    with pytest.raises(TooLargeError, match="more than 4 files"):
        read_volume(dicom.save(dicom.series(FLAIR), tmp_path / "scan"))


def test_too_many_dicom_voxels_are_refused_before_any_is_read(tmp_path):
    folder = dicom.save(dicom.series(FLAIR, Rows=30000, Columns=30000), tmp_path / "scan")
    with pytest.raises(TooLargeError, match="30000 x 30000 x 5"):
        read_volume(folder)


def test_a_deflated_file_cannot_inflate_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("segwright_shared.io.dicom.header.MAX_INFLATED_BYTES", 10_000)
    image = dicom.series(FLAIR)[0]
    image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    content = dicom.encoded(image)
    start = 144 + int.from_bytes(content[140:144], "little")
    (tmp_path / "bomb").write_bytes(content[:start] + zlib.compress(bytes(20_000), wbits=-15))
    with pytest.raises(TooLargeError, match="inflates past"):
        read_volume(tmp_path / "bomb")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"name,age\n", "is not NIfTI or DICOM"),
        (dicom.zipped({}), "is not NIfTI or DICOM"),
        (dicom.zipped({"a": b"x" * 99})[:-30], "is damaged or cut short"),
    ],
    ids=("empty", "text", "empty zip", "cut zip"),
)
def test_what_is_no_image_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "scan.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=f"scan.nii.gz {cause}"):
        read_volume(tmp_path / "scan.nii.gz")
