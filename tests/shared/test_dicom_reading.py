import copy

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.fileset import FileSet
from scipy.ndimage import gaussian_filter

from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid, reordered_like
from segwright_shared.io.inputs import Input, read_study, read_volume
from tests.support import dicom

DATA, CINE = dicom.voxels(), dicom.voxels(9, 7, 5, 4)
AFFINE = [[-1.5, 0, 0, 9], [0, -2, 0, -4], [0, 0, 8, 20], [0, 0, 0, 1]]


@pytest.fixture
def read(tmp_path):
    def read(images, series=()):
        folder = dicom.save(images, tmp_path / "scan")
        return read_study([Input(folder)], [Channel(name="MR")], series)

    return read


def assert_clean(volume, data=DATA, atol=1e-6):
    assert np.array_equal(volume.data, data)
    assert np.allclose(volume.affine, AFFINE, atol=atol)


def test_slices_are_ordered_by_position_and_spaced_by_it_too(read):
    images = dicom.series(DATA, SliceThickness=5, SpacingBetweenSlices=3)
    for image, number in zip(images, (4, 1, 5, 2, 3), strict=True):
        image.InstanceNumber = number
    assert_clean(read(images).channels[0])


def test_a_disc_or_a_macs_zip_reads_as_the_clean_series(tmp_path):
    disc = FileSet()
    for image in dicom.series(DATA, StudyTime="10", StudyID="1"):
        disc.add(image)
    disc.write(tmp_path / "disc")
    for name in ("VIEWER.EXE", "README.TXT", ".DS_Store", "._IM000001"):
        (tmp_path / "disc" / name).write_bytes(b"MZ" + bytes(300))
    (tmp_path / "disc/EMPTY").touch()
    paths = [path for path in (tmp_path / "disc").rglob("*") if path.is_file()]
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in paths}
    files |= {"__MACOSX/disc/IM1": b"\x08\0\5\x16", "disc/": b"", "../../outside": b"x"}
    (tmp_path / "upload").write_bytes(dicom.zipped(files))
    (tmp_path / "twice").write_bytes(dicom.zipped({"inner.zip": dicom.zipped(files)}))
    for name in ("disc", "upload", "twice"):
        study = read_study([Input(tmp_path / name)], [Channel(name="MR")])
        assert_clean(study.channels[0])
        assert not study.warnings


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, None],
)
def test_other_encodings_and_long_headers(tmp_path, syntax):
    is_big = syntax == uid.ExplicitVRBigEndian
    for number, image in enumerate(dicom.series(DATA.byteswap() if is_big else DATA)):
        image.private_block(0x29, "MAKER", create=True).add_new(1, "OB", bytes(40_000))
        if syntax:
            image.file_meta.TransferSyntaxUID = syntax
            pydicom.dcmwrite(tmp_path / str(number), image, enforce_file_format=True)
        else:  # Neither preamble nor file meta.
            del image.file_meta
            image.save_as(tmp_path / str(number), implicit_vr=True)
    assert_clean(read_volume(tmp_path))


def test_bits_above_those_stored_are_ignored(read):
    stored = ((DATA.astype(np.int16) - 500) & 0x0FFF | 0x4000).astype(np.int16)
    volume = read(dicom.series(stored, BitsStored=12, HighBit=11)).channels[0]
    assert_clean(volume, DATA.astype(int) - 500)


def test_exact_copies_are_dropped_even_under_a_new_uid(read):
    images = dicom.series(CINE)
    again = copy.deepcopy(images[3:9])
    again[0].SOPInstanceUID, again[0].InstanceNumber = uid.generate_uid(), 99
    assert_clean(read(images + again).channels[0], CINE)


@pytest.mark.parametrize("acquisition", [None, 2])
def test_a_differing_repeat_is_refused_with_its_position(read, acquisition):
    images = dicom.series(DATA)
    same = {"SeriesInstanceUID": images[0].SeriesInstanceUID, "AcquisitionNumber": acquisition}
    with pytest.raises(InputError, match=r"differing images for slice 3 \(at -9.0, 4.0, 36.0 mm"):
        read([*images, dicom.series(DATA + 1, **same)[2]])


@pytest.mark.parametrize("data", [DATA, CINE], ids=("volume", "cine"))
@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "EchoTime"])
def test_whole_repeats_are_split_and_can_be_chosen(read, keyword, data):
    first = dicom.series(data + 1, **{keyword: 1})
    second = dicom.series(data, SeriesInstanceUID=first[0].SeriesInstanceUID, **{keyword: 2})
    with pytest.raises(InputError, match=r"series 1\.1 .*series 1\.2 .*--series"):
        read(first + second)
    assert_clean(read([], ["1.2"]).channels[0], data)


def test_one_acquisition_for_each_phase_is_still_a_cine(read):
    images = dicom.series(CINE)
    for number, image in enumerate(images):
        image.AcquisitionNumber = number % 4
    assert_clean(read(images).channels[0], CINE)


def test_a_cine_without_trigger_times_follows_its_instance_numbers(read):
    assert_clean(
        read(dicom.series(CINE, TriggerTime=None, CardiacNumberOfImages=4)).channels[0], CINE
    )


def test_rounding_in_positions_and_orientations_is_accepted(read):
    images, noise = dicom.series(CINE), np.random.default_rng(0)
    for image in images:
        position = image.ImagePositionPatient + noise.uniform(-0.05, 0.05, 3)
        image.ImagePositionPatient = position.round(2).tolist()
        image.ImageOrientationPatient[1] = round(noise.uniform(-1e-4, 1e-4), 6)
    assert_clean(read(images).channels[0], CINE, atol=0.06)


@pytest.mark.parametrize(
    ("data", "missing", "cause"),
    [(DATA, 2, "16.0 mm gap after slice 2"), (CINE, 19, "3 images for slice 5")],
)
def test_a_missing_image_is_refused_saying_where(read, data, missing, cause):
    images = dicom.series(data)
    del images[missing]
    with pytest.raises(InputError, match=cause):
        read(images)


def test_a_slice_shifted_within_its_plane_is_refused(read):
    images = dicom.series(DATA)
    images[2].ImagePositionPatient[0] += 6
    with pytest.raises(InputError, match=r"slice 3 .* shifted by 4.0 pixels"):
        read(images)


def test_only_the_odd_objects_are_left_out_and_each_is_reported(read, tmp_path):
    images = dicom.series(DATA)
    same = {"SeriesInstanceUID": images[0].SeriesInstanceUID}
    localizer = dicom.series(DATA, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **same)[0]
    unmarked = dicom.series(DATA, orientation=dicom.LONG_AXIS, **same)[0]
    bare = dicom.series(DATA, **same)[0]
    report = dicom.series(DATA, 9, Modality="SR", SOPClassUID=uid.BasicTextSRStorage)[0]
    del bare.PixelData, report.PixelData
    dicom.save([localizer, unmarked, bare, report], tmp_path / "scan")
    (tmp_path / "scan/cut").write_bytes(dicom.encoded(images[0])[:200])
    study = read(images)
    assert_clean(study.channels[0])
    assert {use.reason for use in study.series} == {
        None,
        "is a localizer",
        "has fewer than three slices",
        "has no pixels",
        "is not a scan (SR)",
    }
    assert [w.code for w in study.warnings] == ["images_left_out"] * 4


def test_pixels_that_are_cut_short_are_refused(tmp_path):
    path = next(dicom.save(dicom.series(DATA), tmp_path / "scan").iterdir())
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="series 1 in scan is cut short"):
        read_volume(path.parent)


@pytest.mark.parametrize("shared", [True, False])
def test_an_enhanced_cine_in_one_file(read, shared):
    images = dicom.series(CINE)
    phase_maps = dicom.series(CINE + 1, ImageType=["ORIGINAL", "PRIMARY", "PHASE"])
    whole = dicom.enhanced(phase_maps + images[::-1], shared=shared)
    assert_clean(read([whole]).channels[0], CINE)


@pytest.mark.parametrize("own_series", [True, False])
def test_an_enhanced_cine_in_one_file_per_slice(read, own_series):
    images = dicom.series(CINE)
    images = dicom.one_series_per_slice(images) if own_series else images
    files = [dicom.enhanced(images[start : start + 4]) for start in range(0, 20, 4)]
    assert_clean(read(files).channels[0], CINE)


def test_a_single_file_is_one_slice(tmp_path):
    (tmp_path / "one").write_bytes(dicom.encoded(dicom.series(DATA)[0]))
    assert_clean(read_volume(tmp_path / "one"), DATA[:, :, :1])


@pytest.mark.parametrize(
    "name",
    [
        "geometry/coronal",
        "geometry/per_slice_rescale_nonsquare",
        "enhanced/philips_sagittal",
        "enhanced/hyperfine",
    ],
)
def test_real_series_equal_their_reference(data, name):
    volume = read_volume(data / "dicom" / name / "dicom")
    reference = reordered_like(read_volume(data / "dicom" / name / "ref.nii.gz"), volume)
    assert np.allclose(volume.data, reference.data, rtol=1e-5)


def test_four_compressions_give_one_volume(data):
    folder = data / "dicom/compressed"
    reference = read_volume(folder / "ref.nii.gz")
    for name in ("jpeg2000", "jpegls", "jpeg_lossless", "rle"):
        volume = read_volume(folder / name)
        assert np.array_equal(volume.data, reordered_like(reference, volume).data)


def test_the_real_cine_has_ten_slices_of_twenty_phases(data):
    cine = read_volume(data / "dicom/cine")
    assert cine.data.shape == (256, 256, 10, 20)
    for phase, name in ((6, "phase07_ES"), (19, "phase20_ED")):
        reference = reordered_like(read_volume(data / f"dicom/cine/ref/{name}.nii.gz"), cine)
        assert np.array_equal(cine.phases[phase], reference.data)


def test_real_series_without_a_grid_are_refused(data):
    with pytest.raises(InputError, match=r"10\.0 mm gap after slice 3 .* 5\.0 mm apart"):
        read_volume(data / "dicom/geometry/uneven_gap")
    for path in (data / "dicom/no_geometry/dicom").iterdir():
        with pytest.raises(InputError, match="no valid position"):
            read_volume(path)


def test_gantry_tilt_is_straightened_in_patient_coordinates(data):
    study = read_study([Input(data / "dicom/geometry/gantry_tilt")], [Channel(name="CT")])
    straight, tilted = study.channels[0], study.tilted
    assert straight.shear < 1e-6 < 0.2 < tilted.shear
    back = gaussian_filter(onto_grid(straight, tilted).data, (3, 3, 0))  # Its pixels are noise.
    assert np.corrcoef(back.ravel(), gaussian_filter(tilted.data, (3, 3, 0)).ravel())[0, 1] > 0.99
