"""Loads TensorRT, or says why it cannot be used, and collects what it logs."""

import functools
import re
from typing import Any

from edgeproof.errors import StageError
from edgeproof.runtimes.jetson.board import Board

OLDEST = (10, 3)
OUT_OF_MEMORY = (
    "The GPU is out of memory. Lower the target's batch_sizes or workspace_mb, or stop other programs: "
    "on a Jetson they share its memory, the desktop among them."
)
_MEMORY_FAULT = re.compile(r"out ?of ?memory|could not be allocated", re.IGNORECASE)
# A routine warning. It is about the workspace's limit, not about the GPU's memory.
_SMALL_WORKSPACE = re.compile(r"Skipping tactic.*insufficient memory|insufficient workspace", re.IGNORECASE)


def load() -> Any:
    """The `tensorrt` module."""
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise StageError(f"TensorRT cannot be loaded on this machine ({error}). {_fix(error)}") from error
    if tuple(int(part) for part in tensorrt.__version__.split(".")[:2]) < OLDEST:
        fix = (
            "Flash JetPack 6.1 or newer." if Board().is_jetson() else "Run `pip install --upgrade tensorrt`."
        )
        raise StageError(
            f"TensorRT {tensorrt.__version__} is too old. edgeproof builds strongly typed networks, "
            f"and needs {OLDEST[0]}.{OLDEST[1]} or newer. {fix}"
        )
    return tensorrt


def _fix(error: Exception) -> str:
    board = Board()
    if not board.is_jetson():
        return (
            "With an NVIDIA GPU here, run `pip install tensorrt pycuda`. To use a Jetson, add `ssh: "
            "USER@HOST` to the target, or give it the pool of that board's worker."
        )
    if "libnvdla_compiler" in str(error) and (board.release() or "").startswith("36."):
        return "Some JetPack 6 images lack that library. Run `sudo apt install nvidia-l4t-dla-compiler`."
    if isinstance(error, ModuleNotFoundError):
        return (
            "On a Jetson it comes from apt: run `sudo apt install nvidia-jetpack`, and create the virtual "
            "environment from the system's Python with --system-site-packages."
        )
    return "Run `sudo apt install nvidia-jetpack`, and use that TensorRT, not one from pip or a container."


class Log:
    """TensorRT reports a failure by returning None or False, and tells the cause only to its logger."""

    def __init__(self, trt: Any) -> None:
        self._messages: list[tuple[str, str]] = []
        messages, verbose = self._messages, trt.ILogger.Severity.VERBOSE

        class Logger(trt.ILogger):  # type: ignore[misc]
            def __init__(self) -> None:
                trt.ILogger.__init__(self)

            def log(self, severity: Any, msg: str) -> None:
                if severity != verbose:
                    messages.append((severity.name, msg))

        self.logger = Logger()

    def clear(self) -> None:
        self._messages.clear()

    def text(self) -> str:
        return "".join(f"{severity}: {message}\n" for severity, message in self._messages)

    def failure(self, what: str, fix: str = "Run `edgeproof doctor` on this device.") -> StageError:
        errors = [message for severity, message in self._messages if severity in ("ERROR", "INTERNAL_ERROR")]
        warnings = [message for severity, message in self._messages if severity == "WARNING"]
        causes = list(dict.fromkeys(errors or warnings))[:5]
        if any(map(_MEMORY_FAULT.search, errors)):
            fix = OUT_OF_MEMORY
        elif any(map(_SMALL_WORKSPACE.search, errors + warnings)):
            fix = f"It skipped kernels that need a larger workspace than workspace_mb allows. {fix}"
        return StageError(
            "\n".join([f"TensorRT could not {what}.", *(f"  {cause}" for cause in causes), fix])
        )


@functools.cache
def shared_log(trt: Any) -> Log:
    """One for the life of the process: TensorRT keeps the first logger it is given, and ignores the rest."""
    return Log(trt)
