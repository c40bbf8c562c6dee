"""The GPU, through pycuda. CUDA_VISIBLE_DEVICES chooses among several."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgeproof.errors import StageError
from edgeproof.runtimes.tensorrt.library import OUT_OF_MEMORY


def driver() -> Any:
    """`pycuda.driver`, initialized. A process that has called this must not fork."""
    try:
        import pycuda.driver
    except ImportError as error:
        raise StageError(
            f"pycuda cannot be loaded ({error}). It needs NVIDIA's driver, and is built from source: "
            "run `PATH=/usr/local/cuda/bin:$PATH pip install pycuda`."
        ) from error
    try:
        pycuda.driver.init()
    except pycuda.driver.Error as error:
        raise StageError(
            f"CUDA found no GPU that it can use ({error}). Check the driver and CUDA_VISIBLE_DEVICES. "
            "On a Jetson, the user must be in the groups video and render: run `sudo usermod -aG "
            "video,render $USER`."
        ) from error
    return pycuda.driver


def identity() -> dict[str, str]:
    cuda = driver()
    gpu, version = cuda.Device(0), cuda.get_driver_version()
    # Every Orin is named "Orin", and some power modes switch multiprocessors off: both need a new engine.
    return {
        "gpu": gpu.name(),
        "compute_capability": "{}.{}".format(*gpu.compute_capability()),
        "multiprocessors": str(gpu.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)),
        "memory_gb": str(round(gpu.total_memory() / 2**30)),
        "cuda_driver": f"{version // 1000}.{version % 1000 // 10}",
    }


@contextmanager
def current_context() -> Iterator[Any]:
    """Makes the GPU's primary context current on this thread, and yields the driver.

    It is the context that TensorRT and torch use; `pycuda.autoinit` would make another.
    """
    cuda = driver()
    try:
        context = _primary_context(cuda)
        context.push()
        try:
            yield cuda
        finally:
            context.pop()  # A context left on the stack aborts the process at exit.
    except cuda.MemoryError as error:
        raise StageError(f"{OUT_OF_MEMORY} CUDA said: {error}") from error
    except cuda.Error as error:
        raise StageError(f"CUDA failed: {error}. Run `edgeproof doctor` on this device.") from error


@functools.cache
def _primary_context(cuda: Any) -> Any:
    # Kept until exit: a TensorRT object that a traceback keeps alive still frees its memory in this context.
    return cuda.Device(0).retain_primary_context()
