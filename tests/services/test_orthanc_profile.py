"""Compose's `orthanc` profile. Orthanc listens everywhere, so this has a network of its own."""

import pytest
import requests

from segwright_shared.workspace.paths import Workspace
from tests.support.http import dicom_slices
from tests.support.models import publish_threshold_model
from tests.support.programs import eventually, isolated, program
from tests.support.stack import Stack


@pytest.fixture
def programs():
    program("redis-server"), program("tritonserver")


@pytest.mark.slow
@pytest.mark.usefixtures("programs")
@isolated
def test_a_study_sent_from_the_trial_orthanc_comes_back_with_its_results(tmp_path):
    with Stack(tmp_path) as stack:
        scenario(stack)


def scenario(stack):
    stack.complete("orthanc-setup")
    publish_threshold_model(Workspace(stack.home), "cardiac")
    stack.up("redis", "triton", "jobs", "gateway", "orthanc")
    assert requests.get(f"{stack.orthanc_url}/studies").status_code == 401
    orthanc = requests.Session()
    orthanc.auth = ("orthanc", (stack.folder / "orthanc" / "password").read_text())
    for file in dicom_slices():
        study = orthanc.post(f"{stack.orthanc_url}/instances", data=file).json()["ParentStudy"]
    route = f"{stack.orthanc_url}/dicom-web/servers/segwright/stow"
    orthanc.post(route, json={"Resources": [study]}).raise_for_status()

    def modalities():
        series = orthanc.get(f"{stack.orthanc_url}/studies/{study}/series").json()
        return {each["MainDicomTags"]["Modality"] for each in series}

    eventually(lambda: modalities() >= {"MR", "SEG", "SR"}, pause_s=0.3)
