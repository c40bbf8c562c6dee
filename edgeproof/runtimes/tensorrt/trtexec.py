"""Times a plan with NVIDIA's trtexec, as a check on our own timing loop."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from edgeproof.errors import StageError
from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import INPUT
from edgeproof.runtimes.jetson.board import Board

TIME_LIMIT_S = 120
# TensorRT 11 turned these defaults around. Our loop has no CUDA graph, and counts the copies.
LIKE_TENSORRT_10 = ("--noCudaGraph", "--noSpinWait", "--includeDataTransfers")


class Medians(NamedTuple):
    compute_ms: float
    latency_ms: float
    """The GPU's time with the two copies. Unlike our wall time, it leaves out what the host adds."""


def time_plan(header: Header, plan: bytes, timings: int) -> Medians | None:
    """For a batch of one. None where there is no trtexec."""
    program = shutil.which(str(Board().root / "usr/src/tensorrt/bin/trtexec")) or shutil.which("trtexec")
    if not program:
        return None
    command = [
        program,
        "--loadEngine=plan",
        f"--shapes={INPUT}:{'x'.join(map(str, (1, *header.image_shape)))}",
        *("--warmUp=500", "--duration=1", f"--iterations={timings}"),
        "--exposeDMA",  # Otherwise one run's copies overlap the next run.
        "--exportTimes=times.json",
        *(() if header.identity["tensorrt"].startswith("10.") else LIKE_TENSORRT_10),
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan").write_bytes(plan)
        try:
            subprocess.run(
                command,
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=TIME_LIMIT_S,
                check=True,
            )
            runs = json.loads(Path(folder, "times.json").read_bytes())
            return Medians(*(median(run[key] for run in runs) for key in ("computeMs", "latencyMs")))
        except subprocess.CalledProcessError as error:
            raise StageError("\n".join(["trtexec failed.", *error.output.splitlines()[-5:]])) from error
        except (subprocess.TimeoutExpired, OSError, ValueError, KeyError) as error:
            raise StageError(f"trtexec gave no timings: {error}") from error
