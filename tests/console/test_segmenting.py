import gzip
import re

import nibabel
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from segwright_shared.metrics.masks import dice
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.models.scores import Estimate
from tests.support.browser import as_file, beating_heart, coloured, screen, shown_job, upload
from tests.support.http import TOKEN, dicom_slices
from tests.support.models import publish_threshold_model


def spot_at_the_front_left():
    """Non-square pixels, 120 mm from side to side and 80 mm from front to back, saved scrambled."""
    data = np.random.default_rng(0).uniform(95, 105, (60, 80, 5)).astype(np.float32)
    data[8:16, 56:72, 1] = data[10:12, 60:62, 3] = 1000
    data[:, :, 4] = 0
    affine = nibabel.affines.from_matvec(np.diag([2, 1, 6]), [40, -170, 90])
    return nibabel.Nifti1Image(data, affine).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))


def box_of(pixels):
    (top, left), (bottom, right) = np.argwhere(pixels).min(axis=0), np.argwhere(pixels).max(axis=0)
    return np.array([left, top, right + 1, bottom + 1])


def as_a_radiologist_sees_it(mask, phase, index, canvas_shape):
    """A slice of a mask, with the patient's right or front on the left, fitted into the canvas."""
    voxels = np.asarray(mask.dataobj)[..., phase] > 0
    voxels[:, :, np.arange(voxels.shape[2]) != index] = False
    upright = nibabel.as_closest_canonical(nibabel.Nifti1Image(voxels.astype("u1"), mask.affine))
    across = np.argmax(upright.header.get_zooms())
    plane = upright.get_fdata().any(axis=across).T[::-1, ::-1]
    extent_mm = np.delete(np.multiply(upright.shape, upright.header.get_zooms()), across)
    size = np.round(extent_mm * min(canvas_shape[::-1] / extent_mm)).astype(int)
    canvas = Image.new("1", canvas_shape[::-1])
    canvas.paste(Image.fromarray(plane).resize(size), tuple((canvas.size - size) // 2))
    return np.asarray(canvas)


def test_signing_in_and_out(visitor, gateway, faults):
    visitor.goto(gateway.url)
    visitor.get_by_label("Access token").fill("wrong")
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_text("That token is not valid")).to_be_visible()
    assert "401" in faults.pop()
    visitor.get_by_label("Access token").fill(f" {TOKEN} ")
    visitor.keyboard.press("Enter")
    visitor.get_by_role("button", name="Sign out").click()
    visitor.reload()
    expect(visitor.get_by_label("Access token")).to_be_focused()


def test_the_overlay_lies_on_its_spot_the_right_way_round_and_in_proportion(page, gateway):
    assert TOKEN not in page.url
    upload(page, "bright", as_file(spot_at_the_front_left()))
    job = shown_job(page)
    pixels = screen(page)
    scale = len(pixels) / 80
    margin = (pixels.shape[1] - 120 * scale) / 2
    expected = np.array([88, 8, 104, 24]) * scale + [margin, 0, margin, 0]
    np.testing.assert_allclose(box_of(coloured(pixels)), expected, atol=2)

    page.get_by_role("application").press("m")
    bare = screen(page)
    assert not coloured(bare).any()
    assert (bare[coloured(pixels)] > 240).mean() > 0.95
    for key in ("m", "ArrowDown"):
        page.keyboard.press(key)
    assert not coloured(screen(page)).any()
    page.keyboard.press("ArrowUp")
    page.get_by_label("Zoom").fill("3")
    middle = np.array(pixels.shape[1::-1] * 2) / 2
    expected = middle + 3 * scale * np.array([-8, -8, 8, 8])
    np.testing.assert_allclose(box_of(coloured(screen(page))), expected, atol=3)

    with page.expect_download() as saved:
        page.get_by_role("button", name="Mask (NIfTI)").click()
    served = gateway.request("GET", f"{job}/files/mask.nii.gz").content
    assert saved.value.path().read_bytes() == served


@pytest.mark.parametrize("model", ["beating", "cardiac"])
def test_a_cine_shows_the_apis_mask_and_ejection_fraction(page, gateway, model, request):
    if model == "cardiac":
        upload(page, model, request.getfixturevalue("data") / "dicom/cine/dicom.zip")
    else:
        upload(page, model, as_file(beating_heart()))
    job = shown_job(page)
    cardiac = gateway.request("GET", job).json()["result"]["cardiac"]
    shown = page.get_by_role("row", name="Ejection fraction").get_by_role("cell").nth(1)
    shown_percent = float(shown.inner_text().strip("≈%\xa0"))
    assert shown_percent == pytest.approx(cardiac["lv_ef_percent"], abs=0.051)
    if model == "cardiac":
        page.get_by_label("Shown in the bullseye").select_option("wall_es_mm")
        texts = page.locator(".bullseye g text").all_text_contents()
        assert tuple(map(float, texts)) == tuple(cardiac["wall_es_mm"])

    served = gateway.request("GET", f"{job}/files/mask.nii.gz").content
    mask = nibabel.Nifti1Image.from_bytes(gzip.decompress(served))
    for phase, index in (cardiac["ed_phase"], 3), (cardiac["es_phase"], 6):
        page.get_by_role("slider", name="Phase").fill(str(phase))
        page.get_by_role("slider", name="Slice").fill(str(index))
        drawn = coloured(screen(page))
        assert dice(drawn, as_a_radiologist_sees_it(mask, phase, index, drawn.shape)) > 0.97
    expect(page.get_by_role("application").get_by_text("End-systole")).to_be_visible()
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_role("slider", name="Phase")).not_to_have_value(str(cardiac["es_phase"]))


def test_a_dicom_folder_gives_a_seg_and_its_warnings(page, tmp_path):
    (folder := tmp_path / "export" / "series").mkdir(parents=True)
    for number, content in enumerate(dicom_slices()):
        (folder / f"IM{number}").write_bytes(content)
    page.locator("input[webkitdirectory]").first.set_input_files(folder.parent)
    page.get_by_label("Model").first.select_option("beating")
    page.get_by_role("button", name="Segment").click()
    expect(page.get_by_role("button", name="DICOM SEG")).to_be_visible()
    expect(page.get_by_role("alert").filter(has_text="No plausible heart")).to_be_in_viewport()
    expect(page.get_by_role("row", name="Myocardium")).not_to_contain_text("ml")
    expect(page.get_by_text("Expected Dice is not known")).to_be_visible()
    expect(page.get_by_text(re.compile(r"slices [\d.]+\smm apart"))).to_be_visible()


def test_a_bad_file_is_refused_and_its_job_can_be_retried_and_deleted(page, gateway):
    name = "<img src=x onerror=alert(1)>.nii"
    upload(page, "bright", as_file(b"not an image", name))
    refusal = page.get_by_role("alert").filter(has_text="cannot be segmented")
    expect(refusal).to_be_in_viewport()
    expect(page.get_by_text(name)).to_be_visible()
    job = gateway.request("GET", "/v1/jobs").json()[0]
    reason = job["error"].replace("upload-1", "The file")
    expect(refusal).to_contain_text(reason)

    page.get_by_role("link", name="Jobs").click()
    row = page.get_by_role("row").filter(has=page.locator(f"#open-{job['id']}"))
    with page.expect_response("**/retry") as retried:
        row.get_by_role("button", name="Retry").click()
    assert retried.value.status == 202
    expect(row).to_contain_text(reason)
    row.get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)
    assert gateway.request("GET", f"/v1/jobs/{job['id']}").status_code == 404


def test_a_model_is_rolled_back_and_its_card_stays_text(page, gateway, served_workspace, user):
    publish_threshold_model(served_workspace, "twice", labels=["<b>bold</b>"])
    publish_threshold_model(served_workspace, "twice")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="twice").click()
    expect(page.get_by_role("heading", name="twice, version 2")).to_be_visible()
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_role("cell", name="<b>bold</b>", exact=True)).to_be_visible()
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("link", name="Version 1")).to_contain_text("in use")
    assert "It has other labels: 1 <b>bold</b>, in place of 1 bright" in user.questions[0]
    assert gateway.request("GET", "/v1/models/twice").json()["version"] == 1


def test_promoting_a_worse_version_is_warned_of(page, gateway, served_workspace, user):
    first = publish_threshold_model(served_workspace, "worse")
    scores = first.card.scores.replace(dice=Estimate(mean=0.3))
    ModelRegistry(served_workspace).publish(first.card.replace(scores=scores), first.folder)
    page.goto(f"{gateway.url}/#/models/worse/2")
    page.get_by_role("button", name="Promote this version").click()
    expect(page.get_by_role("link", name="Version 2")).to_contain_text("in use")
    assert "Its mean Dice is worse: 0.300 against 0.500" in user.questions[0]
