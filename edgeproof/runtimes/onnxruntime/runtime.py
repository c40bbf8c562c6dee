"""ONNX Runtime's CPU provider. Its engine is the ONNX graph itself, optimized each time it is loaded."""

from __future__ import annotations

import platform
import tempfile
from contextlib import AbstractContextManager, nullcontext
from importlib import metadata
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from edgeproof.errors import StageError
from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import INPUT, BuildOptions, Built, Device, Engine, Floats, Pass, Runtime
from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.onnxruntime import cpu
from edgeproof.system import resources

if TYPE_CHECKING:
    import onnx

ERRORS_ONLY = 3
# Each of these installs the module `onnxruntime`.
DISTRIBUTIONS = ("onnxruntime", "onnxruntime-gpu")


class OnnxRuntime(Runtime):
    name = "onnxruntime"

    def describe(self) -> Device:
        board = Board()
        chip = (board.model() if board.is_jetson() else None) or cpu.name()
        return Device(
            name=f"{chip} (CPU)",
            identity={
                "cpu": chip,
                "architecture": platform.machine(),
                "cpu_features": cpu.features(),
                "onnxruntime": _version(),
            },
            state={"cores": str(resources.cores()), **board.state()},
        )

    def build(self, model: onnx.ModelProto, precision: str, options: BuildOptions) -> Built:
        import onnx

        from edgeproof.runtimes.onnxruntime import graph

        payload = model.SerializeToString()
        with tempfile.TemporaryDirectory() as folder:
            optimized = Path(folder, "optimized.onnx")
            _session(payload, threads=1, save_to=optimized)
            layers = graph.layers(onnx.load(optimized))
        return Built(
            header=self._header(model, precision, profiles=[]),
            payload=payload,
            shape=graph.shape_digest(model),
            layers=layers,
            log="",
            emulated=graph.emulates(precision, layers),
        )

    def _open(
        self, header: Header, payload: bytes, threads: int | None, cuda_graphs: bool
    ) -> AbstractContextManager[Engine]:
        return nullcontext(OnnxEngine(header, _session(payload, threads or resources.cores())))


class OnnxEngine(Engine):
    def __init__(self, header: Header, session: Any) -> None:
        super().__init__(header)
        self._session = session
        # A CPU gains nothing from more than 16, and memory grows with it. A user's graph may be fixed at 1.
        self.max_batch = self.scoring_batch = 1 if session.get_inputs()[0].shape[0] == 1 else 16

    def run(self, batch: Floats) -> Pass:
        outputs, feed = [self.output], {INPUT: batch}
        try:
            start = perf_counter()
            logits = self._session.run(outputs, feed)
            milliseconds = (perf_counter() - start) * 1e3
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
            raise StageError(f"ONNX Runtime failed on a batch of {len(batch)}: {error}") from error
        return Pass(logits[0], milliseconds, milliseconds)


def _version() -> str:
    # Read, not imported: describing a machine must be quick, and must not be able to crash.
    for name in DISTRIBUTIONS:
        for distribution in metadata.distributions(name=name):
            return distribution.version
    raise StageError("ONNX Runtime is not installed. Run `pip install onnxruntime`.")


def _session(payload: bytes, threads: int, save_to: Path | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    # Left to itself it pins a thread to every core, even those that a container or a power mode forbids.
    options.intra_op_num_threads = threads
    if save_to:
        options.optimized_model_filepath = str(save_to)
    # From a file, because a session that is given bytes holds on to them: the weights would count twice.
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "model.onnx")
        graph.write_bytes(payload)
        try:
            return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise StageError(f"ONNX Runtime {_version()} cannot load this graph: {error}") from error
