import gzip
import io
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segwright
from segwright_gateway.http import multipart as parser
from segwright_shared.io.readers import read_image
from segwright_shared.models.registry import ModelRegistry
from tests.support.browser import HEART_LABELS, beating_heart
from tests.support.dicom import zipped
from tests.support.files import save_with_itk
from tests.support.http import (
    FORM,
    RELATED,
    dicom_slices,
    multipart,
    nifti_bytes,
    related,
    voxels,
)
from tests.support.models import publish_threshold_model

ROUTE = "/v1/models/bright/segment"
SCAN, OTHER = nifti_bytes(0), nifti_bytes(1)


def local_mask(path):
    out = path.with_name("out")
    segwright.segment(path, model="bright", out=out)
    return voxels((out / "mask.nii.gz").read_bytes())


@pytest.fixture
def expected(app, tmp_path):
    (tmp_path / "scan.nii.gz").write_bytes(SCAN)
    mask = local_mask(tmp_path / "scan.nii.gz")
    assert mask.any()
    return mask


@pytest.mark.parametrize(
    "media_type", [None, "application/gzip", "application/x-www-form-urlencoded", "text/plain"]
)
def test_a_raw_body_is_read_whatever_its_media_type(client, expected, workspace, media_type):
    answer = client.post(ROUTE, data=SCAN, content_type=media_type)
    assert np.array_equal(voxels(answer.data), expected)
    assert answer.headers["Segwright-Model"] == "bright:1"
    assert not list((workspace.root / "uploads").iterdir())


@pytest.mark.parametrize("field", ["file", "mr", "anything"])
def test_a_form_file(client, expected, field):
    answer = client.post(ROUTE, data={field: (io.BytesIO(SCAN), "../../scan.nii.gz")})
    assert np.array_equal(voxels(answer.data), expected)


@pytest.mark.parametrize(
    "form",
    [
        [("T1", "a", OTHER), ("flair", "b", SCAN)],
        [("T1", "a", OTHER), ("file", "b", SCAN)],
        [("file", "a", SCAN), ("file", "b", OTHER)],
        [("file", "Doe_mprage.nii.gz", OTHER), ("file", "Doe_FLAIR.nii.gz", SCAN)],
        [("file", "case_0001.nii.gz", OTHER), ("file", "case_0000.nii.gz", SCAN)],
        [("file", "t1.nii", OTHER), ("file", "notes.txt", b"hello"), ("file", "flair.nii", SCAN)],
    ],
)
def test_channels_are_told_by_field_then_file_name_then_order(client, expected, workspace, form):
    publish_threshold_model(workspace, "two", channels=("FLAIR", "T1"))
    header = 'Content-Disposition: form-data; name="{}"; filename="{}"'
    body = multipart((header.format(field, name).encode(), scan) for field, name, scan in form)
    answer = client.post("/v1/models/two/segment", data=body, content_type=FORM)
    assert answer.status_code == 200, answer.json
    assert np.array_equal(voxels(answer.data), expected)


def test_a_field_that_names_another_channel_is_refused(client, workspace):
    publish_threshold_model(workspace, "two", channels=("FLAIR", "T1"))
    form = {"FLAIR": (io.BytesIO(SCAN), "a"), "T2": (io.BytesIO(OTHER), "b")}
    answer = client.post("/v1/models/two/segment", data=form)
    assert (answer.status_code, "FLAIR, T1" in answer.json["message"]) == (400, True)


def test_an_option_in_the_form_is_not_quietly_ignored(client):
    answer = client.post(ROUTE, data={"file": (io.BytesIO(SCAN), "a"), "crf": "true"})
    assert (answer.status_code, "query" in answer.json["message"]) == (400, True)


def test_dicom_as_related_parts_as_a_form_and_as_a_zip(client, expected):
    slices = dicom_slices()
    archive = zipped({f"../../{number}": file for number, file in enumerate(slices)})
    for request in (
        {"data": related(slices), "content_type": RELATED},
        {"data": {"file": [(io.BytesIO(file), "same-name") for file in slices]}},
        {"data": archive},
    ):
        assert np.array_equal(voxels(client.post(ROUTE, **request).data), expected)
    seg = client.post(f"{ROUTE}?format=seg&series=1", data=archive)
    assert pydicom.dcmread(io.BytesIO(seg.data)).pixel_array.sum() == expected.sum()
    assert client.post(f"{ROUTE}?series=2", data=archive).status_code == 400


def test_the_other_formats(client, expected):
    result = client.post(f"{ROUTE}?format=json&crf=false", data=SCAN).json
    assert result["volumes_ml"]["bright"] == pytest.approx(expected.sum() * 4 * 4 * 8 / 1000)
    assert client.post(f"{ROUTE}?format=png", data=SCAN).data.startswith(b"\x89PNG")
    archive = zipfile.ZipFile(io.BytesIO(client.post(f"{ROUTE}?format=zip", data=SCAN).data))
    assert set(archive.namelist()) == {"mask.nii.gz", "preview.png", "result.json"}


def test_a_mask_comes_with_the_codes_of_its_warnings(client):
    image = voxels(SCAN).astype(np.float32)
    image[0, 0, 0] = np.nan
    body = gzip.compress(nibabel.Nifti1Image(image, np.diag([4, 4, 8, 1])).to_bytes())
    [warning] = client.post(f"{ROUTE}?format=json", data=body).json["warnings"]
    assert client.post(ROUTE, data=body).headers["Segwright-Warnings"] == warning["code"]


@pytest.mark.parametrize(
    ("route", "body", "status", "said"),
    [
        (ROUTE, b"", 400, "no file"),
        (ROUTE, b"hello", 400, "not NIfTI or DICOM"),
        (ROUTE, SCAN[:500], 400, "upload"),
        (f"{ROUTE}?format=gif", SCAN, 400, "format: Must be one of"),
        (f"{ROUTE}?formats=png", SCAN, 400, "formats: Unknown"),
        (f"{ROUTE}?format=seg", SCAN, 400, "DICOM"),
        (f"{ROUTE}?crf=perhaps", SCAN, 400, "crf"),
        ("/v1/models/none/segment", SCAN, 404, "bright"),
        ("/v1/models/bright:2/segment", SCAN, 404, "Versions: 1"),
        ("/v1/models/..%0d%0aX:y/segment", SCAN, 404, "not a model"),
        ("/v1/models/bright/jobs?format=gif", SCAN, 400, "nifti"),
        ("/v1/models", b"", 405, "method"),
        ("/v1/searches", b" " * 2**21, 413, "limit"),
    ],
    ids=range(13),
)
def test_refusals_are_json(client, route, body, status, said):
    answer = client.post(route, data=body)
    assert answer.status_code == status
    assert said in answer.json["message"]


def test_a_broken_model_harms_no_other(client, workspace):
    publish_threshold_model(workspace, "no-network").onnx.write_bytes(b"not a network")
    (publish_threshold_model(workspace, "no-card").folder / "card.json").write_text("{")
    publish_threshold_model(workspace, "not-finite", thresholds=[float("nan")])
    for name, said in [("no-network", "loaded"), ("no-card", "damaged"), ("not-finite", "NaN")]:
        answer = client.post(f"/v1/models/{name}/segment", data=SCAN)
        assert (answer.status_code, said in answer.json["message"]) == (500, True)
    assert client.post(ROUTE, data=SCAN).status_code == 200
    assert "bright" in [card["name"] for card in client.get("/v1/models").json]


def test_a_new_version_and_a_rollback_need_no_restart(client, workspace, expected):
    second = publish_threshold_model(workspace, thresholds=[0.1])
    (second.folder / "cases").mkdir()
    (second.folder / "cases" / "0.png").write_bytes(b"picture")
    assert voxels(client.post(ROUTE, data=SCAN).data).sum() > expected.sum()
    assert client.post("/v1/models/bright/promote", json={"version": 1}).json["version"] == 1
    assert np.array_equal(voxels(client.post(ROUTE, data=SCAN).data), expected)
    listing = client.get("/v1/models/bright/versions").json
    assert (listing["current"], listing["pictures"]) == (1, {"1": 0, "2": 1})
    assert client.get("/v1/models/bright:2/cases/0.png").data == b"picture"
    assert client.post("/v1/models/bright/promote", json={"version": 3}).status_code == 404
    assert ModelRegistry(workspace).current("bright") == 1


@given(
    st.lists(st.lists(st.sampled_from([b"\r\n", b"\n", b"--", b"--front", b"x"])), max_size=4),
    st.integers(1, 40),
)
def test_parts_come_back_whole_however_the_body_is_cut(pieces, size):
    contents = [b"".join(each) for each in pieces]
    body = multipart((b"A: b", content) for content in contents)
    found = []
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    for event in parser.events(chunks, "frontier"):
        if isinstance(event, bytes):
            found[-1] += event
        else:
            found.append(b"")
    assert found == contents


LOG = b"POST\r\n--other\r\nContent-Type: application/dicom\r\n\r\n%s\r\n--other\r\n" % bytes(99)
LOG += b"Content-Disposition: form-data; name=x\r\n\r\n"


def test_a_log_that_quotes_a_multipart_body_is_just_another_stray_file(client, expected):
    files = [*dicom_slices(), LOG + dicom_slices(1)[0]]
    folder = zipped(dict(zip("abcde", files, strict=True)), zipfile.ZIP_STORED)
    for contents in (files, [folder]):
        form = {"file": [(io.BytesIO(content), "name") for content in contents]}
        assert np.array_equal(voxels(client.post(ROUTE, data=form).data), expected)


@pytest.mark.parametrize("size", [7, 2**20])
def test_any_change_of_a_byte_or_a_whole_boundary_is_noticed(size):
    body = related([b"x" * 200, b"y" * 200])
    start = body.index(b"\r\n--frontier")
    bodies = [
        body[:at] + insert + body[at + removed :]
        for at in range(start + 1, start + len(b"\r\n--frontier"))
        for insert, removed in ((b"?", 1), (b"", 1), (b"?" * 300, 0))
    ]
    bodies.append(related(dicom_slices()).replace(b"\n--frontier", b"\n--other", 1))
    for damaged in bodies:
        chunks = (damaged[at : at + size] for at in range(0, len(damaged), size))
        with pytest.raises(segwright.InputError):
            list(parser.events(chunks, "frontier"))


def test_a_size_and_a_heart_rate_can_be_given(client, workspace):
    publish_threshold_model(workspace, "beating", HEART_LABELS, thresholds=[0.8, 1.55, 2.25])
    route, cine = "/v1/models/beating/segment?format=json", beating_heart().to_bytes()
    answer = client.post(f"{route}&height_cm=180&weight_kg=80&heart_rate_bpm=60", data=cine)
    cardiac = answer.json["cardiac"]
    assert cardiac["lv_output_l_min_m2"] == pytest.approx(cardiac["lv_sv_ml"] * 0.03, abs=0.01)
    refusal = client.post(f"{route}&height_cm=1.8", data=cine)
    assert refusal.status_code == 400 and "30 to 250 cm" in refusal.json["message"]


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".mhd", ".hdr"])
def test_other_formats_are_sent_as_their_files(client, expected, tmp_path, suffix):
    path = save_with_itk(read_image(tmp_path / "scan.nii.gz"), tmp_path / "in" / f"scan{suffix}")
    files = [(io.BytesIO(file.read_bytes()), file.name) for file in path.parent.iterdir()]
    assert np.array_equal(voxels(client.post(ROUTE, data={"file": files}).data), expected)
