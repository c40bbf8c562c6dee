"""GPUs that PyTorch counts and cannot use. The errors are those that its CUDA builds raise."""

import pytest
import torch

from edgeproof.errors import StageError
from edgeproof.training import gpu_check

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040)."


def pretend(monkeypatch, capability, failure=None):
    def name(index):
        if capability is None:
            raise RuntimeError(OLD_DRIVER)
        return "the card"

    def steps(device):
        if failure:
            raise failure

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", name)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    monkeypatch.setattr(gpu_check, "take_steps", steps)


@pytest.mark.parametrize(
    ("capability", "is_jetson", "message"),
    [
        (None, False, "GPU 0: The NVIDIA driver .* too old.*\nInstall a driver for CUDA.*whl/cu126`"),
        ((6, 1), False, "the card: CUDA error: no kernel image.* device\n.*capability 6.1.*whl/cu126`"),
        ((7, 0), False, "whl/cu126`"),
        ((12, 0), False, "whl/cu130`"),
        ((8, 7), True, "setup.sh --torch"),
    ],
)
def test_an_unusable_gpu_names_the_build_to_install(monkeypatch, capability, is_jetson, message):
    pretend(monkeypatch, capability, RuntimeError(NO_KERNEL))
    with pytest.raises(StageError, match=f"{message}.*\n.*CUDA_VISIBLE_DEVICES"):
        gpu_check.usable_gpus(is_jetson)


@pytest.mark.parametrize("failure", [None, torch.OutOfMemoryError("CUDA out of memory.")])
def test_a_gpu_that_is_only_full_is_usable(monkeypatch, failure):
    pretend(monkeypatch, (8, 6), failure)
    assert gpu_check.usable_gpus(False) == ["the card"]


def test_steps_that_learn_nothing_fail(monkeypatch):
    gpu_check.take_steps(torch.device("cpu"))
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: None)
    with pytest.raises(RuntimeError, match="the loss of a tiny network went from"):
        gpu_check.take_steps(torch.device("cpu"))
