"""On PYTHONPATH, this sets up what GPU_CHECK names, in the child processes of tests/gpu/studies.py."""

import os
import signal
import sys
from pathlib import Path

MEMORY_LIMIT = 1 << 30


def float16():
    """A study gets it only on a GPU that has no bfloat16."""
    import torch

    from edgeproof.training import hardware

    hardware.arithmetic = lambda device, mixed_precision: torch.float16


def killed():
    """Once, just after the first checkpoint."""
    from edgeproof.db import checkpoints

    save, mark = checkpoints.save, Path(os.environ["EDGEPROOF_HOME"], "killed")

    def save_and_die(*arguments):
        save(*arguments)
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    checkpoints.save = save_and_die


def little_memory():
    """Also notes what PyTorch still holds each time that the process falls idle."""
    import torch

    from edgeproof.scheduler import work

    def refuse_large_batches(module, inputs):
        if torch.is_grad_enabled() and len(inputs[0]) > 40:
            raise torch.OutOfMemoryError("A stand-in for CUDA's error.")

    if torch.cuda.is_available():
        total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        torch.cuda.set_per_process_memory_fraction(MEMORY_LIMIT / total)
    else:  # only when test_check.py tries this check itself
        torch.nn.modules.module.register_module_forward_pre_hook(refuse_large_batches)
    release = work.release_gpu_memory

    def release_and_note():
        release()
        Path(os.environ["EDGEPROOF_HOME"], "held").write_text(str(torch.cuda.memory_reserved()))

    work.release_gpu_memory = release_and_note


if "edgeproof.scheduler.child_main" in " ".join(sys.orig_argv) and os.environ.get("GPU_CHECK"):
    from edgeproof.tasks import fine_tune

    train = fine_tune.train

    def set_up_and_train(*arguments, **options):
        globals()[os.environ["GPU_CHECK"]]()
        return train(*arguments, **options)

    fine_tune.train = set_up_and_train
