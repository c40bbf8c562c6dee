"""The part of `pycuda.driver` that edgeproof uses, on the stand-in GPU."""

import time
from types import SimpleNamespace

import numpy as np
from standin_gpu import Memory, gpu, require

device_attribute = SimpleNamespace(MULTIPROCESSOR_COUNT=16)
_initialized = False


class Error(Exception):
    pass


class MemoryError(Error):
    pass


def init():
    global _initialized
    _initialized = True


def get_driver_version():
    return 12060


class Device:
    def __init__(self, number):
        require(_initialized, "init() was not called")

    def name(self):
        return gpu.name

    def compute_capability(self):
        return 8, 7

    def total_memory(self):
        return 7620 << 20

    def get_attribute(self, attribute):
        return {device_attribute.MULTIPROCESSOR_COUNT: gpu.multiprocessors}[attribute]

    def retain_primary_context(self):
        return Context()


class Context:
    def push(self):
        gpu.contexts += 1

    @staticmethod
    def pop():
        gpu.pop_context()


class Stream:
    def __init__(self):
        gpu.need_context()
        self.handle, self.pending, self.captured = next(gpu.handles), [], None
        gpu.streams[self.handle] = self

    def enqueue(self, work):
        gpu.need_context()
        (self.pending if self.captured is None else self.captured).append(work)

    def synchronize(self):
        gpu.need_context()
        require(self.captured is None, "synchronized during a capture")
        pending, self.pending = self.pending, []
        for work in pending:
            work()


class Event:
    def __init__(self):
        gpu.need_context()
        self._at = None

    def record(self, stream):
        self._at = None
        stream.enqueue(lambda: setattr(self, "_at", time.perf_counter()))
        return self

    def time_since(self, start):
        require(None not in (self._at, start._at), "an event was read before synchronizing")
        return (self._at - start._at) * 1e3


class DeviceAllocation:
    def __init__(self, address):
        self._address = address

    def __int__(self):
        return self._address

    def free(self):
        gpu.need_context()
        require(not any(stream.pending for stream in gpu.streams.values()), "freed before synchronizing")
        require(gpu.memory.pop(self._address, None), "freed twice")


def mem_alloc(size):
    gpu.need_context()
    if size + sum(memory.bytes.size for memory in gpu.memory.values()) > gpu.capacity:
        raise MemoryError("cuMemAlloc failed: out of memory")
    address = next(gpu.handles)
    gpu.memory[address] = Memory(size)
    return DeviceAllocation(address)


def pagelocked_empty(shape, dtype):
    gpu.need_context()
    array = np.full(shape, 255 if dtype == np.uint8 else np.nan, dtype)
    gpu.pinned[next(gpu.handles)] = array
    return array


def memcpy_htod_async(dest, src, stream):
    _require_pinned(src)
    before = src.tobytes()

    def copy():
        require(src.tobytes() == before, "the input changed before synchronizing")
        gpu.at(int(dest)).write(src)

    stream.enqueue(copy)


def memcpy_dtoh_async(dest, src, stream):
    _require_pinned(dest)
    dest.fill(np.nan)
    stream.enqueue(lambda: np.copyto(dest, gpu.at(int(src)).read(dest.shape)))


def memcpy_dtod_async(dest, src, size, stream):
    stream.enqueue(lambda: gpu.at(int(dest)).write(gpu.at(int(src)).read((size,), np.uint8)))


def _require_pinned(array):
    require(array.flags.c_contiguous, "the buffer is not contiguous")
    require(
        any(np.may_share_memory(array, pinned) for pinned in gpu.pinned.values()), "the buffer is not pinned"
    )
