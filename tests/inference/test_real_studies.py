"""Whole DICOM studies through real networks."""

import copy

import highdicom
import numpy as np
import pytest
from pydicom.uid import generate_uid

import segwright
from segwright_shared.errors import InputError
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom
from tests.support.cines import BreathHold, other_sequences, scanned

pytestmark = pytest.mark.slow

EXPERTS_EF_PERCENT, EXPERTS_EDV_ML = 21.8, 229.7


def cardiac(path):
    return segwright.segment(path, model="cardiac").result


def long_axis_cines(images):
    """Two single-slice cines across the stack, and a stack of three."""
    cines = []
    for number, (orientation, slices) in enumerate(
        [((0, 1, 0, 0, 0, -1), 1), (dicom.AXIAL, 1), (dicom.LONG_AXIS, 3)], 40
    ):
        uid, normal = generate_uid(), np.cross(orientation[:3], orientation[3:])
        for image in copy.deepcopy([i for i in images if i.InstanceNumber <= 20 * slices]):
            image.SeriesInstanceUID, image.SeriesNumber = uid, number
            image.SOPInstanceUID, image.ImageOrientationPatient = generate_uid(), list(orientation)
            image.ImagePositionPatient = (
                (normal * 8 * ((image.InstanceNumber - 1) // 20)).round(4).tolist()
            )
            cines.append(image)
    return cines


def test_the_ejection_fraction_is_near_the_experts_however_the_study_is_stored(data, tmp_path):
    result = cardiac(data / "dicom/cine")
    assert result.cardiac.lv_ef_percent == pytest.approx(EXPERTS_EF_PERCENT, abs=1)
    assert result.cardiac.lv_edv_ml == pytest.approx(EXPERTS_EDV_ML, rel=0.03)
    assert not result.is_implausible
    images = dicom.unzipped(data / "dicom/cine/dicom.zip")
    for image in images:
        image.TriggerTime += (image.InstanceNumber - 1) // 20 * 7
    study = dicom.one_series_per_slice(images) + long_axis_cines(images)
    split = cardiac(dicom.save(study, tmp_path / "split"))
    assert (split.cardiac, split.volumes_ml) == (result.cardiac, result.volumes_ml)
    assert sorted(use.number for use in split.series if use.reason) == ["40", "41", "42"]


def test_breath_holds_that_differ_in_every_way_give_the_same_volumes(data, tmp_path):
    holds = [
        BreathHold((2, 3, 4), is_spoilt=True),
        BreathHold((5, 6, 7, 8, 9)),
        BreathHold((0, 1), size=(224, 256), attributes={"ImageType": ["ORIGINAL", "NORM"]}),
        BreathHold((2,), turn_degrees=90, tilt_degrees=1, phases=25),
        BreathHold((3, 4), size=(208, 208), pixel_scale=1.15, shift_mm=(9, -6)),
        *other_sequences(),
    ]
    images = scanned(read_volume(data / "dicom/cine"), holds)
    edited, plain = cardiac(dicom.save(images, tmp_path)), cardiac(data / "dicom/cine")
    for name in ("lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml"):
        assert getattr(edited.cardiac, name) == pytest.approx(
            getattr(plain.cardiac, name), rel=0.03
        )
    assert edited.quality.review == plain.quality.review


def test_half_of_the_stack_gives_no_ejection_fraction(data, tmp_path):
    images = [i for i in dicom.unzipped(data / "dicom/cine/dicom.zip") if i.InstanceNumber <= 100]
    result = cardiac(dicom.save(images, tmp_path / "half"))
    assert result.is_implausible and result.cardiac.lv_ef_percent is None


@pytest.mark.parametrize("name", ["brain/flair_dicom.zip", "geometry/gantry_tilt"])
def test_a_brain_or_a_ct_is_refused_as_dicom_and_flagged_as_nifti(data, tmp_path, name):
    with pytest.raises(InputError, match=r"shows the brain|is CT"):
        cardiac(data / "dicom" / name)
    write_nifti(read_volume(data / "dicom" / name), tmp_path / "scan.nii")
    assert cardiac(tmp_path / "scan.nii").is_implausible


def test_the_brain_goes_through_an_mdgru_to_a_seg_on_the_flair(data, workspace, tmp_path):
    import torch

    from segwright_trainer.networks.mdgru.network import MdGruNetwork
    from segwright_trainer.networks.mdgru.onnx_graph import mdgru_graph
    from tests.support.models import publish_graph, threshold_config
    from tests.support.plain_mdgru import architecture

    torch.manual_seed(0)
    tiny = architecture([2], [], kernel=3)
    method = threshold_config(["wmh"], ["FLAIR", "T1"], architecture=tiny, kind="lesions")
    publish_graph(workspace, "lesions", method, mdgru_graph(MdGruNetwork(tiny, 2, 2)))
    done = segwright.segment(data / "dicom/brain", model="lesions", out=tmp_path, formats=["sr"])
    flair = dicom.unzipped(data / "dicom/brain/flair_dicom.zip")[0]
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == flair.SeriesInstanceUID
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (
        flair.StudyInstanceUID,
        flair.FrameOfReferenceUID,
    )
    assert np.array_equal(seg.pixel_array, done.mask.T)
