"""A study that changes gives new results, which say that they replace the old ones."""

import subprocess

import pytest
from pydicom.uid import RLELossless

from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.dispatch import dispatch_quiet_studies
from segwright_gateway.pacs.inbox import Inbox
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.queue.work import Work
from tests.support import dicom
from tests.support.archives import RULE, predecessors, scan, stow
from tests.support.programs import program

RIGHT = {"PatientName": "Right^Patient", "PatientID": "RIGHT-1"}


def changed(images, **attributes):
    for image in images:
        image.update(attributes)
    return images


@pytest.mark.parametrize("is_expired", [False, True])
@pytest.mark.parametrize(
    "correction",
    [
        RIGHT,
        {"AccessionNumber": "A2"},
        {"PixelSpacing": [2, 2]},
        {"RescaleSlope": 2},
        {"PatientWeight": 80},
    ],
    ids=["patient", "accession", "geometry", "voxels", "weight"],
)
def test_a_correction_with_the_uids_kept_gives_new_results(
    client, settle, archive, workspace, correction, is_expired
):
    stow(client, images := scan())
    settle()
    if is_expired:
        Inbox(workspace).expire(0)
    stow(client, changed(images, **correction))
    assert len(settle()) == 2 and archive.modalities == ["SEG", "SR"] * 2
    old, new = archive.datasets("SR")
    assert predecessors(new) == [old.SOPInstanceUID]
    assert {each.PatientID for each in archive.datasets()[2:]} == {images[0].PatientID}


def test_a_correction_that_is_undone_is_a_revision_too(client, settle, archive):
    images = scan()
    for patient in (dicom.PATIENT, RIGHT, dicom.PATIENT):
        stow(client, changed(images, **patient))
        settle()
    _, second, third = archive.datasets("SR")
    assert predecessors(third) == [second.SOPInstanceUID] and third.PatientID == "PHANTOM-77"


def test_series_that_stay_behind_under_the_wrong_patient_do_not_block_it(client, settle, archive):
    stow(client, (images := scan()) + dicom.series(dicom.voxels(9, 7, 1), 2))
    settle()
    stow(client, changed(images[:3], **RIGHT))
    assert "more than one patient" in settle()[0].error
    stow(client, changed(images, **RIGHT))
    assert settle()[0].status == "done" and archive.datasets("SR")[-1].PatientID == "RIGHT-1"


def test_patients_who_share_a_study_uid_do_not_replace_each_other(client, settle, archive):
    for patient in (dicom.PATIENT, RIGHT):
        stow(client, scan(**patient))
        settle()
    assert [predecessors(report) for report in archive.datasets("SR")] == [[], []]


def test_another_encoding_of_the_same_images_gives_nothing_new(client, settle, archive):
    stow(client, images := scan())
    settle()
    for image in images:
        image.compress(RLELossless, generate_instance_uid=False)
    stow(client, changed(images, ImageComments="Sent again"))
    assert settle()[0].status == "done" and len(archive.objects) == 2


def test_late_slices_give_results_that_are_plainly_the_newer(client, settle, archive, workspace):
    images = scan()
    for arrival in (images[:3], dicom.series(dicom.voxels(9, 7, 1), 2), images[3:]):
        stow(client, arrival)
        newest = settle([RULE | {"formats": ["sr", "capture"]}])[0]
    old, new = archive.datasets("SR")
    assert (predecessors(old), predecessors(new)) == ([], [old.SOPInstanceUID])
    series = {each.SeriesInstanceUID: each for each in archive.datasets()}.values()
    assert [each.SeriesNumber for each in series] == [9100, 9000, 9001, 10100, 10000, 10001]
    assert ["Revision 2" in each.SeriesDescription for each in series] == [False] * 3 + [True] * 3
    for name in ("seg.dcm", "sr.dcm"):
        path = JobStore(workspace).file(newest.id, name)
        assert dicom.decoded(path.read_bytes()).SOPInstanceUID in archive.objects
        said = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
        assert "Error" not in said


@pytest.mark.parametrize("order", [1, -1])
def test_results_that_are_outdated_before_they_leave_are_not_sent(
    client, archive, workspace, order
):
    settings = PacsSettings(quiet_s=1e-6, rules=[RULE], archives={"archive": archive.address})
    images, jobs = scan(), JobStore(workspace)
    for patient in (dicom.PATIENT, RIGHT):
        stow(client, changed(images, **patient))
        dispatch_quiet_studies(workspace, settings)
    for folder in jobs.folders()[::order]:
        Work(folder).perform(lambda folder=folder: jobs.run(folder.name))
    Outbox(workspace).deliver_due(settings)
    assert [each.PatientID for each in archive.datasets()] == ["RIGHT-1"] * 2
    assert not Outbox(workspace).waiting()
