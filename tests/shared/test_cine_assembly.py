"""Slices belong together by where they lie in the patient, whatever their headers say."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from segwright_inference.measuring import measure
from segwright_inference.outputs.writing import write_outputs
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import Input, read_study, read_volume
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom
from tests.support.cines import BreathHold, anonymised, other_sequences, scanned
from tests.support.dicom import SHORT_AXIS, series, voxels
from tests.support.hearts import CINE, heart, heart_images, segmented

STACK = voxels(9, 7, 8, 10)
NORMAL = np.cross(SHORT_AXIS[:3], SHORT_AXIS[3:])
HEART, BLOOD = np.s_[90:170, 90:170], 110  # The threshold lies between muscle and blood.


@pytest.fixture(scope="module")
def cine(data):
    return read_volume(data / "dicom/cine")


@pytest.fixture
def read(tmp_path):
    def read(images, choose=()):
        return read_study([Input(dicom.save(images, tmp_path / "study"))], [CINE], choose)

    return read


def part(slices, number, data=STACK, aside_mm=0, **more):
    """Some slices of `data`, which are in a row, as a series."""
    origin = (-9, 4, 20) + NORMAL * (8 * slices[0] + aside_mm)
    images = series(data[:, :, [k % 8 for k in slices]], number, SHORT_AXIS, origin=origin, **more)
    phases = data.shape[3]
    for n, image in enumerate(images if "TriggerTime" not in more else ()):
        image.TriggerTime = round(n % phases * 900 / phases, 1)
    return images


def codes(study):
    return [warning.code for warning in study.warnings]


@st.composite
def breath_holds(draw, slices):
    usual = BreathHold(slices)
    changes = {
        "size": st.sampled_from([(224, 256), (256, 192), (288, 288), (208, 208)]),
        "pixel_scale": st.sampled_from([0.9, 1.15]),
        "turn_degrees": st.sampled_from([1, -12, 90]),
        "tilt_degrees": st.sampled_from([1, -2]),
        "shift_mm": st.tuples(st.integers(-15, 15), st.integers(-15, 15)),
        "is_mirrored": st.just(True),
        "phases": st.sampled_from([25, 30]),
        "beat_ms": st.integers(820, 1050),
        "attributes": st.sampled_from(
            [{"ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"]}, {"EchoTime": 1.5}]
        ),
    }
    chosen = draw(st.sets(st.sampled_from(sorted(changes)), max_size=3))
    return replace(usual, **{name: draw(changes[name]) for name in sorted(chosen)})


@st.composite
def sessions(draw):
    """The ten slices in a few breath-holds, some of them first spoilt and then scanned again."""
    cuts = sorted(draw(st.sets(st.integers(1, 9), min_size=1)))
    runs = [tuple(map(int, run)) for run in np.split(np.arange(10), cuts)]
    holds = [draw(breath_holds(run)) for run in draw(st.permutations(runs))]
    spoilt = [
        BreathHold((k,), is_spoilt=True) for k in draw(st.sets(st.integers(0, 9), max_size=2))
    ]
    return [*spoilt, *holds, *(other_sequences() if draw(st.booleans()) else ())]


@settings(max_examples=12, phases=[Phase.generate])
@given(holds=sessions(), series_uids=st.sampled_from([None, None, "each", "none"]))
def test_the_real_cine_survives_any_mix_of_changes(cine, holds, series_uids):
    """The bright blood around the heart stands for a mask, so that no network is needed."""
    images = scanned(cine, holds)
    images = anonymised(images, series_uids=series_uids) if series_uids else images
    with tempfile.TemporaryDirectory() as name:
        found = segmented(dicom.save(images, Path(name, "in")), lambda v: v > BLOOD, ["blood"])
        write_outputs(found, Path(name, "out"), ["seg"])
        segs = {int(path.stem[-2:]): pydicom.dcmread(path) for path in Path(name).glob("out/*.dcm")}
    assert set(codes(found.study)) <= {"slices_replaced", "phases_matched"}
    image = found.study.channels[0]
    assert image.shape[2] == 10
    phases, region = len(image.phases), np.zeros(cine.shape, np.uint8)
    region[HEART] = 1
    inside = onto_grid(replace(cine, data=region), image, nearest=True).data > 0
    for phase in (0, phases // 5 * 2, phases // 5 * 4):
        wanted_ml = (
            np.count_nonzero(cine.phases[phase * 20 // phases][HEART] > BLOOD) * cine.voxel_ml
        )
        found_ml = np.count_nonzero(found.mask.phases[phase][inside]) * image.voxel_ml
        assert found_ml == pytest.approx(wanted_ml, rel=0.03)
    by_uid = {each.SOPInstanceUID: each for each in images}
    assert segs
    for phase, seg in segs.items():
        for groups in seg.PerFrameFunctionalGroupsSequence:
            cited = groups.DerivationImageSequence[0].SourceImageSequence[0]
            source = by_uid[cited.ReferencedSOPInstanceUID]
            k, moment = map(int, source.ImageComments.split())
            corner = np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
            middle = image.affine[:3, :2] @ np.divide(image.shape[:2], 2) - corner * (1, 1, -1)
            assert np.linalg.solve(cine.affine, (*middle, 1))[2] == pytest.approx(k, abs=0.25)
            assert abs((moment - phase * 20 / phases + 10) % 20 - 10) <= 1
            if cited.SpatialLocationsPreserved == "YES":
                assert (source.Rows, source.Columns) == (seg.Rows, seg.Columns)
                assert np.allclose(corner, source.ImagePositionPatient)
        for one in seg.ReferencedSeriesSequence if series_uids != "none" else ():
            owners = {
                by_uid[x.ReferencedSOPInstanceUID].SeriesInstanceUID
                for x in one.ReferencedInstanceSequence
            }
            assert owners == {one.SeriesInstanceUID}


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (range(6), range(6, 8)),
        (range(2, 8), range(1)),
        (range(6), range(3, 8)),
        (range(3), range(8)),
        (range(8), range(4, 5)),
    ],
)
def test_a_top_up_joins_its_stack_and_the_later_slices_stay(read, first, later):
    images = part(first, 5) + part(later, 9, STACK + 1)
    places = sorted({*first, *later})
    if len(places) < places[-1] - places[0] + 1:
        with pytest.raises(InputError, match=r"16.0 mm gap after slice 1"):
            read(images)
        return
    study = read(images)
    assert np.array_equal(study.channels[0].data, STACK + np.isin(places, later)[:, None])
    assert codes(study) == ["slices_replaced"] * bool({*first} & {*later})
    assert sum(use.images for use in study.series) == len(images)


def test_the_time_of_a_scan_counts_before_its_number(read):
    study = read(
        part(range(8), 5, AcquisitionTime="0930") + part([2], 9, STACK + 1, AcquisitionTime="0900")
    )
    assert np.array_equal(study.channels[0].data, STACK)
    assert "slice 3 of series 9 by that of series 5" in study.warnings[0].message


@pytest.mark.parametrize("later", [{"AcquisitionNumber": 2}, {"AcquisitionTime": "0930"}, {}])
@pytest.mark.parametrize("delay_ms", [0, 7])
def test_a_rescan_within_the_series_replaces_its_slice(read, later, delay_ms):
    images = part(range(8), 5)
    again = part([3], 5, STACK + 1, SeriesInstanceUID=images[0].SeriesInstanceUID, **later)
    for image in again:
        image.TriggerTime += delay_ms
        image.InstanceNumber += 0 if later else 80
    study = read(images + again)
    assert np.array_equal(study.channels[0].data, STACK + (np.arange(8) == 3)[:, None])
    assert codes(study) == ["slices_replaced"]


@pytest.mark.parametrize(
    "again",
    [
        part([3], 9, STACK + 1)[:6],
        part(range(8), 9, STACK + 1, ImageType=["DERIVED", "SECONDARY"]),
    ],
    ids=["broken off", "derived"],
)
def test_a_later_scan_that_is_worse_replaces_nothing(read, again):
    assert np.array_equal(read(part(range(8), 5) + again).channels[0].data, STACK)


def test_interleaved_series_are_one_stack(read):
    images = [
        image
        for k in range(8)
        for image in part([k], 5 + k % 2, SeriesInstanceUID=f"1.2.{k % 2}", SpacingBetweenSlices=16)
    ]
    assert np.array_equal(read(images).channels[0].data, STACK)


@pytest.mark.parametrize("aside_mm", [-3, 1, 3])
def test_a_top_up_that_was_planned_afresh_takes_the_nearest_places(read, aside_mm):
    image = read(part(range(6), 5) + part(range(5, 8), 9, aside_mm=aside_mm)).channels[0]
    assert np.array_equal(image.data, STACK) and image.spacing_mm[2] == pytest.approx(8, rel=0.02)


@pytest.mark.parametrize("phases", [5, 8, 15, 20])
def test_phases_are_matched_by_their_share_of_the_beat(read, phases):
    shares = np.broadcast_to(np.arange(phases) * 1000 // phases, (9, 7, 8, phases))
    study = read(part(range(7), 5) + part([7], 6, shares.astype(np.uint16)))
    lag = study.channels[0].data[0, 0, 7].astype(int) - np.arange(10) * 100
    assert np.abs((lag + 500) % 1000 - 500).max() <= 500 / phases + 1
    assert codes(study) == ["phases_matched"]


@pytest.mark.parametrize("missing", [0, 4, 9])
@pytest.mark.parametrize("declared", [10, None])
def test_a_lost_image_is_not_taken_for_fewer_phases(read, missing, declared):
    last = part([7], 6, CardiacNumberOfImages=declared)
    del last[missing]
    with pytest.raises(InputError, match="9 images for slice 8"):
        read(part(range(7), 5) + last)


@pytest.mark.parametrize(
    "sequence",
    [
        {"SeriesDescription": "ShMOLLI_192i"},
        {"SeriesDescription": "Rest Perfusion"},
        {"SeriesDescription": "cine tagging SA"},
        {"InversionTime": 280},
        {"ScanningSequence": ["GR", "IR"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
    ],
)
@pytest.mark.parametrize("slices", [[3], range(8)])
def test_another_sequence_in_the_same_plane_is_left_alone(read, sequence, slices):
    study = read(part(range(8), 5) + part(slices, 9, STACK + 1, **sequence))
    assert np.array_equal(study.channels[0].data, STACK) and not study.warnings


@pytest.mark.parametrize("series_uids", ["each", "none"])
def test_an_anonymised_study_without_trigger_times(read, series_uids):
    bolus = STACK * np.arange(1, 11, dtype=np.uint16)
    images = [x for k in range(8) for x in part([k], 10 + k)] + part([3], 30, bolus)
    for image in images:
        image.AcquisitionTime = "0900"
    study = read(anonymised(images, series_uids=series_uids, trigger_times=False))
    assert np.array_equal(study.channels[0].data, STACK) and not study.warnings
    assert len(study.series) == 9


def test_a_slice_at_another_heart_rate_is_pointed_out(read):
    stress = part([3], 9)
    for image in stress:
        image.TriggerTime /= 2
    assert "450 ms in slice 4" in read(part(range(8), 5) + stress).warnings[-1].message


@pytest.mark.parametrize(
    ("other", "slices"),
    [
        (part([8, 9], 9, FlipAngle=12), (7,)),
        (part([2], 9, FlipAngle=12), (2,)),
        (part([2], 1, FlipAngle=12), ()),
        (part([-6], 9), (0,)),
        (part([8], 9, StudyInstanceUID="1.2.3"), (7,)),
    ],
    ids=["another sequence", "its rescan", "an earlier try", "far off", "another study"],
)
def test_a_parallel_cine_that_is_left_out_is_a_warning(read, other, slices):
    study = read(part(range(8), 5, FlipAngle=60) + other)
    assert np.array_equal(study.channels[0].data, STACK) and codes(study) == ["cine_left_out"]
    assert study.omissions[0].slices == slices


def test_the_caller_may_join_unlike_cines_and_is_warned_of_those_left_beyond(read):
    images = part(range(6), 5, FlipAngle=60) + part([6, 7], 9, FlipAngle=12)
    assert np.array_equal(read(images, ["5", "9"]).channels[0].data, STACK)
    assert codes(read([], ["5"])) == ["cine_left_out"]


@pytest.mark.parametrize(("beyond", "is_null"), [(-1, True), (9, False)])
def test_a_cine_that_is_left_out_nulls_only_what_it_could_change(tmp_path, beyond, is_null):
    """The phantom is open at its first slice, and ends before its last."""
    labels, origin = heart(), np.array((-9, 4, 20))
    more = {"number": 9, "origin": origin + NORMAL * 10 * beyond, "FlipAngle": 12}
    images = heart_images(labels, FlipAngle=60) + heart_images(labels[:, :, :1], **more)
    result = measure(segmented(dicom.save(images, tmp_path), labels))
    assert result.quality.review and result.warnings[0].code == "cine_left_out"
    assert [result.cardiac.lv_edv_ml is None, result.cardiac.rv_ef_percent is None] == [is_null] * 2


def test_time_on_the_third_axis_is_refused(cine, tmp_path):
    noise = np.random.default_rng(0).normal(0, 25, (256, 256, 20))
    for data, cause in [
        (cine.data.swapaxes(2, 3), "20 phases on a spatial axis"),
        (cine.data[:, :, :, [0, 7]].swapaxes(2, 3), "2 phases on a spatial axis"),
        (cine.data[:, :, 3] + noise, "20 phases of one slice"),
        (cine.data[*HEART, 8], "20 phases of one slice"),
    ]:
        write_nifti(Volume(data, cine.affine), tmp_path / "cine.nii")
        with pytest.raises(InputError, match=cause):
            read_study([Input(tmp_path / "cine.nii")], [CINE])
    for data in (cine.data[:, :, 4:6], cine.data[*HEART, :, 0], cine.data[..., [0, 7]]):
        write_nifti(Volume(data, cine.affine), tmp_path / "cine.nii")
        assert (
            read_study([Input(tmp_path / "cine.nii")], [CINE]).channels[0].shape == data.shape[:3]
        )
