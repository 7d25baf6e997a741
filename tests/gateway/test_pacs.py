"""The PACS connection step by step, in one process. test_orthanc.py runs it whole."""

import os
import time

import pydicom
import pytest
import yaml
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.dispatch import dispatch_quiet_studies
from segwright_gateway.pacs.inbox import Inbox
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.service import Connection
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.channels import Channel
from segwright_shared.queue.work import Work
from tests.support import dicom
from tests.support.archives import RULE, scan, stow
from tests.support.models import publish_threshold_model
from tests.support.programs import free_port


def test_stow_answers_for_each_instance(client):
    images, cut = scan(), dicom.encoded(scan()[0])[:-20]
    answer = stow(client, images)
    assert (answer.status_code, answer.mimetype) == (200, "application/dicom+json")
    stored = pydicom.Dataset.from_json(answer.json).ReferencedSOPSequence
    assert [item.ReferencedSOPInstanceUID for item in stored] == [i.SOPInstanceUID for i in images]
    answer = stow(client, [images[0], b"text", cut, cut[:700]])
    assert (answer.status_code, len(answer.json["00081198"]["Value"])) == (202, 3)
    assert stow(client, [cut]).status_code == 409
    assert stow(client, images, f"/dicom-web/studies/{dicom.STUDY}").status_code == 200
    assert stow(client, images, "/dicom-web/studies/1.2.3").status_code == 409
    assert client.post("/dicom-web/studies", data=b"x").status_code == 415


def test_a_study_in_many_requests_is_one_job_once_it_is_quiet(client, settle, archive):
    for image in scan():
        stow(client, [image])
    assert not settle(quiet_s=600)
    (job,) = settle()
    assert (job.status, job.origin, job.owner) == ("done", "pacs", "owner")
    assert job.result.series[0].images == 5 and archive.modalities == ["SEG", "SR"]


def test_neither_a_repeat_nor_our_own_results_give_more(client, settle, archive, workspace):
    images = scan()
    stow(client, images)
    (job,) = settle([RULE | {"formats": ["sr", "capture"]}])
    sent = len(archive.objects)
    assert stow(client, archive.objects.values()).status_code == 200
    assert not Inbox(workspace).quiet(0)
    stow(client, images[:2])
    assert settle() == [job]
    stow(client, dicom.series(dicom.voxels(9, 7, 1), 2))
    assert len(settle()) == 2
    for each in settle():
        JobStore(workspace).delete(each.id)
    Inbox(workspace).expire(0)
    assert not list(Inbox(workspace).root.iterdir())
    stow(client, images)
    assert [each.status for each in settle()] == ["done"]
    assert len(archive.objects) == sent and not Outbox(workspace).waiting()


def test_images_that_come_late_join_their_study(client, settle, archive):
    images = scan()
    stow(client, images[:2] + images[3:])
    assert "gap" in settle()[0].error and not archive.objects
    stow(client, images[2:3])
    assert settle()[0].status == "done" and archive.modalities == ["SEG", "SR"]


def test_the_first_matching_rule_chooses(client, settle):
    stow(client, scan(StudyDescription="MR Herz", BodyPartExamined="HEART"))
    misses = [
        {"modality": "CT"},
        {"sender": "other"},
        {"body_part": "HEAD"},
        {"description": "knee"},
    ]
    hit = {"modality": "mr", "sender": "owner", "body_part": "heart", "description": ["x", "herz"]}
    rules = [{"model": "absent"} | miss for miss in misses] + [RULE | hit, {"model": "absent"}]
    assert settle(rules)[0].model == "bright:1"


@pytest.mark.parametrize(
    ("rules", "reason"),
    [([], "No rule in pacs.yaml"), ([{"model": "absent"}], "no model 'absent'")],
)
def test_a_study_that_cannot_start_fails_and_may_be_sent_again(client, settle, rules, reason):
    stow(client, images := scan())
    assert reason in settle(rules)[0].error
    stow(client, images)
    assert [job.status for job in settle()] == ["done"]


def test_a_refused_delivery_is_tried_again_later(client, settle, archive, workspace):
    archive.status = 0xA700
    stow(client, scan())
    settle()
    (delivery,) = Outbox(workspace).waiting()
    assert delivery.tries == 1 and delivery.due > 0
    archive.status = 0
    delivery.replace(due=0).write(next(Outbox(workspace).root.iterdir()))
    settle()
    assert archive.modalities == ["SEG", "SR"] and not Outbox(workspace).waiting()


def test_a_dispatch_that_was_cut_short_is_taken_up_again(client, settle, archive, workspace):
    stow(client, scan())
    inbox = Inbox(workspace)
    with pytest.raises(KeyboardInterrupt), inbox.taking(*inbox.quiet(0)):
        raise KeyboardInterrupt
    inbox.expire(0)
    assert settle(quiet_s=600)[0].status == "done" and len(archive.objects) == 2


def test_studies_wait_while_the_queue_is_full(client, workspace, monkeypatch):
    monkeypatch.setenv("SEGWRIGHT_MAX_QUEUED_JOBS", "1")
    stow(client, scan() + scan(StudyInstanceUID="1.2.3"))
    settings = PacsSettings(quiet_s=1e-6, rules=[{"model": "bright"}])
    dispatch_quiet_studies(workspace, settings)
    (folder,) = JobStore(workspace).folders()
    Work(folder).cancel()
    dispatch_quiet_studies(workspace, settings)
    assert len(JobStore(workspace).folders()) == 2


def test_only_listed_callers_reach_the_listener(sign_in, settle, workspace):
    port, connection = free_port(), Connection(workspace)
    callers = [{"ae_title": "MR1", "host": "localhost"}, {"ae_title": "MR2", "host": "127.0.0.2"}]

    def associate(title, called="SEGWRIGHT"):
        entity = AE(title)
        entity.add_requested_context(Verification)
        entity.add_requested_context(pydicom.uid.MRImageStorage)
        return entity.associate("127.0.0.1", port, ae_title=called)

    connection.listen(PacsSettings(listener={"port": port, "callers": callers}))
    try:
        for stranger in (("OTHER",), ("MR2",), ("MR1", "ELSEWHERE")):
            assert associate(*stranger).is_rejected
        association = associate("MR1")
        assert association.send_c_echo().Status == 0
        assert [association.send_c_store(image).Status for image in scan()] == [0] * 5
        bare = scan()[0]
        del bare.PixelData
        assert association.send_c_store(bare).Status == 0xC000
        association.release()
    finally:
        connection.listen(PacsSettings())
    assert not associate("MR1").is_established
    assert [(job.status, job.owner) for job in settle()] == [("done", "MR1")]
    assert sign_in("MR1", "segment").get("/v1/jobs").json == []
    assert not (workspace.root / "pacs").stat().st_mode & 0o077


def test_a_caller_names_a_study_and_an_archive_but_never_an_address(client, workspace):
    def fetch(**query):
        answer = client.post("/v1/models/bright/jobs", query_string=query)
        return answer.status_code, answer.json["message"].split(":")[0]

    assert fetch(study="1.2.3") == (400, "archive")
    closed = f"http://127.0.0.1:{free_port()}/dicom-web"
    (workspace.root / "pacs.yaml").write_text(yaml.dump({"archives": {"main": {"url": closed}}}))
    assert fetch(study="1.2.3", archive=closed) == (400, "archive")
    assert fetch(study="1.2/../../x") == (400, "study")
    assert fetch(study="1.2.3")[0] == 503


def test_a_token_sees_a_study_only_if_it_sent_all_of_it(sign_in, settle):
    ours, theirs, images = sign_in("ours", "segment"), sign_in("theirs", "segment"), scan()
    stow(ours, images[:4])
    (first,) = settle()
    stow(theirs, images[4:])
    assert len(settle()) == 2 and theirs.get("/v1/jobs").json == []
    assert [job["id"] for job in ours.get("/v1/jobs").json] == [first.id]


def without(*numbers, **more):
    return lambda: [image for n, image in enumerate(scan(**more)) if n not in numbers]


@pytest.mark.parametrize(
    ("images", "waits"),
    [
        (without(), False),
        (without(ImagesInAcquisition=5), False),
        (lambda: scan() + dicom.series(dicom.voxels(), 2, Modality="CT")[::3], False),
        (without(2), True),
        (without(0, 1), True),
        (without(3, 4, ImagesInAcquisition=5), True),
        (lambda: dicom.series(dicom.voxels(9, 7, 5, 3))[:-1], True),
    ],
)
def test_a_study_that_looks_unfinished_waits_longer(client, settle, workspace, images, waits):
    publish_threshold_model(workspace, channels=[Channel(name="MR", modality="MR")])
    stow(client, images())
    (pending,) = workspace.pacs_inbox.glob("*/pending.json")
    os.utime(pending, (time.time() - 100,) * 2)
    assert [len(settle(quiet_s=s)) for s in (50, 50, 9)] == [not waits, not waits, 1]


def test_the_image_that_completes_a_study_ends_its_longer_wait(client, settle, workspace):
    images = scan()
    for late in (images[1:], images[:1]):
        stow(client, late)
        os.utime(*workspace.pacs_inbox.glob("*/pending.json"), (time.time() - 100,) * 2)
        jobs = settle(quiet_s=50)
    assert [job.result.series[0].images for job in jobs] == [5]


def test_slices_in_a_series_each_also_get_pictures_which_any_viewer_shows(client, settle, archive):
    stow(client, images := dicom.one_series_per_slice(scan()))
    settle()
    pictures = archive.datasets("OT")[1:]
    assert archive.modalities[:2] == ["SEG", "SR"]
    assert [each.SourceImageSequence[0].ReferencedSOPInstanceUID for each in pictures] == [
        image.SOPInstanceUID for image in images
    ]


def test_a_structure_set_reaches_the_archive_and_starts_no_job_when_it_comes_back(
    client, settle, archive
):
    rules = [RULE | {"formats": ["rtstruct"]}]
    stow(client, scan())
    settle(rules)
    assert archive.modalities == ["RTSTRUCT"]
    stow(client, archive.datasets())
    assert len(settle(rules)) == 1
