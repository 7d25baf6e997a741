"""Sending several studies, finding their jobs, and what goes wrong on the way."""

import csv
import zipfile

import pytest
from playwright.sync_api import expect

from segwright_shared.models.registry import ModelRegistry
from tests.support import dicom
from tests.support.archives import scan
from tests.support.browser import as_file, finished_job, open_job, press, shown_job, upload
from tests.support.hearts import heart
from tests.support.http import TOKEN, nifti_bytes
from tests.support.models import publish_threshold_model


def scans(*names):
    return [as_file(nifti_bytes(seed), f"{name}.nii.gz") for seed, name in enumerate(names)]


def as_files(images):
    return [as_file(dicom.encoded(image), f"IM{n}") for n, image in enumerate(images)]


@pytest.fixture
def outage(page, faults):
    """Until it is ended, no request that matches a pattern reaches the server."""

    def start(pattern):
        page.route(pattern, lambda route: route.abort())
        return lambda: page.unroute(pattern)

    yield start
    faults[:] = [fault for fault in faults if "ERR_FAILED" not in str(fault)]


def test_several_studies_become_named_jobs_and_a_table(page):
    upload(page, "bright", scans("trial-ann", "trial-bob", "trial-cy"))
    expect(page.locator(".badge", has_text="done")).to_have_count(3)
    page.get_by_role("link", name="Jobs").click()
    page.get_by_label("Search").fill("TRIAL-")
    expect(page.locator(".name strong")).to_have_text(
        [f"trial-{name}.nii.gz" for name in ("cy", "bob", "ann")]
    )
    with page.expect_download() as saved:
        press(page, "Download table")
    with saved.value.path().open(encoding="utf-8-sig") as file:
        assert len({row["bright_ml"] for row in csv.DictReader(file)}) == 3

    page.set_viewport_size({"width": 400, "height": 800})
    row = page.get_by_role("row", name="trial-cy")
    for part in row.locator(".badge").first, row.get_by_role("link", name="Open"):
        expect(part).to_be_in_viewport(ratio=1)
    row.get_by_role("link", name="Open").click()
    expect(page.get_by_role("heading", name="trial-cy.nii.gz")).to_be_visible()
    expect(page.get_by_text("expires")).to_be_visible()
    shown_job(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    with page.expect_download() as saved:
        press(page, "Mask (NIfTI)")
    assert saved.value.suggested_filename.startswith("trial-cy-")


def test_uploads_outlast_another_drop_another_page_and_an_outage(page, gateway, outage, user):
    end = outage("**/models/bright/jobs*")
    for file in scans("first", "second"):
        upload(page, "bright", file)
    expect(page.get_by_text("Trying again")).to_be_visible()
    user.agrees = False
    page.evaluate("location.reload()")
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("Uploading: 2 studies")).to_be_visible()
    assert user.questions == ["beforeunload"]
    end()
    for name in "first", "second":
        expect(page.get_by_role("row", name=f"{name}.nii.gz")).to_contain_text("unreviewed")


def test_a_page_opens_once_the_server_is_back_and_a_pasted_link_signs_in(page, gateway, outage):
    press(page, "Sign out")
    end = outage("**/v1/**")
    page.get_by_label("Access token").fill(f"{gateway.url}/#token={TOKEN}")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    end()
    expect(page.get_by_role("heading", name="Segment a study")).to_be_visible()


def test_refusals_are_in_plain_words_beside_their_cause(page, faults):
    page.locator("input[type=file][multiple]").first.set_input_files(scans(*"abcde"))
    page.get_by_label("Model").first.select_option("bright")
    page.get_by_label("Send them as one study").check()
    press(page, "Segment")
    refusal = page.get_by_role("alert").filter(has_text="cannot be segmented")
    expect(refusal).to_contain_text("chosen files")
    expect(refusal).not_to_contain_text("files-1")

    page.get_by_text("More options").click()
    page.get_by_label("Height in cm").fill("1.8")
    upload(page, "bright", scans("a"))
    expect(page.locator(".field", has_text="Height in cm").locator(".fault")).to_contain_text("1.8")
    assert "400" in faults.pop()


def test_of_two_patients_one_is_chosen_from_a_list(page, gateway):
    other = scan(PatientID="2", PatientName="Other", SeriesDescription="<b>T2</b>")
    upload(page, "bright", as_files([*scan(), *other]))
    refusal = page.get_by_role("alert").filter(has_text="cannot be segmented")
    expect(refusal.locator("p")).to_have_text("These files are of more than one patient.")
    page.get_by_label("<b>T2</b>").check()
    press(page, "Use these series")
    series = gateway.request("GET", shown_job(page)).json()["result"]["series"]
    assert [each["uid"] for each in series if each["channel"]] == [other[0].SeriesInstanceUID]


def test_a_result_outlasts_its_model(page, gateway, served_workspace, faults):
    publish_threshold_model(served_workspace, "brief")
    job = finished_job(gateway, "brief", *scans("a"))
    ModelRegistry(served_workspace).delete("brief", [1])
    page.goto(f"{gateway.url}/#{job.removeprefix('/v1')}")
    expect(page.get_by_text("brief:1 has been deleted")).to_be_visible()
    expect(page.get_by_role("img", name="Preview")).to_be_visible()
    press(page, "Accept")
    expect(page.get_by_text("Accepted by")).to_be_visible()
    assert "404" in faults.pop()


def test_every_phases_seg_is_folded_away_and_in_one_zip(page, gateway):
    cine = as_files(dicom.series((100 * heart(6)).astype("u2")))
    job = finished_job(gateway, "beating", *cine, format="nifti,seg-all-phases")
    open_job(page, gateway, job)
    files = gateway.request("GET", job).json()["files"]
    assert sum(name.startswith("seg-") for name in files) == 6
    expect(page.get_by_text("SEGs of other phases")).to_be_visible()
    expect(page.get_by_role("button", name="SEG, phase")).to_have_count(0)
    with page.expect_download() as saved:
        press(page, "All files (zip)")
    assert zipfile.ZipFile(saved.value.path()).namelist() == files
