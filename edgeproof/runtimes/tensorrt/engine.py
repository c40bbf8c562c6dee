"""Runs a TensorRT plan: pinned buffers, one stream, one execution context."""

from bisect import bisect_left
from time import perf_counter
from typing import Any

import numpy as np

from edgeproof.errors import StageError
from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import INPUT, Engine, Floats, Pass
from edgeproof.runtimes.tensorrt.cuda_graph import CudaGraph
from edgeproof.runtimes.tensorrt.library import Log


class TensorRTEngine(Engine):
    """The GPU's context must be current from `open` to `close`."""

    scoring_batch = 1  # Each profile has its own kernels. These are the ones whose latency is judged.

    def __init__(self, trt: Any, cuda: Any, log: Log, header: Header, cuda_graphs: bool) -> None:
        super().__init__(header)
        self.max_batch = header.profiles[-1]
        self._trt, self._cuda, self._log = trt, cuda, log
        self._wants_graph = cuda_graphs
        self._graph: CudaGraph | None = None
        self._batch_size = 0  # that the execution context is set up for
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._stream: Any = None
        self._host: dict[str, Floats] = {}
        self._device: dict[str, Any] = {}
        self._events: list[Any] = []

    def open(self, plan: bytes) -> None:
        self._plan_bytes = len(plan)
        self._runtime = self._trt.Runtime(self._log.logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise self._log.failure("load the engine")
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise self._log.failure("create an execution context")
        self._stream = self._cuda.Stream()
        self._events = [self._cuda.Event(), self._cuda.Event()]
        ends = (
            (INPUT, self.header.image_shape, self.input_type),
            (self.output, (len(self.classes),), "float32"),
        )
        for name, shape, kind in ends:
            wanted = self._trt.DataType.UINT8 if kind == "uint8" else self._trt.DataType.FLOAT
            if self._engine.get_tensor_dtype(name) != wanted:
                raise StageError(f'The graph\'s "{name}" must be {kind}, whatever the precision inside it.')
            self._host[name] = self._cuda.pagelocked_empty((self.max_batch, *shape), np.dtype(kind))
            self._device[name] = self._cuda.mem_alloc(self._host[name].nbytes)

    def close(self) -> None:
        """Frees everything, each object before the one that it depends on."""
        try:
            if self._stream is not None:
                self._stream.synchronize()
        finally:
            self._drop_graph()
            self._context = None
            self._engine = None
            self._runtime = None
            while self._device:
                self._device.popitem()[1].free()
            self._host, self._events, self._stream = {}, [], None

    def run(self, batch: Floats) -> Pass:
        size, cuda, stream = len(batch), self._cuda, self._stream
        images, logits = self._host[INPUT][:size], self._host[self.output][:size]
        np.copyto(images, batch)  # Not timed: a product would normalize straight into the pinned buffer.
        if size != self._batch_size:
            self._prepare(size)
        began, ended = self._events

        start = perf_counter()
        cuda.memcpy_htod_async(self._device[INPUT], images, stream)
        began.record(stream)
        launch = perf_counter()
        if self._graph:
            self._graph.launch()
        else:
            self._enqueue()
        enqueue_ms = (perf_counter() - launch) * 1e3
        ended.record(stream)
        cuda.memcpy_dtoh_async(logits, self._device[self.output], stream)
        stream.synchronize()
        total_ms = (perf_counter() - start) * 1e3
        return Pass(logits, total_ms, ended.time_since(began), enqueue_ms)

    def device_bytes(self) -> int:
        """The plan, the two buffers, and scratch space: a context allocates that of the largest profile."""
        scratch: int = self._engine.device_memory_size_v2
        return self._plan_bytes + scratch + sum(buffer.nbytes for buffer in self._host.values())

    def layer_report(self) -> str:
        """The layers for a batch of one. The inspector shows their types only if it has a context."""
        self._prepare(1)
        inspector = self._engine.create_engine_inspector()
        inspector.execution_context = self._context
        return str(inspector.get_engine_information(self._trt.LayerInformationFormat.JSON))

    def _prepare(self, size: int) -> None:
        self._drop_graph()
        self._batch_size = 0
        profile = bisect_left(self.header.profiles, size)
        if not (
            (
                profile == self._context.active_optimization_profile
                or self._context.set_optimization_profile_async(profile, self._stream.handle)
            )
            and self._context.set_input_shape(INPUT, (size, *self.header.image_shape))
            and all(self._context.set_tensor_address(name, int(at)) for name, at in self._device.items())
        ):
            raise self._log.failure(f"prepare for a batch of {size}")
        # TensorRT is not told a buffer's size, and would overrun a short one without a word.
        produced = tuple(self._context.get_tensor_shape(self.output))
        if produced != (size, len(self.classes)):
            raise StageError(
                f"The engine's logits have the shape {produced}, not {(size, len(self.classes))}."
            )
        if self._wants_graph:
            # TensorRT puts off some of a new shape's set-up until the next run, and that cannot be captured.
            self._cuda.memcpy_htod_async(self._device[INPUT], self._host[INPUT][:size], self._stream)
            self._enqueue()
            self._stream.synchronize()
            self._graph = CudaGraph(self._stream.handle, self._enqueue)
        self._batch_size = size

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream.handle):
            raise self._log.failure("run the engine")

    def _drop_graph(self) -> None:
        if self._graph:
            self._graph.close()
            self._graph = None
