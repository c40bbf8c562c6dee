"""TensorRT behind the runtime interface."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import BuildOptions, Built, Device, Runtime
from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.tensorrt import cuda, layers, library
from edgeproof.runtimes.tensorrt.builder import build_plan
from edgeproof.runtimes.tensorrt.engine import TensorRTEngine
from edgeproof.system.hashing import hash_json

if TYPE_CHECKING:
    import onnx


class TensorRT(Runtime):
    name = "tensorrt"

    def describe(self) -> Device:
        identity = {"tensorrt": library.load().__version__, **cuda.identity()}
        board = Board()
        if not board.is_jetson():
            return Device(name=identity["gpu"], identity=identity, state=board.state())
        if release := board.release():
            identity["jetson_linux"] = release
        return Device(name=board.model() or identity["gpu"], identity=identity, state=board.state())

    def build(self, model: onnx.ModelProto, precision: str, options: BuildOptions) -> Built:
        header = self._header(model, precision, profiles=list(options.batch_sizes))
        trt = library.load()
        log = library.shared_log(trt)
        log.clear()
        folder = options.cache_folder
        timing_cache = folder / f"{hash_json(header.identity)[:16]}.timings" if folder else None
        with cuda.current_context():
            plan = build_plan(trt, log, model.SerializeToString(), options, timing_cache)
        builders_log = log.text()
        with self._open(header, plan, threads=None, cuda_graphs=False) as engine:
            report = engine.layer_report()
        return Built(
            header=header,
            payload=plan,
            # The builder picks kernels by timing them, so no two plans can be assumed to be equally fast.
            shape=hashlib.sha256(plan).hexdigest(),
            layers=layers.parse(report),
            log=builders_log,
        )

    @contextmanager
    def _open(
        self, header: Header, payload: bytes, threads: int | None, cuda_graphs: bool
    ) -> Iterator[TensorRTEngine]:
        trt = library.load()
        log = library.shared_log(trt)
        log.clear()
        with (
            cuda.current_context() as driver,
            closing(TensorRTEngine(trt, driver, log, header, cuda_graphs)) as engine,
        ):
            engine.open(payload)
            del payload
            yield engine
