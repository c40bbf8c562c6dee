"""Builds and runs a tiny model in each precision with a study's own code, and checks it against numpy.

This runs as a process of its own, since a broken driver or wheel can take the process with it.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from edgeproof import runtimes
from edgeproof.cli.checkup.finding import Finding
from edgeproof.cli.checkup.tiny_model import pictures, tiny_model
from edgeproof.errors import EdgeproofError, StageError
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.interface import INPUT, BuildOptions, Floats, Runtime

# The largest error, as a share of how far the logits move from picture to picture.
TOLERANCES = {"fp32": 0.0005, "fp16": 0.02, "int8": 0.1}
BATCHES = (slice(0, 4), slice(4, 5), slice(5, 8))  # full, single and short: both of TensorRT's profiles


class Rehearsal:
    def __init__(self, runtime: Runtime, folder: Path) -> None:
        self.runtime, self.folder = runtime, folder
        self.model, self.images = tiny_model(), pictures(BATCHES[-1].stop)
        self.expected: Floats = np.asarray(ReferenceEvaluator(self.model).run(None, {INPUT: self.images}))[0]

    def findings(self) -> Iterator[Finding]:
        name = self.runtime.name
        for precision in TOLERANCES:
            try:
                yield self._build_and_run(precision)
            except EdgeproofError as error:
                yield Finding("failed", f"{name} {precision}", str(error))
        if name == "tensorrt" and (self.folder / "fp32").exists():
            try:
                yield Finding("ok", "tensorrt cuda graph", self._compare("fp32", cuda_graphs=True))
            except EdgeproofError as error:
                yield Finding(
                    "warning", "tensorrt cuda graph", f"Leave cuda_graphs off on this device. {error}"
                )

    def _build_and_run(self, precision: str) -> Finding:
        built = self.runtime.build(self._graph(precision), precision, BuildOptions(batch_sizes=(1, 4)))
        engine_file.write(self.folder / precision, built.header, built.payload)
        counts = Counter(layer.precision or "other" for layer in built.layers)
        layers = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        detail = f"{self._compare(precision)}; layers: {layers}"
        name = f"{self.runtime.name} {precision}"
        if built.emulated:
            return Finding("ok", name, f"{detail}; emulated here, so its speed says nothing")
        if not counts[precision]:
            return Finding(
                "warning", name, f"{detail}. No layer reports {precision}: expect no gain in speed."
            )
        return Finding("ok", name, detail)

    def _graph(self, precision: str) -> onnx.ModelProto:
        if precision != "int8":
            return to_fp16(self.model) if precision == "fp16" else self.model
        # Imported late: calibration loads ONNX Runtime, which TensorRT's other checks can do without.
        from edgeproof.quantize.calibration import calibrate
        from edgeproof.quantize.int8 import to_int8

        return to_int8(self.model, calibrate(self.model, [self.images]), self.runtime.name, method="minmax")

    def _compare(self, precision: str, cuda_graphs: bool = False) -> str:
        with self.runtime.load(self.folder / precision, threads=1, cuda_graphs=cuda_graphs) as engine:
            logits = np.concatenate([engine.infer(self.images[batch]) for batch in BATCHES])
        error = (
            np.abs(logits - self.expected).max() / np.abs(self.expected - self.expected.mean(axis=0)).max()
        )
        if error > TOLERANCES[precision]:
            raise StageError(
                f"Its outputs are {error:.2%} off the reference; {TOLERANCES[precision]:.2%} is allowed. "
                f"Do not trust {precision} results from this device, and report this output as a bug."
            )
        return f"{error:.3%} off the reference"


def _findings(name: str) -> Iterator[Finding]:
    runtime = runtimes.get(name)
    try:
        device = runtime.describe()
    except EdgeproofError as error:
        yield Finding("failed", name, str(error))
        return
    facts = ", ".join(
        f"{key} {value}" for key, value in device.identity.items() if value and value not in device.name
    )
    yield Finding("ok", name, f"{device.name}: {facts}")
    with tempfile.TemporaryDirectory() as folder:
        yield from Rehearsal(runtime, Path(folder)).findings()


def main() -> None:
    for finding in _findings(sys.argv[1]):
        with Path(sys.argv[2]).open("a") as report:
            print(json.dumps(finding), file=report)
