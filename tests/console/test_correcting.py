"""Reviewing a result, and correcting its mask."""

import re

import nibabel
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage
from scipy.spatial.transform import Rotation

import segwright
from segwright_gateway.pacs.outbox import Outbox
from segwright_shared.labels import Label
from tests.support.brains import brain, publish_lesion_model
from tests.support.browser import (
    as_file,
    beating_heart,
    coloured,
    finished_job,
    open_job,
    press,
    screen,
    shown_job,
    upload,
)
from tests.support.http import TOKEN, serve, voxels
from tests.support.models import publish_graph, threshold_config, threshold_graph
from tests.support.orthanc import PASSWORD, URL, configure, orthanc, results, upload_cine
from tests.support.programs import eventually, isolated

MARKS = {"Sagittal": (3, 9, 12), "Coronal": (14, 2, 15), "Axial": (6, 16, 10)}
# Each order of the axes, with each axis flipped in some, and two that are oblique.
ORIENTATIONS = [
    ("RAS", 0),
    ("LSP", 0),
    ("PRI", 25),
    ("AIL", 0),
    ("SLP", -35),
    ("IPR", 0),
]


def mask_of(gateway, job, name="mask.nii.gz"):
    return voxels(gateway.request("GET", f"{job}/files/{name}").content)


def stroke(page, pixels, by=(0, 0)):
    """Press the mouse in the middle of some of the viewer's pixels, and drag it."""
    box = page.locator(".screen canvas").bounding_box()
    start = np.add(np.median(np.argwhere(pixels), axis=0)[::-1], [box["x"], box["y"]])
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*start + by, steps=2)
    page.mouse.up()


def grey_mark(page):
    return ndimage.binary_erosion((abs(screen(page) - 85) < 6).all(axis=2), iterations=3)


def save(page):
    press(page, "Save correction")
    expect(page.get_by_role("button", name="Save correction")).to_have_count(0)


def marked_scan(axes, degrees):
    """A bright block that the model finds, and grey voxels that it does not. Gives their places."""
    data = np.full((18, 20, 22), 100, np.int16)
    data[..., :6] = 1000
    for number, voxel in enumerate(MARKS.values()):
        data[voxel] = 400 + number
    turn = Rotation.from_rotvec([degrees, degrees / 3, 0], degrees=True).as_matrix()
    upright = nibabel.Nifti1Image(data, nibabel.affines.from_matvec(turn * [2, 1.5, 2.5], [9] * 3))
    codes = map(nibabel.orientations.axcodes2ornt, ("RAS", axes))
    image = upright.as_reoriented(change := nibabel.orientations.ornt_transform(*codes))
    places = [np.argwhere(image.dataobj == 400 + number)[0] for number in range(len(MARKS))]
    return image, places, change[:, 0].astype(int)


@pytest.mark.parametrize(("axes", "degrees"), ORIENTATIONS)
def test_an_edit_lands_on_the_voxel_under_the_mouse(page, gateway, axes, degrees):
    image, places, file_axes = marked_scan(axes, degrees)
    open_job(page, gateway, job := finished_job(gateway, "bright", as_file(image)))
    press(page, "Brush")
    page.get_by_label("Brush size").fill("1")
    for plane, place, axis in zip(MARKS, places, file_axes, strict=True):
        page.get_by_label("Plane").select_option(label=plane)
        page.get_by_role("slider", name="Slice").fill(str(place[axis]))
        page.get_by_label("Zoom").fill("1.1" if plane == "Axial" else "1")
        stroke(page, grey_mark(page))
    save(page)
    changed = mask_of(gateway, job) != mask_of(gateway, job, "model-mask.nii.gz")
    assert np.argwhere(changed).tolist() == sorted(place.tolist() for place in places)


def test_a_label_above_255_is_drawn_and_saved(page, gateway, served_workspace):
    method = threshold_config().replace(labels=[Label(value=1024, name="cortex")])
    publish_graph(served_workspace, "wide", method, threshold_graph([1]))
    image, (_, _, place), _ = marked_scan("RAS", 0)
    open_job(page, gateway, job := finished_job(gateway, "wide", as_file(image)))
    assert coloured(screen(page)).any()
    page.get_by_role("slider", name="Slice").fill(str(place[2]))
    page.get_by_role("application").press("b")
    stroke(page, grey_mark(page))
    save(page)
    mask = mask_of(gateway, job)
    assert mask[*place] == 1024 and np.unique(mask).tolist() == [0, 1024]


def test_a_real_cines_edit_gives_the_ejection_fraction_that_measure_gives(
    page, gateway, data, tmp_path
):
    upload(page, "cardiac", study := data / "dicom/cine/dicom.zip")
    job = shown_job(page)
    before, own = gateway.request("GET", job).json()["result"]["cardiac"], mask_of(gateway, job)
    phase = before["es_phase"]
    page.keyboard.press("s")
    expect(page.get_by_role("slider", name="Phase")).to_have_value(str(phase))
    page.get_by_role("slider", name="Slice").fill("4")
    page.get_by_label("Structure").select_option(label="Left ventricle")
    press(page, "Clear from slice")
    page.keyboard.press("Control+z")
    expect(page.get_by_role("button", name="Accept")).to_be_visible()
    press(page, "Eraser")
    page.get_by_label("Brush size").fill("9")
    stroke(page, coloured(screen(page)), by=(30, 10))
    page.get_by_role("slider", name="Slice").fill("8")
    press(page, "Clear from slice")
    page.get_by_label("End-systole").select_option(str(phase))
    save(page)

    changed = (mask := mask_of(gateway, job)) != own
    assert np.argwhere(changed.any(axis=(0, 1))).tolist() == [[4, phase], [8, phase]]
    assert np.array_equal(changed[..., 8, phase], own[..., 8, phase] == 3)
    assert not mask[changed].any()
    with page.expect_download() as saved:
        press(page, "Mask (NIfTI)")
    saved.value.save_as(path := tmp_path / saved.value.suggested_filename)
    measured = segwright.measure(path, study, "cardiac", es_phase=phase).cardiac
    after = gateway.request("GET", job).json()
    assert after["result"]["cardiac"] == measured.model_dump(mode="json")
    assert measured.lv_ef_percent > before["lv_ef_percent"] + 1
    row = page.get_by_role("row", name="Ejection fraction")
    expect(row).to_contain_text(f"{measured.lv_ef_percent:.1f}")
    assert set(after["review"]["checked"]) == {before["ed_phase"], phase}


def test_end_systole_is_found_by_button_and_a_phase_by_the_curve(page, gateway):
    open_job(page, gateway, finished_job(gateway, "beating", as_file(beating_heart())))
    phase = page.get_by_role("slider", name="Phase")
    press(page, "Go to end-systole")
    expect(phase).to_have_value("6")
    page.keyboard.press("d")
    expect(phase).to_have_value("0")
    expect(page.get_by_text("slices 10.0\xa0mm apart")).to_be_visible()
    curve = page.get_by_label("Volume by phase")
    curve.click(position={"x": curve.bounding_box()["width"] - 8, "y": 20})
    expect(phase).to_have_value("11")

    page.get_by_role("application").hover()
    page.mouse.wheel(0, 100)
    page.keyboard.press("ArrowLeft")
    expect(phase).to_have_value("10")


def test_a_new_lesion_is_jumped_to_and_erased(page, gateway, served_workspace):
    publish_lesion_model(served_workspace)
    page.reload()
    old, new, gone = ((-15, 10, 5), 8), ((20, -20, -15), 3), ((5, -5, 21), 4)
    now, before = (brain(lesions, (2, 2, 4))[0] for lesions in ([old, new], [old, gone]))
    now, before = (nibabel.Nifti1Image(each.data, each.affine) for each in (now, before))
    expect(page.locator(".prior")).to_be_hidden()
    page.get_by_label("Model").first.select_option("lesions")
    page.locator(".prior input[multiple]").set_input_files(as_file(before, "before.nii.gz"))
    upload(page, "lesions", as_file(now.as_reoriented(np.array([[1, -1], [2, 1], [0, -1]]))))
    job = shown_job(page)
    expect(page.locator(".scrolled .badge")).to_have_text(["new", "resolved", "stable"])

    press(page, "Lesion 2")
    row = gateway.request("GET", job).json()["result"]["lesions"]["table"][1]
    expect(page.get_by_role("slider", name="Slice")).to_have_value(str(row["slice"] - 1))
    drawn = coloured(screen(page))
    assert drawn[len(drawn) // 2, drawn.shape[1] // 2]
    for index in range(row["slice"] - 2, row["slice"] + 1):
        page.get_by_role("slider", name="Slice").fill(str(index))
        press(page, "Clear from slice")
    save(page)
    expect(page.locator(".scrolled .badge")).to_have_text(["resolved", "stable"])


def test_a_structure_that_is_unticked_while_the_images_load_is_not_drawn(page, gateway):
    job, waiting = finished_job(gateway, "bright", as_file(marked_scan("RAS", 0)[0])), []
    page.route("**/image", lambda route: waiting.append(route))
    with page.expect_request("**/image"):
        page.goto(f"{gateway.url}/#{job.removeprefix('/v1')}")
    page.get_by_role("checkbox", name="Bright").uncheck()
    waiting[0].continue_()
    shown_job(page)
    assert not coloured(screen(page)).any()
    page.get_by_role("checkbox", name="Bright").check()
    assert coloured(screen(page)).any()


def test_no_edit_is_lost_unasked_and_two_editors_keep_each_others(page, gateway, user, faults):
    job = finished_job(gateway, "bright", as_file(marked_scan("RAS", 0)[0]))
    other, expected = page.context.new_page(), mask_of(gateway, job).copy()
    for index, editor in enumerate((page, other)):
        open_job(editor, gateway, job)  # The new tab is signed in by the first.
        editor.get_by_role("slider", name="Slice").fill(str(index))
        press(editor, "Clear from slice")
        expected[..., index] = 0
    save(other)
    other.close()

    user.agrees = False
    page.get_by_role("link", name="Jobs").click()
    expect(page).to_have_url(re.compile(job.removeprefix("/v1")))
    press(page, "Sign out")
    page.evaluate("location.reload()")
    press(page, "Save correction")
    expect(page.get_by_text("has marked this result corrected")).to_be_visible()
    assert "409" in faults.pop() and len(user.questions) == 3
    press(page, "Load theirs, and keep my edits")
    expect(page.get_by_text("Not saved")).to_have_count(0)
    save(page)
    assert np.array_equal(mask_of(gateway, job), expected)
    expect(page.get_by_text("kept until it is deleted")).to_be_visible()


@pytest.mark.slow
@isolated
def test_a_held_result_goes_back_into_orthanc_once_it_is_accepted(
    browser, workspace, data, tmp_path
):
    archive = {"url": f"{URL}/dicom-web", "user": "segwright", "password": PASSWORD}
    configure(workspace, archive, hold="all")
    with orthanc(tmp_path) as ask, serve(workspace) as gateway:
        study = upload_cine(ask, data)
        server = {"Url": f"{gateway.url}/dicom-web/", "Username": "orthanc", "Password": TOKEN}
        ask("PUT", "/dicom-web/servers/segwright", json=server)
        ask("POST", "/dicom-web/servers/segwright/stow", json={"Resources": [study]})
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{gateway.url}/#token={TOKEN}")
        page.get_by_role("link", name="Jobs").click()
        page.get_by_label("Show").select_option(label="Held from the PACS")
        expect(page.locator(".badge", has_text="held")).to_be_visible()
        page.get_by_role("link", name="Open").click()
        shown_job(page)
        expect(page.get_by_text("Held from orthanc until it is accepted")).to_be_visible()
        eventually(lambda: not Outbox(workspace).waiting())
        assert len(ask("GET", f"/studies/{study}/series").json()) == 1

        press(page, "Accept")
        expect(page.get_by_text("Sent to orthanc")).to_be_visible()
        assert results(ask, study) == ["SEG", "SEG", "SR"]
        page.get_by_role("slider", name="Slice").fill("4")
        press(page, "Clear from slice")
        save(page)
        eventually(lambda: results(ask, study) == [*["SEG"] * 4, "SR", "SR"], pause_s=0.5)
