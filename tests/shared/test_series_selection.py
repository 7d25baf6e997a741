import numpy as np
import pytest

from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.vocabulary.contrasts import contrast_named
from tests.support import dicom
from tests.support.dicom import LONG_AXIS, SHORT_AXIS, series, voxels
from tests.support.hearts import CINE

STACK, VOLUME = voxels(9, 7, 6, 4), voxels()
BRAIN = [
    Channel(name="FLAIR", modality="MR", contrast="FLAIR"),
    Channel(name="T1", modality="MR", contrast="T1"),
]


@pytest.fixture
def read(tmp_path):
    def read(images, channels=(CINE,), choose=()):
        return read_study([Input(dicom.save(images, tmp_path / "study"))], channels, choose)

    return read


def short_axis(number=5, **more):
    return series(STACK, number, SHORT_AXIS, **more)


def rest_of_a_cardiac_study():
    return [
        *series(voxels(9, 7, 9), 1),
        *series(voxels(9, 7, 1, 4), 2, (0, 1, 0, 0, 0, -1)),
        *series(voxels(9, 7, 3, 4), 3, LONG_AXIS),
        *series(voxels(9, 7, 7, 4), 4),
        *series(voxels(9, 7, 6), 30, SHORT_AXIS),
    ]


def used(study):
    return [use.number for use in study.series if use.channel]


def test_one_series_per_slice_is_joined_and_the_rest_is_accounted_for(read):
    study = read(dicom.one_series_per_slice(short_axis()) + rest_of_a_cardiac_study())
    assert np.array_equal(study.channels[0].data, STACK) and not study.warnings
    assert sorted(used(study)) == ["10", "11", "12", "13", "14", "15"]
    assert {use.number: use.reason for use in study.series if use.reason} == {
        "1": "is not a cine",
        "2": "has fewer than three slices",
        "3": "is not a short-axis stack",
        "4": "is not a short-axis stack",
        "30": "is not a cine",
    }


def test_a_slice_acquired_again_replaces_the_first_unless_the_caller_chooses(read):
    again = series(STACK[:, :, :1] + 1, 16, SHORT_AXIS)
    assert "10" not in used(read(dicom.one_series_per_slice(short_axis()) + again))
    assert np.array_equal(read([], choose=["10,11,12,13,14,15"]).channels[0].data, STACK)
    data = read([], choose=["11,12,13", "14", "15", "16"]).channels[0].data
    assert np.array_equal(data[:, :, 0], STACK[:, :, 0] + 1) and data.shape == STACK.shape


def test_no_other_series_stands_in_for_a_faulty_stack(read):
    images = short_axis()
    del images[8:12]
    with pytest.raises(InputError, match=r"Series 5 .* gap"):
        read(images + rest_of_a_cardiac_study())


def test_the_cardiac_model_takes_a_single_volume_too(read):
    study = read(series(VOLUME))
    assert np.array_equal(study.channels[0].data, VOLUME)
    assert [warning.code for warning in study.warnings] == ["not_short_axis"]


def test_equal_series_are_listed_and_chosen_by_number_or_uid(read):
    second = short_axis(8, SeriesDescription="again")
    with pytest.raises(InputError, match=r"series 5 \(MR, 9 x 7 x 6 x 4\); series 8 .*--series"):
        read(short_axis() + second)
    assert used(read([], choose=["5"])) == ["5"]
    assert used(read([], choose=[second[0].SeriesInstanceUID])) == ["8"]
    with pytest.raises(InputError, match=r"no image series '6'\. Series: series 5"):
        read([], choose=["6"])


@pytest.mark.parametrize("other", [{"PatientID": "OTHER-12"}, {"PatientName": "Other^Phantom"}])
def test_two_patients_are_refused_without_naming_them(read, other):
    with pytest.raises(InputError, match=r"more than one patient.*series 1.*--series") as refusal:
        read(short_axis() + series(VOLUME, 1, **other))
    assert "series 5" in str(refusal.value) and "phantom" not in str(refusal.value).lower()
    assert used(read([], choose=["5"])) == ["5"]


def test_channels_of_two_patients_are_refused(tmp_path):
    flair = dicom.save(series(VOLUME), tmp_path / "a")
    t1 = dicom.save(series(VOLUME, 2, PatientID="OTHER-12"), tmp_path / "b")
    with pytest.raises(InputError, match="more than one patient"):
        read_study([Input(flair, "FLAIR"), Input(t1, "T1")], BRAIN)


@pytest.mark.parametrize(
    ("more", "cause"),
    [({"Modality": "CT"}, "is CT"), ({"BodyPartExamined": "BRAIN"}, "shows the brain")],
)
def test_the_cardiac_model_refuses_ct_and_brains(read, more, cause):
    with pytest.raises(InputError, match=cause):
        read(series(VOLUME, **more))


def test_brain_series_are_found_by_description_or_else_by_timing(read):
    study = read(
        [
            *series(VOLUME, 1, SeriesDescription="t2_tse_tra"),
            *series(VOLUME, 2, SeriesDescription="Ax T1 FLAIR"),
            *series(VOLUME, 3, SeriesDescription="T1 MPRAGE", ContrastBolusAgent="gadobutrol"),
            *series(VOLUME, 4, RepetitionTime=9000, EchoTime=120, InversionTime=2500),
            *series(VOLUME, 5, SeriesDescription="FLAIR MPR", ImageType=["DERIVED", "SECONDARY"]),
            *series(VOLUME, 6),
        ],
        BRAIN,
    )
    assert used(study) == ["4", "2"]


def test_series_of_unknown_contrast_are_not_guessed(read):
    with pytest.raises(InputError, match="Nothing in study can be read as 'T1'"):
        read(series(VOLUME, 1, SeriesDescription="FLAIR") + series(VOLUME, 2), BRAIN)


def test_the_cards_own_words_replace_the_rules(read):
    images = series(VOLUME, 1, SeriesDescription="portal") + series(
        VOLUME, 2, ProtocolName="ARTERIAL"
    )
    assert used(read(images, [Channel(name="liver", series_words=("arterial",))])) == ["2"]


@pytest.mark.parametrize(
    ("text", "contrast"),
    [
        ("t2_tirm_tra_dark-fluid", "FLAIR"),
        ("sT1W_3D_TFE", "T1"),
        ("AX T1 +C", "T1c"),
        ("t1ce", "T1c"),
        ("t1_mprage_cor", "T1"),
        ("T2*", None),
        ("patient1", None),
        ("medicine", None),
    ],
)
def test_contrasts_are_known_by_their_usual_names(text, contrast):
    assert contrast_named(text) == contrast


T1C = [Channel(name="T1c", modality="MR", contrast="T1c")]


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "AX T1 PRE"},
        {"SeriesDescription": "AX T1 PRE", "ContrastBolusAgent": "Gadovist"},
        {"SeriesDescription": "SAG T1 C-SPINE"},
        {"SeriesDescription": "AX T1 C-"},
        {"SeriesDescription": "AX"},
    ],
)
def test_a_scan_that_is_not_after_contrast_is_refused_as_t1c(read, attributes):
    with pytest.raises(InputError, match=r"(before|after) contrast"):
        read(series(VOLUME, **attributes), T1C)
    assert used(read(series(VOLUME + 1, 7, SeriesDescription="AX T1 +C"), T1C)) == ["7"]
