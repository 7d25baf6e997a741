"""Finding, reviewing and correcting results, and keeping them as a dataset."""

import csv
import gzip
import io
import json
import zipfile
from datetime import timedelta

import nibabel
import numpy as np
import pytest

import segwright
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.jobs.tasks import segment
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.workspace.paths import case_file
from tests.support import dicom
from tests.support.archives import RULE, predecessors, scan, stow
from tests.support.browser import HEART_LABELS, beating_heart
from tests.support.http import nifti_bytes, voxels
from tests.support.models import publish_threshold_model

EMPTY = nibabel.Nifti1Image(np.indices((16, 16, 4)).sum(axis=0).astype("i2") % 2, np.eye(4))


def packed(image):
    return gzip.compress(image.to_bytes(), 1)


@pytest.fixture
def finish(client):
    """Send a scan, run its job, and give the job's route."""

    def finish(*files, name="scan.nii.gz", model="bright"):
        form = {"file": [(io.BytesIO(file), name) for file in files or [nifti_bytes()]]}
        job = client.post(f"/v1/models/{model}/jobs", data=form).headers["Location"]
        segment.run(job.removeprefix("/v1/"))
        return job

    return finish


@pytest.fixture
def cine(workspace, finish):
    publish_threshold_model(workspace, "beating", HEART_LABELS, thresholds=[0.8, 1.55, 2.25])
    return lambda phases=12: finish(packed(beating_heart(phases)), model="beating")


def decide(client, job, state, **more):
    body = {"state": state, "version": client.get(job).json["review"]["version"]} | more
    return client.post(f"{job}/review", json=body)


def without(client, job, *where):
    """The job's mask, with a part cleared."""
    mask = nibabel.Nifti1Image.from_bytes(
        gzip.decompress(client.get(f"{job}/files/mask.nii.gz").data)
    )
    data = np.array(mask.dataobj)
    assert data[where].any()
    data[where] = 0
    return packed(nibabel.Nifti1Image(data, mask.affine, mask.header))


def correct(client, job, mask, **query):
    query = {"version": client.get(job).json["review"]["version"]} | query
    return client.put(f"{job}/mask", data=mask, query_string=query)


def audit_log(workspace):
    return "".join(path.read_text() for path in workspace.audit.iterdir())


def test_jobs_are_searched_filtered_and_sorted_with_the_doubtful_first(client, finish, sign_in):
    finish(packed(EMPTY), name="Blank.nii.gz")
    accepted = finish(name="Müller 1.nii.gz")
    finish(name="Müller 2.nii.gz")
    finish(b"no scan", name="notes.txt")
    decide(client, accepted, "accepted")

    def labels(caller=client, **query):
        return [
            job["label"].split(".")[0] for job in caller.get("/v1/jobs", query_string=query).json
        ]

    assert labels() == ["notes", "Müller 2", "Müller 1", "Blank"]
    assert labels(sort="doubtful") == ["Blank", "Müller 2", "notes", "Müller 1"]
    assert labels(sort="doubtful", limit=1) == labels(review="doubtful") == ["Blank"]
    assert labels(search="MÜLL", review="unreviewed") == ["Müller 2"]
    assert (labels(status="failed"), labels(review="accepted")) == (["notes"], ["Müller 1"])
    assert labels(model="cardiac") == labels(sign_in("other", "segment"), search="Müller") == []


def test_a_label_is_for_those_who_may_see_the_scan(client, finish, sign_in, workspace, caplog):
    caplog.set_level("INFO")
    images = scan(StudyDate="20240131", StudyDescription="Doe's heart", AccessionNumber="A7")
    job = finish(*map(dicom.encoded, images), name="")
    assert client.get(job).json["label"] == "2024-01-31 · Doe's heart · A7"
    assert client.patch(job, json={"label": "Jane\nDoe"}).json["label"] == "Jane Doe"
    decide(client, job, "rejected")
    other = sign_in("other", "segment")
    assert "Doe" not in other.get("/v1/jobs.csv?search=Doe").text
    asked = (other.get(f"{job}{part}") for part in ("", "/zip", "/series", "/deliveries"))
    changed = other.patch(job, json={"label": "x"}), other.put(f"{job}/mask?version=1", data=b"x")
    reviewed = other.post(f"{job}/review", json={"state": "accepted", "version": 1})
    assert {answer.status_code for answer in (*asked, *changed, reviewed)} == {404}
    assert "Doe" not in audit_log(workspace) + str([vars(each) for each in caplog.records])
    entries = map(json.loads, audit_log(workspace).splitlines())
    (entry,) = (each for each in entries if each.get("review") == "rejected")
    assert entry["who"] == "owner" and entry["time"] and job.endswith(entry["job"])


def test_the_cohorts_table_keeps_text_as_text_and_no_rejected_number(client, finish, cine):
    heart, formula, rejected = cine(), finish(name="=1+1.nii.gz"), finish(name="Zoë.nii.gz")
    decide(client, rejected, "rejected")
    finish(b"no scan")
    rows = list(csv.DictReader(io.StringIO(client.get("/v1/jobs.csv").data.decode("utf-8-sig"))))
    assert [row["status"] for row in rows] == ["refused", "done", "done", "done"]
    assert (rows[1]["study"], rows[1]["bright_ml"]) == ("Zoë.nii.gz", "")
    assert rows[2]["study"] == "'=1+1.nii.gz"
    assert float(rows[2]["bright_ml"]) == client.get(formula).json["result"]["volumes_ml"]["bright"]
    measured = client.get(heart).json["result"]["cardiac"]
    assert float(rows[3]["lv_ef_percent"]) == measured["lv_ef_percent"]
    assert len(client.get("/v1/jobs.csv?review=rejected").text.splitlines()) == 2


def test_a_correction_is_measured_and_keeps_the_models_own_mask(client, cine, tmp_path):
    job = cine()
    before, own = client.get(job).json["result"], client.get(f"{job}/files/mask.nii.gz").data
    (mask := tmp_path / "mask.nii.gz").write_bytes(without(client, job, ..., 0, 5))
    (image := tmp_path / "image.nii.gz").write_bytes(packed(beating_heart()))
    after = correct(client, job, mask.read_bytes(), es_phase=5).json
    measured = segwright.measure(mask, image, "beating", es_phase=5).model_dump(mode="json")
    assert after["result"]["cardiac"] == measured["cardiac"] != before["cardiac"]
    assert (after["review"]["state"], after["review"]["checked"]) == ("corrected", [5])
    files = zipfile.ZipFile(io.BytesIO(client.get(f"{job}/zip").data))
    assert files.read("model-mask.nii.gz") == own
    assert np.array_equal(voxels(files.read("mask.nii.gz")), voxels(mask.read_bytes()))


def test_what_is_refused_changes_nothing(client, cine):
    job = cine()
    mask = without(client, job, ..., 0, 5)
    assert decide(client, job, "accepted").json["review"]["checked"] == [0, 6]
    before = client.get(job).json
    late = correct(client, job, mask, version=0), decide(client, job, "rejected", version=0)
    assert [answer.status_code for answer in late] == [409, 409]
    assert "owner has marked this result accepted" in late[0].json["message"]
    wrong = [correct(client, job, body) for body in (b"text", nifti_bytes())]
    wrong += [correct(client, job, mask, **x) for x in ({"es_phase": 12}, {"checked": "12"})]
    assert {answer.status_code for answer in wrong} == {400}
    assert client.get(job).json == before


def test_only_unreviewed_results_expire(client, finish, workspace):
    left, *kept = (finish() for _ in range(4))
    decide(client, kept[0], "accepted")
    decide(client, kept[1], "rejected")
    correct(client, kept[2], without(client, kept[2], ..., 1))
    decide(client, kept[2], "unreviewed")
    assert client.get(left).json["expires"]
    assert not any(client.get(job).json["expires"] for job in kept)
    (jobs := JobStore(workspace)).keep = timedelta(0)
    assert [jobs.expire(job.split("/")[-1]) for job in (left, *kept)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("hold", "threshold", "is_held"),
    [("all", 1, True), ("doubtful", 1, False), ("doubtful", 9, True)],
)
def test_a_rule_holds_results_until_they_are_accepted(
    client, settle, archive, workspace, hold, threshold, is_held
):
    publish_threshold_model(workspace, thresholds=[threshold])
    stow(client, scan())
    (job,) = settle(rules := [RULE | {"hold": hold}])
    route = f"/v1/jobs/{job.id}"
    assert (job.held, job.expires is None, not archive.objects) == (is_held,) * 3
    decide(client, route, "rejected")
    settle(rules)
    assert (not archive.objects) == is_held
    for _ in range(2):
        decide(client, route, "accepted")
        settle(rules)
        assert archive.modalities == ["SEG", "SR"]
    assert client.get(f"{route}/deliveries").json == [{"archive": "archive", "status": "sent"}]


@pytest.mark.parametrize("hold", ["none", "all"])
def test_a_correction_reaches_the_archive_and_says_what_it_replaces(client, settle, archive, hold):
    stow(client, images := scan())
    (job,) = settle(rules := [RULE | {"hold": hold}])
    route, earlier = f"/v1/jobs/{job.id}", archive.datasets("SR")
    own = dicom.decoded(client.get(f"{route}/files/sr.dcm").data)
    mask = without(client, route, ..., 1)
    assert correct(client, route, mask).status_code == 200
    settle(rules)
    *_, seg, report = archive.datasets()
    assert len(archive.objects) == 2 + 2 * len(earlier)
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    assert seg.pixel_array.sum() == np.count_nonzero(voxels(mask))
    assert all("corrected" in each.SeriesDescription for each in (seg, report))
    assert predecessors(report) == [own.SOPInstanceUID]

    sent = list(archive.objects)
    stow(client, images)  # The model's mask must not come back over the correction.
    settle(rules)
    assert list(archive.objects) == sent


def test_only_the_checked_phases_of_approved_results_become_cases(client, cine, workspace):
    accepted, corrected, rejected, _ = map(cine, (6, 8, 10, 12))
    decide(client, accepted, "accepted", checked=[2])
    assert "two patients" in client.post("/v1/datasets", json={"name": "kept"}).json["message"]
    correct(client, corrected, mask := without(client, corrected, ..., 0, 3))
    decide(client, rejected, "rejected")
    unapproved = {"name": "kept", "jobs": [job.split("/")[-1] for job in (accepted, rejected)]}
    assert client.post("/v1/datasets", json=unapproved).status_code == 400
    assert client.post("/v1/datasets", json={"name": "kept"}).status_code == 201

    datasets = DatasetRegistry(workspace)
    ids = [f"{job.split('/')[-1]}-phase0{n}" for job, n in ((accepted, 2), (corrected, 3))]
    assert [case.id for case in datasets.get("kept").cases] == ids
    stored = np.load(datasets.folder("kept") / case_file(ids[1]))
    assert np.array_equal(stored["mask"], voxels(mask)[..., 3])
    assert np.array_equal(stored["images"][0], beating_heart(8).dataobj[..., 3])
