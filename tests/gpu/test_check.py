"""The logic of `make test-gpu`, on the stand-in GPU and the CPU. This shows nothing about a real GPU."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

from edgeproof.errors import StageError
from tests.gpu import buffers, check, studies
from tests.runtimes.conftest import gpu  # noqa: F401
from tests.runtimes.support import STANDIN


def table(capsys):
    cells = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    print(*cells, sep="\n")
    return {part.removeprefix("| "): result for part, result, *_ in cells[2:]}


def test_without_a_gpu_it_fails_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(check, "check_gpus", list)
    monkeypatch.setattr(check, "find_spec", lambda name: name == "torch")
    assert check.run_parts(None) == 1
    assert capsys.readouterr().out.endswith(f"{check.NO_GPU}\n")


def test_a_failed_part_fails_the_check_and_the_others_still_run_or_say_why_not(monkeypatch, capsys):
    monkeypatch.setattr(check, "check_gpus", lambda: ["a card"])
    monkeypatch.setattr(check, "find_spec", lambda name: name == "torch")
    planted = {
        "train.side_effect": ["learned", studies.NotRun("this GPU has none"), KeyError("a | bug")],
        "resume.side_effect": StageError("two\nlines"),
        "run_out_of_memory.return_value": "recovered",
    }
    assert check.run_parts(Mock(**planted)) == 1
    assert table(capsys) == {
        "PyTorch": "ok",
        "pycuda": "not run",
        "training in float32": "ok",
        "training in bfloat16": "not run",
        "training in float16": "FAILED",
        "resuming": "FAILED",
        "out of memory": "ok",
        "tiny TensorRT engines": "not run",
        "a study on TensorRT": "not run",
    }


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_the_buffers_pass_and_swapped_images_fail_them(gpu, monkeypatch, cuda_graphs):  # noqa: F811
    from standin_gpu import Memory

    assert "ms on the GPU" in buffers.check(cuda_graphs)
    assert bool(gpu.graph_launches) == cuda_graphs
    write = Memory.write
    monkeypatch.setattr(
        Memory, "write", lambda self, array: write(self, array[::-1].copy() if array.ndim == 4 else array)
    )
    with pytest.raises(AssertionError, match="a batch of 8 came back changed"):
        buffers.check(cuda_graphs)


@pytest.mark.slow
def test_the_command_fails_where_cuda_sees_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "tests.gpu.check"]
    done = subprocess.run(command, cwd=check.CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 1 and "| PyTorch | not run |" in done.stdout


@pytest.mark.slow
def test_every_part_passes_with_the_cpu_and_the_stand_in_as_the_gpu(home, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(STANDIN))
    monkeypatch.syspath_prepend(STANDIN)
    monkeypatch.setattr(check, "check_gpus", lambda: ["the CPU"])
    monkeypatch.setattr(check, "LIMIT_S", 3600)
    monkeypatch.setattr(studies, "LIMITS", {})
    monkeypatch.setattr(studies.Studies, "device", "cpu")
    monkeypatch.setattr(studies.Studies, "large", ("timm:test_resnet", 32))
    status, results = check.run_parts(studies.Studies(tmp_path)), table(capsys)
    assert {part: result for part, result in results.items() if result != "ok"} == {"trtexec": "not run"}
    assert status == 0 and {"tensorrt int8", "a study on TensorRT", "training in float16"} <= results.keys()
