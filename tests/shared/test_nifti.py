import gzip

import nibabel
import numpy as np
import pytest

from segwright_shared.errors import InputError, TooLargeError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image

DATA = np.arange(6 * 5 * 4, dtype=np.int16).reshape(6, 5, 4)
AFFINE = np.array([[0, -2, 0, 10], [1.2, 0, -6.4, -20], [1.6, 0, 4.8, 30], [0, 0, 0, 1]])


def image(data=DATA, affine=AFFINE, kind=nibabel.Nifti1Image, **fields):
    made = kind(data, None)
    made.header.set_qform(affine, 1)
    made.header.set_sform(affine, 1)
    for name, value in fields.items():
        made.header[name] = value
    return made


def saved(tmp_path, content, name="scan"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.to_bytes())
    return tmp_path / name


def patched(**fields):
    content = image().to_bytes()
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def in_unit(per_mm, code):
    return image(affine=np.diag([per_mm] * 3 + [1]) @ AFFINE, xyzt_units=code)


SAME_SCAN = {
    "qform only": image(sform_code=0, srow_x=0),
    "sform only": image(qform_code=0, quatern_b=0),
    "sform without pixdim": image(qform_code=0, pixdim=1),
    "sform of a template": image(sform_code=4, srow_x=(0, -3, 0, 0)),
    "big endian": nibabel.Nifti1Image(DATA, None, image().header.as_byteswapped(">")),
    "NIfTI-2": image(kind=nibabel.Nifti2Image),
    "trailing axes of 1": image(DATA[..., None, None]),
    "metres": in_unit(0.001, 1),
    "microns": in_unit(1000, 3),
}


@pytest.mark.parametrize("form", SAME_SCAN)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_form_reads_as_the_clean_file_and_its_mask_keeps_the_header(tmp_path, form, pack):
    original = SAME_SCAN[form]
    volume = read_image(saved(tmp_path, pack(original.to_bytes())))
    assert volume.data.dtype == np.int16 and np.array_equal(volume.data, DATA)
    assert np.allclose(volume.affine, AFFINE, atol=1e-3)
    mask = (volume.data > 50).astype(np.uint8)
    write_nifti(Volume(mask, volume.affine, volume.header), tmp_path / "mask.nii.gz")
    written = nibabel.load(tmp_path / "mask.nii.gz")
    assert written.shape == original.shape and np.array_equal(np.squeeze(written.dataobj), mask)
    for field in ("pixdim", "srow_x", "quatern_c", "qform_code", "sform_code", "xyzt_units"):
        assert np.array_equal(written.header[field], original.header[field])


def test_scaled_integers_are_scaled(tmp_path):
    volume = read_image(saved(tmp_path, patched(scl_slope=0.5, scl_inter=-3)))
    assert np.array_equal(volume.data, DATA * 0.5 - 3)


def test_slight_shear_is_kept(tmp_path):
    sheared = AFFINE.copy()
    sheared[0, 2] = 0.1
    assert np.allclose(read_image(saved(tmp_path, image(affine=sheared))).affine, sheared)


def test_an_sform_of_unit_scale_takes_its_spacing_from_pixdim(data):
    volume = read_image(data / "acdc/patient001/patient001_frame01.nii.gz")
    assert np.allclose(volume.affine, np.diag([-1.5625, -1.5625, 10, 1]))


def test_real_files_read_as_nibabel_reads_them(data):
    for path in sorted((data / "nifti").glob("*.nii*")):
        volume, expected = read_image(path), nibabel.load(path)
        assert np.allclose(volume.data, expected.get_fdata(), rtol=1e-5, equal_nan=True)
        assert np.allclose(volume.affine, expected.affine)


def test_a_header_that_no_longer_fits_is_not_written(tmp_path):
    header = read_image(saved(tmp_path, image())).header
    write_nifti(Volume(DATA, np.diag([3.0, 3, 3, 1]), header), tmp_path / "moved.nii")
    assert nibabel.load(tmp_path / "moved.nii").header.get_zooms() == (3, 3, 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"some text", "not a NIfTI file"),
        (image().to_bytes()[:100], "cut short"),
        (image().to_bytes()[:-1], "cut short"),
        (gzip.compress(image().to_bytes())[:-20], "cut short"),
        (gzip.compress(image().to_bytes())[:-8] + bytes(8), "damaged"),
        (patched(dim=(3, 6, 4, 4, 1, 1, 1, 1)), "more voxels than its header"),
        (patched(pixdim=(1, 3, 3, 3, 1, 1, 1, 1)), "two voxel sizes"),
        (patched(srow_x=np.nan, pixdim=1), "not a number"),
        (patched(xyzt_units=1), "each side must be"),
        (image(DATA.astype(np.complex64)).to_bytes(), "complex"),
        (image(DATA.reshape(6, 5, 1, 2, 2)).to_bytes(), "three axes, or four"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_has_its_own_message(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"scan .*{cause}"):
        read_image(saved(tmp_path, content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        read_image(tmp_path / "absent")


def test_too_many_voxels_are_refused_from_the_header_alone(tmp_path):
    header = patched(dim=(3, 30000, 30000, 30000, 1, 1, 1, 1))[:352]
    with pytest.raises(TooLargeError, match="30000 x 30000 x 30000"):
        read_image(saved(tmp_path, gzip.compress(header)))
