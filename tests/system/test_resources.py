import os

import psutil
import pytest

from edgeproof.system import resources
from tests.runtimes.boards import write

GB = 1 << 30


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The cgroup folder of a container on a machine with 32 cores of two threads each."""
    monkeypatch.setattr(resources, "CGROUP", tmp_path)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64 if logical else 32)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, (32, 64)),
        ({"cpu.max": "max 100000"}, (32, 64)),
        ({"cpu.max": "450000 100000"}, (4, 4)),
        ({"cpu.max": "50000 100000"}, (1, 1)),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, (32, 64)),
        ({"cpu/cpu.cfs_quota_us": 200_000, "cpu/cpu.cfs_period_us": 100_000}, (2, 2)),
    ],
)
def test_a_containers_quota_limits_the_cores(server, files, cores):
    write(server, files)
    assert (resources.cores(), resources.cores(logical=True)) == cores


@pytest.mark.parametrize("file", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_limit_is_its_memory(server, file):
    write(server, {file: "max"})
    assert resources.memory_bytes() == psutil.virtual_memory().total
    write(server, {file: GB})
    assert resources.memory_bytes() == GB


@pytest.mark.parametrize(("granted", "threads"), [("3", 3), ("", 32), ("0", 32)])
def test_untimed_work_takes_the_threads_that_it_is_granted(server, monkeypatch, granted, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", granted)
    assert resources.granted_threads() == threads
