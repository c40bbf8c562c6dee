"""Which work shares a child process, and what an idle one keeps."""

import sys
from types import SimpleNamespace

import pytest

from edgeproof.doctor import machine as checks
from edgeproof.errors import InputError
from edgeproof.runtimes.survey import survey
from edgeproof.scheduler import machine as machines
from edgeproof.scheduler import work
from tests.support import start_run, write_study


class Unstarted:
    is_alive = True

    def close(self):
        pass


def children_of(monkeypatch, *purposes):
    monkeypatch.setattr(machines, "Child", Unstarted)
    machine, used = machines.Machine(), []
    for purpose in purposes:
        with machine.child(**purpose) as child:
            used.append(child)
    return [used.index(child) for child in used]


def test_one_child_alone_ever_holds_memory_on_a_gpu(monkeypatch):
    first, second = ({"gpu": gpu, "torch": True} for gpu in (0, 1))
    purposes = {}, first, {"torch": True}, second, {"runtime": "tensorrt"}, first, {"runtime": "onnxruntime"}
    assert children_of(monkeypatch, *purposes) == [0, 1, 0, 3, 4, 1, 0]


def test_on_macos_torch_never_shares_a_process_with_the_audit(monkeypatch):
    monkeypatch.setattr(machines, "sys", SimpleNamespace(platform="darwin"))
    assert children_of(monkeypatch, {}, {"torch": True}, {}, {"torch": True}) == [0, 1, 0, 1]


@pytest.mark.parametrize("used_gpu", [False, True])
def test_cached_gpu_memory_is_released_without_starting_cuda(monkeypatch, used_gpu):
    emptied = []
    cuda = SimpleNamespace(is_initialized=lambda: used_gpu, empty_cache=lambda: emptied.append(True))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    work.release_gpu_memory()
    assert bool(emptied) == used_gpu


def test_a_gpu_that_is_counted_and_unusable_stops_a_run_before_it_starts_and_fails_doctor(
    home, shared_dataset, tmp_path, monkeypatch
):
    # Under an old driver, PyTorch counts through NVML, which works, and then cannot start CUDA.
    (tmp_path / "sitecustomize.py").write_text("import torch; torch.cuda.device_count = lambda: 1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with machines.Machine() as machine:
        with pytest.raises(InputError, match=r"cannot train on GPU 0: .*\nInstall a driver") as refusal:
            start_run(write_study(tmp_path, shared_dataset), machine)
        monkeypatch.setattr(checks, "check_gpus", machine.trainer)  # It remembers the failure.
        *_, finding = checks.versions(survey(tmp_path))
    assert finding.status == "failed" and finding.detail in str(refusal.value)
