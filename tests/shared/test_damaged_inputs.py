"""Seeded damage to valid files. DAMAGED_INPUTS=10000 runs that many in all.

A gzip or zip has checksums, so it gives the clean volume or a refusal. Bare files have none: a
changed value can make another valid scan, and then only what cannot be a scan must be refused.
"""

import gzip
import os
import random

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import uid

from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.inputs import Input, read_study, read_volume
from tests.support import dicom
from tests.support.hearts import segmented

DATA = dicom.voxels(9, 7, 4, 2)
IMAGES = dicom.series(DATA, RescaleSlope=1, AcquisitionNumber=1, EchoTime=2)
NIFTI = nibabel.Nifti1Image(DATA, np.diag([1.5, 2, 8, 1])).to_bytes()
ANY = Channel(name="image")
ABSURD_NUMBERS = (b"", b"0 ", b"-1", b"NaN ", b"inf ", b"1e308 ", b"x ", b"1\\2\\3 ", b"\xff\xff")
ABSURD_NUMBERS += (b"\0\0", b"99999999999999", b"0\\0\\0\\0\\0\\0 ", b"NaN\\1 ", b"1e30\\0\\0")
ABSURD_FLOATS = (0, -1, 1e-30, 3e38, np.nan, np.inf, 32767)


def files_of(images):
    return {f"{number}.dcm": dicom.encoded(image) for number, image in enumerate(images)}


FILES = files_of(IMAGES)


def cut_or_flipped(content, dice, within=None):
    damaged = bytearray(content)
    if dice.random() < 0.3:
        return content[: dice.randrange(len(content))]
    for _ in range(dice.choice((1, 1, 2, 8))):
        damaged[dice.randrange(within or len(content))] ^= dice.choice((1, 0x10, 0x80, 0xFF))
    return bytes(damaged)


def with_absurd_field(dice):
    header = nibabel.Nifti1Header(NIFTI[:348])
    field = header.structarr[dice.choice([k for k in header if header[k].dtype.kind != "S"])]
    with np.errstate(all="ignore"):
        field.flat[dice.randrange(field.size)] = np.float32(dice.choice(ABSURD_FLOATS)).astype(
            field.dtype
        )
    return {"scan": header.binaryblock + NIFTI[348:]}


def with_absurd_attribute(dice):
    files, tag = dict(FILES), dice.choice(sorted(IMAGES[0].keys())[:-1])
    value = dice.choice(ABSURD_NUMBERS)
    for name in dice.choice((list(files), [dice.choice(list(files))])):
        old, content = dicom.decoded(files[name]).get_item(tag), files[name]
        start, end = old.value_tell - 2, old.value_tell + old.length
        files[name] = content[:start] + len(value).to_bytes(2, "little") + value + content[end:]
    return files


def one_damaged(files):
    def damage(dice):
        name = dice.choice(sorted(files))
        return files | {name: cut_or_flipped(files[name], dice)}

    return damage


def compressed(syntax):
    images = dicom.series(dicom.voxels(40, 36, 3))
    for image in images:
        image.compress(syntax)
    return files_of(images)


CHECKSUMMED = {
    "gzip": one_damaged({"scan": gzip.compress(NIFTI)}),
    "zipped NIfTI": one_damaged({"scan": dicom.zipped({"a.nii": NIFTI})}),
    "zipped DICOM": one_damaged({"scan": dicom.zipped(FILES)}),
}
BARE = {
    "NIfTI": lambda dice: {"scan": cut_or_flipped(NIFTI, dice, within=352)},
    "NIfTI field": with_absurd_field,
    "DICOM": one_damaged(FILES),
    "DICOM attribute": with_absurd_attribute,
    "enhanced": one_damaged(files_of([dicom.enhanced(IMAGES)])),
    "RLE": one_damaged(compressed(uid.RLELossless)),
    "JPEG-LS": one_damaged(compressed(uid.JPEGLSLossless)),
    "JPEG 2000": one_damaged(compressed(uid.JPEG2000Lossless)),
}
COUNT = -(-int(os.environ.get("DAMAGED_INPUTS", 440)) // (len(CHECKSUMMED) + len(BARE)))


def outcomes(damage, folder):
    """Each seed that was not refused, with its study."""
    folder.mkdir()
    for seed in range(COUNT):
        for name, content in damage(random.Random(seed)).items():
            (folder / name).write_bytes(content)
        try:
            yield seed, read_study([Input(folder)], [ANY])
        except InputError as error:
            assert "PHANTOM" not in str(error).upper(), seed


@pytest.mark.parametrize("kind", CHECKSUMMED)
def test_a_damaged_archive_gives_the_clean_volume_or_a_refusal(tmp_path, kind):
    for seed, study in outcomes(CHECKSUMMED[kind], tmp_path / "in"):
        assert np.array_equal(study.channels[0].data, DATA), seed
        assert np.allclose(study.channels[0].spacing_mm, (1.5, 2, 8)), seed


@pytest.mark.parametrize("kind", BARE)
def test_a_damaged_file_gives_a_sound_volume_or_a_refusal(tmp_path, kind):
    size = 40 * 36 * 3 if "JPEG" in kind or kind == "RLE" else DATA.size
    for seed, study in outcomes(BARE[kind], tmp_path / "in"):
        volume = study.tilted or study.channels[0]
        assert np.isfinite(volume.data).all() and 0 < volume.voxel_ml < 8000, seed
        is_reported = study.warnings or any(use.reason for use in study.series)
        assert volume.data.size == size or is_reported, seed
        if seed % 8 == 0:
            formats = ["nifti", "seg", "sr"] if volume.is_dicom else ["nifti", "png"]
            found = segmented(tmp_path / "in", lambda voxels: voxels > 500, ["bright"], ANY)
            write_outputs(found, tmp_path / "out", formats)


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["jpeg_lossless", "jpegls", "jpeg2000"])
def test_a_stream_that_crashes_its_decoder_is_only_refused(data, tmp_path, codec):
    """Among these seeds is one, for each codec, that makes GDCM abort, crash or run away."""
    image = pydicom.dcmread(min((data / "dicom/compressed" / codec).rglob("*.dcm")))
    image.SliceThickness = 1
    clean, refusals = dicom.encoded(image), 0
    for dice in map(random.Random, range(100)):
        damaged, place = bytearray(clean), dice.randrange(12, 110)
        damaged[clean.rindex(b"\xe0\x7f\x10\0") + place] ^= dice.choice((1, 16, 128, 255))
        (tmp_path / "scan").write_bytes(damaged)
        try:
            assert read_volume(tmp_path / "scan").shape == (256, 256, 1)
        except InputError:
            refusals += 1
    (tmp_path / "scan").write_bytes(clean)
    assert refusals > 50 and np.array_equal(
        read_volume(tmp_path / "scan").data.T[0], image.pixel_array
    )
