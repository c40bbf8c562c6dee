"""`make test-gpu`: runs on a real NVIDIA GPU what the other tests can run only on a stand-in.

It prints a Markdown table for a bug report. It exits with 1 if a part failed, or if there is no GPU.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

from edgeproof.doctor import engines
from edgeproof.errors import EdgeproofError
from edgeproof.runtimes.jetson.board import Board
from edgeproof.scheduler.machine import check_gpus
from edgeproof.version import __version__
from tests.gpu.studies import NotRun, Studies

CHECKOUT = Path(__file__).parents[2]
OK, FAILED, NOT_RUN = "ok", "FAILED", "not run"
LIMIT_S = 8 * 60  # No part starts after this, and each has a limit of its own.
NO_GPU = "No NVIDIA GPU was found, so nothing was tested. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."


class Table:
    def __init__(self):
        self.results, self._started = [], time.monotonic()
        print("| part | result | seconds | what was seen |\n| --- | --- | --- | --- |")

    def add(self, part, result, detail, seconds=None):
        self.results.append(result)
        detail = " ".join(detail.split()).replace("|", "\\|")
        print(f"| {part} | {result} | {'' if seconds is None else round(seconds)} | {detail} |", flush=True)

    def run(self, part, check, *arguments, lacking=None):
        """`check` returns what it saw. `lacking` says why it cannot run. Returns whether it passed."""
        started = time.monotonic()
        try:
            if lacking or started > self._started + LIMIT_S:
                raise NotRun(lacking or "the time was used up")
            result, detail = OK, check(*arguments)
        except NotRun as reason:
            result, detail = NOT_RUN, str(reason)
        except (AssertionError, EdgeproofError) as error:
            result, detail = FAILED, str(error)
        except Exception:
            result, detail = FAILED, traceback.format_exc(limit=-3)
        self.add(part, result, detail, None if result == NOT_RUN else time.monotonic() - started)
        return result == OK


def pytorch():
    if not find_spec("torch"):
        raise NotRun("PyTorch is not installed")
    if not (names := check_gpus()):
        raise NotRun("PyTorch sees no GPU")
    return f"took training steps on {', '.join(names)}"


def pycuda():
    """In a process of its own, since a fault in a driver takes the process with it."""
    if not find_spec("pycuda"):
        raise NotRun("pycuda is not installed: `pip install '.[pycuda]'` compiles it")
    command = [sys.executable, "-m", "tests.gpu.buffers"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr[-1500:]}"
    return done.stdout


def tiny_engines(table):
    checks = list(engines.in_own_process("tensorrt"))
    for check in checks:
        # doctor only warns where a convolutional network could still ship. Here every fault counts.
        table.add(check.name, {"ok": OK, "absent": NOT_RUN}.get(check.status, FAILED), check.detail)
    assert all(check.status != "failed" for check in checks), "see the rows above"
    return "built, and checked against numpy, in the rows above"


def this_machine():
    try:
        command = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
        gpus = subprocess.check_output(command, text=True, timeout=30).strip().replace("\n", "; ")
    except (OSError, subprocess.SubprocessError):
        gpus = "nvidia-smi gave no answer"
    jetson = f", {Board().model()} with Jetson Linux {Board().release()}" if Board().is_jetson() else ""
    return (
        f"edgeproof {__version__}, Python {platform.python_version()}, {platform.platform()}{jetson}: {gpus}"
    )


def run_parts(studies):
    print(this_machine(), end="\n\n")
    table = Table()
    no_torch = None if table.run("PyTorch", pytorch) else "it needs PyTorch on a GPU"
    no_pycuda = None if table.run("pycuda", pycuda) else "it needs pycuda on a GPU"
    if table.results == [NOT_RUN, NOT_RUN]:
        print(f"\n{NO_GPU}")
        return 1
    for arithmetic in ("float32", "bfloat16", "float16"):
        table.run(f"training in {arithmetic}", studies.train, arithmetic, lacking=no_torch)
    table.run("resuming", studies.resume, lacking=no_torch)
    table.run("out of memory", studies.run_out_of_memory, lacking=no_torch)
    no_tensorrt = no_pycuda if find_spec("tensorrt") else "TensorRT is not installed"
    table.run("tiny TensorRT engines", tiny_engines, table, lacking=no_tensorrt)
    table.run("a study on TensorRT", studies.on_tensorrt, lacking=no_tensorrt or no_torch)
    print("\n" + ", ".join(f"{table.results.count(result)} {result}" for result in (OK, FAILED, NOT_RUN)))
    return int(FAILED in table.results)


def main():
    for name in [name for name in os.environ if name.startswith("EDGEPROOF_")]:
        del os.environ[name]  # The user's own history must not get these runs.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EDGEPROOF_HOME"] = folder
        return run_parts(Studies(Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
