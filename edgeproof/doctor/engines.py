"""Checks each installed runtime in a process of its own, so that its crash can be reported."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator

from edgeproof import runtimes
from edgeproof.doctor.diagnosis import Diagnosis
from edgeproof.runtimes.survey import Survey
from edgeproof.scheduler.child import python_command

TIME_LIMIT_S = 600
PARKED_CORES = (
    "Since 1.21, ONNX Runtime can abort on a board whose power mode has parked cores. Run "
    "`pip install onnxruntime==1.20.1`, or choose a mode with every core on. A TensorRT target's stages "
    "work without it, but their FP32 engines are then not checked against their graphs."
)


def engines(here: Survey) -> Iterator[Diagnosis]:
    for name in runtimes.NAMES:
        absent = absence(name, here)
        yield from [absent] if absent else in_own_process(name)


def absence(runtime: str, machine: Survey) -> Diagnosis | None:
    """For a runtime that the machine is not expected to have."""
    if runtime == "tensorrt" and not (machine.jetson or machine.has_tensorrt):
        return Diagnosis("absent", runtime, "not installed; only a machine with an NVIDIA GPU needs it")
    return None


def in_own_process(name: str) -> Iterator[Diagnosis]:
    with tempfile.NamedTemporaryFile("r") as report:
        command = [*python_command("edgeproof.doctor.trial"), name, report.name]
        try:
            child = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT_S, check=False
            )
            failure = _crash(child.returncode, child.stderr) if child.returncode else None
        except subprocess.TimeoutExpired:
            failure = f"Its check did not end in {TIME_LIMIT_S} s. Restart the machine, and run this again."
        yield from (Diagnosis(*json.loads(line)) for line in report)
    if failure:
        yield Diagnosis("failed", name, failure)


def _crash(status: int, stderr: str) -> str:
    how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    fix = PARKED_CORES if "__n < this->size()" in stderr else "Report this output as a bug."
    return "\n".join([f"Its check {how}.", *stderr.strip().splitlines()[-12:], fix])
