"""Our pinned buffers, stream, events, CUDA graph and timing loop, on the GPU and without TensorRT.

In TensorRT's place is an engine that copies its input to its output, so every byte can be checked.
"""

from contextlib import closing
from types import SimpleNamespace

import numpy as np

from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import INPUT, OUTPUT
from edgeproof.runtimes.tensorrt import cuda
from edgeproof.runtimes.tensorrt.engine import TensorRTEngine
from edgeproof.runtimes.timing import loops

SHAPE, VALUES = (3, 64, 64), 3 * 64 * 64
HEADER = Header(
    runtime="tensorrt",
    identity={},
    precision="fp32",
    classes=[""] * VALUES,
    image_shape=SHAPE,
    preprocessing="{}",
    profiles=[8],
)


class Copier:
    """The calls that `TensorRTEngine` makes on TensorRT's module, runtime, engine and context."""

    DataType = SimpleNamespace(FLOAT="float")
    active_optimization_profile = 0

    def __init__(self, driver, cuda_graphs):
        self._driver, self._addresses = driver, {}
        self.engine = TensorRTEngine(self, driver, SimpleNamespace(logger=None), HEADER, cuda_graphs)

    def _itself(self, *_):
        return self

    Runtime = deserialize_cuda_engine = create_execution_context = _itself

    def get_tensor_dtype(self, name):
        return self.DataType.FLOAT

    def set_input_shape(self, name, shape):
        self._batch_size = shape[0]
        return True

    def get_tensor_shape(self, name):
        return self._batch_size, VALUES

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, handle):
        source, target, n_bytes = (
            self._addresses[INPUT],
            self._addresses[OUTPUT],
            4 * VALUES * self._batch_size,
        )
        self._driver.memcpy_dtod_async(target, source, n_bytes, self.engine._stream)
        return True


def check(cuda_graphs):
    random = np.random.default_rng(0)
    with cuda.current_context() as driver, closing(Copier(driver, cuda_graphs).engine) as engine:
        engine.open(b"")
        for size in (8, 1, 1, 3, 8):  # New pixels each time, so that a stale buffer shows.
            images = random.random((size, *SHAPE), np.float32)
            same = np.array_equal(engine.infer(images), images.reshape(size, -1))
            assert same, f"a batch of {size} came back changed"
        series = loops.take(loops.stepper(engine, images, 1), 300, 0, lambda last: None, needed_seconds=0)
    device_ms, total_ms = np.median(series.device_ms), np.median(series.total_ms)
    # Events resolve about half a microsecond, so on a fast GPU the copy may read as no time at all.
    assert 0 <= device_ms < total_ms, f"the events gave {device_ms} ms inside a pass of {total_ms} ms"
    return f"{device_ms:.3f} ms on the GPU and {total_ms:.3f} ms in all"


if __name__ == "__main__":
    gpu = cuda.identity()
    print(f"{gpu['gpu']}, compute capability {gpu['compute_capability']}, CUDA {gpu['cuda_driver']}.")
    print(f"Batches came back whole. One image: {check(False)}; as a CUDA graph, {check(True)}.")
