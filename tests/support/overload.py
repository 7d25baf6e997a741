"""More clients than a gateway can take, while its model is published anew and rolled back."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests

from segwright_shared.models.registry import ModelRegistry
from tests.support.http import nifti_bytes, voxels
from tests.support.models import publish_threshold_model

THRESHOLDS = (0.5, 1.0)  # Of even versions, and of odd ones.


def overload_run(gateway, workspace, clients, seconds):
    """Each client has a scan of its own, and checks each mask against the version that made it."""
    scans = [nifti_bytes(seed) for seed in range(clients)]
    _publish(workspace), _publish(workspace)
    expected = [{v % 2: _mask(gateway, scan, f"load:{v}") for v in (1, 2)} for scan in scans]
    assert len({mask.tobytes() for masks in expected for mask in masks.values()}) == 2 * clients
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(clients + 2) as pool:
        watching = pool.submit(_watch, gateway, deadline)
        changing = pool.submit(_change_versions, gateway, workspace, deadline, seconds / 20)
        calls = pool.map(lambda *each: _call(gateway, *each, deadline), scans, expected)
        answers = [answer for some in calls for answer in some]
    healthz_ms, memory_mb = np.array(watching.result()).T
    return {
        "statuses": Counter(status for status, _ in answers),
        "versions": len({version for _, version in answers if version}),
        "changes_of_version": changing.result(),
        "healthz_ms_median_p99_max": np.percentile(healthz_ms, [50, 99, 100]).round().tolist(),
        "memory_mb_by_fifth": [round(part.max()) for part in np.array_split(memory_mb, 5)],
    }


def _publish(workspace):
    version = len(ModelRegistry(workspace).versions("load")) + 1
    publish_threshold_model(workspace, "load", thresholds=[THRESHOLDS[version % 2]])


def _mask(gateway, scan, model):
    return voxels(gateway.request("POST", f"/v1/models/{model}/segment", data=scan).content)


def _call(gateway, scan, expected, deadline):
    answers = []
    while time.monotonic() < deadline:
        answer, version = gateway.request("POST", "/v1/models/load/segment", data=scan), None
        if answer.ok:
            version = int(answer.headers["Segwright-Model"].partition(":")[2])
            assert np.array_equal(voxels(answer.content), expected[version % 2])
        else:
            assert answer.status_code == 429, answer.text
            time.sleep(int(answer.headers["Retry-After"]))
        answers.append((answer.status_code, version))
    return answers


def _change_versions(gateway, workspace, deadline, pause_s):
    changes = 0
    while time.monotonic() < deadline:
        time.sleep(pause_s)
        if (changes := changes + 1) % 2:
            _publish(workspace)
        else:
            assert gateway.request("POST", "/v1/models/load/promote", json={"version": 2}).ok
    return changes


def _watch(gateway, deadline):
    process, samples = gateway.role("gateway"), []
    while time.monotonic() < deadline or len(samples) < 5:
        answer = requests.get(f"{gateway.url}/healthz", timeout=60)
        assert answer.ok
        samples.append((answer.elapsed.total_seconds() * 1000, process.memory_info().rss / 2**20))
        time.sleep(0.25)
    return samples
