import os

import psutil
import pytest

from segwright_inference.runtimes import resources

VERSION_1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"
QUOTA, PERIOD = "cpu,cpuacct/cpu.cfs_quota_us", "cpu,cpuacct/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("groups", "files", "threads", "limit"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n", "memory.max": "5000\n"}, 2, 5000),
        ("0::/\n", {"cpu.max": "max 100000\n", "memory.max": "max\n"}, 8, None),
        ("0::/a/b\n", {"a/cpu.max": "5 100", "a/memory.max": "7", "a/b/memory.max": "9"}, 1, 7),
        (VERSION_1, {QUOTA: "300", PERIOD: "100", "memory/memory.limit_in_bytes": "6"}, 3, 6),
        (VERSION_1, {QUOTA: "-1", PERIOD: "100", "memory/memory.limit_in_bytes": 2**63}, 8, None),
    ],
)
def test_a_containers_limits_are_respected(
    tmp_path, monkeypatch, request, groups, files, threads, limit
):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    resources._limits.cache_clear()
    request.addfinalizer(resources._limits.cache_clear)
    assert resources.cpu_threads() == threads
    assert resources.memory_bytes() == (limit or psutil.virtual_memory().total)
