"""Output, indexed values, peak rates and the wall, on phantoms and on the experts' masks."""

import itertools
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from segwright_inference.measurements.cardiac.timing import Beat
from segwright_inference.measurements.vitals import Vitals
from segwright_inference.measuring import measure
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.readers import read_image
from tests.support import dicom
from tests.support.hearts import experts_pairs, heart, heart_images, measured, segmented

ED_MM = np.array([6, 8, 10, 12, 9, 7, 11, 6, 9, 7, 12, 8, 5, 10, 7, 9.0])
ES_MM = ED_MM + np.arange(16) % 5
APEX = np.array([-0.64, 0.6, -0.48]) / np.linalg.norm([-0.64, 0.6, -0.48])  # In RAS.
UP = np.array([0, 0, 1])


def walled_heart(twist_degrees=0, pixel_mm=(1.0, 1.0), turn_degrees=0):
    """As it lies in a patient, with its septum to the right and front, and `ED_MM` and `ES_MM`."""
    anterior = UP - (UP @ APEX) * APEX
    anterior /= np.linalg.norm(anterior)
    septum = np.cross(APEX, anterior)
    assert septum[0] > 0 and septum[1] > 0
    a, s = Rotation.from_rotvec(APEX * turn_degrees, degrees=True).apply([anterior, septum])
    shape = np.round(np.divide(130, pixel_mm)).astype(int)
    offsets_mm = (np.indices(shape).T - shape / 2 + 0.3) * pixel_mm @ [a, s]
    radius = np.linalg.norm(offsets_mm, axis=-1).T
    degrees = np.degrees(np.arctan2(offsets_mm @ septum, offsets_mm @ anterior)).T % 360
    labels = np.zeros((*shape, 11, 2), np.uint8)
    for k, (phase, wall_mm) in itertools.product(range(9), enumerate((ED_MM, ES_MM))):
        first, count = ((0, 6), (6, 6), (12, 4))[k // 3]
        inner = 30 * np.sqrt(1 - (k / 9) ** 2) * (1, 0.65)[phase]
        outer = inner + wall_mm[first + np.round(degrees * count / 360).astype(int) % count]
        is_septal = abs(degrees - 90 - twist_degrees * (k - 4) / 8) < 60
        right = is_septal & (radius < outer + (2.2 - k / 5) * (10, 4)[phase])
        labels[:, :, k + 1, phase] = np.select([radius < inner, radius < outer, right], [3, 2, 1])
    axes = np.column_stack([a * pixel_mm[0], s * pixel_mm[1], APEX * 10])
    return Volume(labels, nibabel.affines.from_matvec(axes))


def reoriented(volume, order, signs):
    image = nibabel.Nifti1Image(volume.data, volume.affine)
    image = image.as_reoriented(np.column_stack([order, signs]))
    return Volume(np.asarray(image.dataobj), image.affine)


def assert_wall(cardiac, tolerance_mm=0.35):
    assert cardiac.wall_ed_mm == pytest.approx(ED_MM, abs=tolerance_mm)
    assert cardiac.wall_es_mm == pytest.approx(ES_MM, abs=tolerance_mm)
    assert cardiac.wall_thickening_percent == pytest.approx(100 * (ES_MM / ED_MM - 1), abs=10)


def test_each_segment_has_its_own_thickness_in_all_48_axis_orders():
    phantom = walled_heart()
    for order in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            assert_wall(measured(reoriented(phantom, order, signs)).cardiac)


@pytest.mark.parametrize("turn_degrees", [17, 100, 215])
def test_the_wall_is_the_same_in_any_pose_and_with_any_pixels(turn_degrees):
    phantom = walled_heart(pixel_mm=(1.1, 1.6), turn_degrees=turn_degrees)
    pose = nibabel.affines.from_matvec(Rotation.random(rng=turn_degrees).as_matrix())
    assert_wall(measured(replace(phantom, affine=pose @ phantom.affine)).cardiac, 0.6)


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_right_ventricles_twist_tells_anterior_from_inferior_without_a_header(mirror):
    placeholder = np.diag([mirror, 1, 10, 1.0])
    cardiac = measured(Volume(walled_heart(30).data, placeholder)).cardiac
    assert_wall(cardiac, 0.6)
    assert "upside down" not in str(cardiac.notes)
    assert "upside down" in str(measured(Volume(walled_heart().data, placeholder)).cardiac.notes)


def test_the_experts_walls_agree_with_a_distance_map_and_with_their_diagnoses(data):
    pairs = {name: x for name, x in experts_pairs(data).items() if name.startswith("patient")}
    groups, errors_mm = {}, []
    for name, pair in pairs.items():
        cardiac = measured(pair).cardiac
        group = (data / "acdc" / name / "Info.cfg").read_text().split("Group: ")[1].split()[0]
        groups.setdefault(group, []).append([cardiac.wall_ed_mm, cardiac.wall_thickening_percent])
        held = np.flatnonzero((pair.data[..., 0] == 3).any(axis=(0, 1)))
        distances_mm = []
        for plane in pair.data.T[0, held[len(held) // 3 : -len(held) // 3]]:
            epicardium = (plane == 2) & ~ndimage.binary_erosion(plane > 1)
            depth_mm = ndimage.distance_transform_edt(plane != 3, pair.spacing_mm[1::-1])
            distances_mm.append(depth_mm[epicardium].mean())
        errors_mm.append(np.mean(cardiac.wall_ed_mm[6:12]) - np.mean(distances_mm))
    assert np.abs(errors_mm).max() < 1.5 and np.abs(errors_mm).mean() < 0.5
    thickness_mm, thickening = ({k: np.mean(x, 0)[n] for k, x in groups.items()} for n in (0, 1))
    assert (thickness_mm["HCM"] > 1.25 * thickness_mm["NOR"]).all()
    assert (thickening["DCM"] < thickening["NOR"]).all()
    assert thickening["NOR"][[1, 2]].max() < thickening["NOR"][[4, 5]].min()
    assert thickness_mm["HCM"].argmax() + 1 in (1, 2, 9)


def cine(tmp_path, step_ms=40, vitals=None, **header):
    images = heart_images(heart(20), **header)
    for number, image in enumerate(images):
        image.TriggerTime = 5 + number % 20 * step_ms
    return measure(segmented(dicom.save(images, tmp_path), heart(20)), Vitals(**vitals or {}))


def test_output_rates_and_indexed_values_come_from_the_header(tmp_path):
    cardiac = cine(tmp_path, PatientSize=1.8, PatientWeight=80, HeartRate=75).cardiac
    assert (cardiac.bsa_m2, cardiac.heart_rate_bpm) == (2, 75)
    assert cardiac.lv_output_l_min == pytest.approx(cardiac.lv_sv_ml * 0.075, abs=0.01)
    for name in ("lv_edv_ml", "rv_esv_ml", "rv_sv_ml", "lv_mass_g", "lv_output_l_min"):
        assert getattr(cardiac, f"{name}_m2") == pytest.approx(getattr(cardiac, name) / 2, abs=0.01)
    steepest = cardiac.lv_sv_ml * np.pi / 0.8  # Of SV sin(pi t / T)^2.
    rates = cardiac.lv_peak_ejection_ml_s, cardiac.lv_peak_filling_ml_s
    assert rates == pytest.approx((steepest, steepest), rel=0.05)


@pytest.mark.parametrize(
    ("header", "vitals", "bsa_m2", "bpm"),
    [
        ({}, {}, None, 75),
        ({"PatientSize": 180, "PatientWeight": 80, "HeartRate": 0}, {}, 2, 75),
        ({"PatientSize": 1.7, "PatientWeight": 176, "HeartRate": 150}, {}, None, None),
        ({"PatientWeight": 80, "NominalInterval": 1000}, {"height_cm": 180}, 2, 60),
        ({"PatientSize": 1.8, "PatientWeight": 80}, {"bsa_m2": 1.5, "heart_rate_bpm": 50}, 1.5, 50),
    ],
    ids=["trigger times", "centimetres", "pounds, and another rate", "prospective", "given"],
)
def test_a_header_is_used_only_where_it_can_be_right(tmp_path, header, vitals, bsa_m2, bpm):
    result = cine(tmp_path, vitals=vitals, **header)
    assert (result.cardiac.bsa_m2, result.cardiac.heart_rate_bpm) == (bsa_m2, bpm)
    assert ("Indexed values need" in str(result.remarks)) == (bsa_m2 is None)
    assert not result.quality.review


@pytest.mark.parametrize(
    ("step", "unit", "bpm"), [(40, "msec", 75), (1, "sec", None), (0.04, None, None)]
)
def test_a_nifti_cine_is_timed_only_by_a_step_with_a_unit(tmp_path, step, unit, bpm):
    image = nibabel.Nifti1Image(heart(20), np.diag([3, 3, 10, 1]))
    image.header.set_zooms((3, 3, 10, step))
    image.header.set_xyzt_units("mm", unit)
    image.to_filename(tmp_path / "cine.nii")
    assert measured(read_image(tmp_path / "cine.nii")).cardiac.heart_rate_bpm == bpm


@pytest.mark.parametrize(("phases", "covered"), [(20, 1), (30, 1), (50, 1), (20, 0.85)])
def test_peak_rates_of_a_real_beats_shape_hardly_depend_on_its_phases(phases, covered):
    def volume_ml(time_s):
        moves = [(-80, 0, 0.35), (60, 0.4, 0.25), (20, 0.8, 0.2)]  # Ejection, then E and A waves.
        return 140 + sum(
            ml * np.sin(np.clip((time_s - start) / span, 0, 1) * np.pi / 2) ** 2
            for ml, start, span in moves
        )

    jitter_ml = np.random.default_rng(0).normal(0, 1, phases)
    curve_ml = volume_ml(np.arange(phases) * covered / phases) + jitter_ml
    expected = 80 * np.pi / 2 / 0.35, 60 * np.pi / 2 / 0.25
    assert Beat(1, covered / phases).peak_rates_ml_s(curve_ml) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    "given", [{"height_cm": 1.8}, {"bsa_m2": np.nan}, {"height_cm": 80, "weight_kg": 180}]
)
def test_impossible_vitals_are_refused(given):
    with pytest.raises(InputError):
        Vitals(**given)
