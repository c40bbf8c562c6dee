"""A strict stand-in for a GPU, behind the `tensorrt` and `pycuda` packages beside this file.

Where a real GPU would corrupt memory or return stale data, this raises `Misuse`. Work on a stream is put off
until the stream is synchronized, and until then the target of a copy to the host holds NaN.

STANDIN_BOARD names a folder that stands for the root of a Jetson's file system.
"""

import ctypes
import itertools
import os
import sys
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from edgeproof.runtimes.jetson import board

NAN_BYTE = 0xFF


class Misuse(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Misuse(message)


class Memory:
    def __init__(self, size):
        self.bytes = np.full(size, NAN_BYTE, np.uint8)
        self.written = 0

    def write(self, array):
        require(array.nbytes <= self.bytes.size, f"wrong buffer size: {array.nbytes} into {self.bytes.size}")
        self.bytes[: array.nbytes] = array.reshape(-1).view(np.uint8)
        self.written = array.nbytes

    def read(self, shape, dtype=np.float32):
        size = np.dtype(dtype).itemsize * int(np.prod(shape))
        require(size == self.written, f"wrong buffer size: {size} bytes read, {self.written} written")
        return self.bytes[:size].view(dtype).reshape(shape)


class Gpu(threading.local):
    """Thread-local, as CUDA's context stack is: on another thread nothing is current."""

    def __init__(self):
        self.name, self.multiprocessors, self.capacity = "Orin", 8, 7620 << 20
        self.contexts = 0
        self.handles = itertools.count(0x7F00_0000_0000, 1 << 32)  # wider than a C int
        self.memory, self.graphs = {}, {}
        self.streams, self.pinned = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
        self.objects = weakref.WeakSet()  # TensorRT's, which hold device memory
        self.graph_launches = 0
        self.faults = {}  # by profile: what a miscompiled kernel does to the outputs

    def need_context(self):
        require(self.contexts, "missing context")

    def pop_context(self):
        self.need_context()
        self.contexts -= 1
        if not self.contexts and not isinstance(sys.exc_info()[1], Misuse):  # The first complaint stands.
            leaks = [*self.memory.values(), *self.graphs.values(), *self.objects]
            require(not leaks, f"leaked memory: {[type(leak).__name__ for leak in leaks]}")

    def stream(self, handle):
        self.need_context()
        require(handle in self.streams, f"{handle} is no stream of ours")
        return self.streams[handle]

    def at(self, address):
        require(address in self.memory, f"no memory at {address:#x}")
        return self.memory[address]


gpu = Gpu()


def _driver_function(*types):
    """Reached through ctypes, so that a handle cut short on the way is noticed."""

    def wrap(function):
        def status(*arguments):
            try:
                function(*arguments)
            except (Misuse, KeyError):
                return 400  # CUDA_ERROR_INVALID_HANDLE
            return 0

        callback = ctypes.CFUNCTYPE(ctypes.c_int, *types)(status)
        untyped = ctypes.CDLL(None)._FuncPtr(ctypes.cast(callback, ctypes.c_void_p).value)
        untyped.keep_alive = callback
        return untyped

    return wrap


HANDLE, HANDLE_OUT = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)


@_driver_function(HANDLE, ctypes.c_int)
def _begin_capture(stream, mode):
    require(mode in (0, 1, 2), "no such capture mode")
    gpu.stream(stream).captured = []


@_driver_function(HANDLE, HANDLE_OUT)
def _end_capture(handle, graph):
    stream = gpu.stream(handle)
    graph[0] = next(gpu.handles)
    gpu.graphs[graph[0]], stream.captured = stream.captured, None


@_driver_function(HANDLE_OUT, HANDLE, ctypes.c_ulonglong)
def _instantiate(executable, graph, flags):
    executable[0] = next(gpu.handles)
    gpu.graphs[executable[0]] = list(gpu.graphs[graph])


@_driver_function(HANDLE, HANDLE)
def _launch(executable, stream):
    gpu.graph_launches += 1
    for work in gpu.graphs[executable]:
        gpu.stream(stream).enqueue(work)


@_driver_function(HANDLE)
def _destroy(graph):
    del gpu.graphs[graph]


libcuda = SimpleNamespace(
    cuStreamBeginCapture_v2=_begin_capture,
    cuStreamEndCapture=_end_capture,
    cuGraphInstantiateWithFlags=_instantiate,
    cuGraphLaunch=_launch,
    cuGraphDestroy=_destroy,
    cuGraphExecDestroy=_destroy,
)


def _install():
    from edgeproof.runtimes.tensorrt import cuda_graph

    cuda_graph.CDLL = {"libcuda.so.1": libcuda}.__getitem__
    if root := os.environ.get("STANDIN_BOARD"):
        board.ROOT = Path(root)


_install()
