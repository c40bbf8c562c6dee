"""Builds and runs tiny models in each precision with a study's own code, and checks them against numpy.

For this machine it runs as a process of its own, since a broken driver or wheel can take the process with it.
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

from edgeproof.doctor.diagnosis import Diagnosis
from edgeproof.doctor.tiny_model import PREPROCESSING, crops, tiny_model, tiny_transformer
from edgeproof.errors import EdgeproofError, StageError
from edgeproof.images.packs import PackIndex
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.interface import INPUT, Floats
from edgeproof.runtimes.rig import Rig
from edgeproof.study.target import Target, Timing
from edgeproof.system.hashing import hash_file

# The largest error, as a share of how far the logits move from picture to picture.
TOLERANCES = {"fp32": 0.0005, "fp16": 0.02, "int8": 0.1}
PROFILES, BATCH_SIZES = [1, 4], [4, 1, 3]  # full, single and short batches
PICTURES, WORKSPACE_MB = 8, 1024
TIMING = Timing(timings=300, min_seconds=0.5, max_warmup_seconds=2, frame_size=(64, 48))
# Our timing and trtexec's agree if they differ by less than either of these.
SAME_SHARE, SAME_MS = 0.25, 0.05


class TinyEngines:
    """One model on one rig. The rig must find files by their hashes in `folder`."""

    def __init__(self, rig: Rig, folder: Path, model: onnx.ModelProto, title: str) -> None:
        self.rig, self.folder, self.model, self.title = rig, folder, model, title
        self.images = PREPROCESSING.normalize(crops(PICTURES))
        self.expected: Floats = np.asarray(ReferenceEvaluator(model).run(None, {INPUT: self.images}))[0]
        np.save(shard := folder / "shard.npy", crops(PICTURES))
        index = PackIndex(preprocessing=PREPROCESSING, images=[], shards=[hash_file(shard)])
        shard.replace(folder / index.shards[0])
        self.pack = folder / "pack"
        self.pack.write_bytes(index.model_dump_json().encode())

    def engine(self, precision: str) -> Path:
        return self.folder / f"{self.title} {precision}"

    def precisions(self) -> Iterator[Diagnosis]:
        for precision in TOLERANCES:
            try:
                yield self._build_and_run(precision)
            except EdgeproofError as error:
                yield Diagnosis("failed", f"{self.title} {precision}", str(error))

    def cuda_graph(self) -> Diagnosis:
        name = f"{self.title} cuda graph"
        try:
            return Diagnosis("ok", name, self._compare("fp32", cuda_graphs=True))
        except EdgeproofError as error:
            return Diagnosis("warning", name, f"Leave cuda_graphs off on this device. {error}")

    def compare_with_trtexec(self) -> Diagnosis:
        engine, target = self.engine("fp32"), Target(name="doctor", runtime="tensorrt", timing=TIMING)
        try:
            theirs = self.rig.time_with_trtexec(engine, TIMING.timings)
            if theirs is None:
                return Diagnosis(
                    "absent",
                    "trtexec",
                    "It would check our timing loop. Run `sudo apt install libnvinfer-bin`.",
                )
            ours = self.rig.time(engine, self.pack, target).loops[0].figures
        except EdgeproofError as error:
            return Diagnosis("warning", "trtexec", str(error))
        detail = (
            f"median GPU time: ours {ours['device_p50_ms']:.3f} ms, trtexec's {theirs.compute_ms:.3f} ms; "
            f"with the copies: ours {ours['p50_ms']:.3f} ms, trtexec's {theirs.latency_ms:.3f} ms"
        )
        facts = {"ours": ours, "trtexec": theirs._asdict()}
        if abs(ours["device_p50_ms"] - theirs.compute_ms) <= max(SAME_SHARE * theirs.compute_ms, SAME_MS):
            return Diagnosis("ok", "trtexec", detail, facts)
        advice = (
            "Lock the clocks with `sudo jetson_clocks`. If they still differ, report this output as a bug."
        )
        return Diagnosis("warning", "trtexec", f"{detail}. The GPU times differ. {advice}", facts)

    def _build_and_run(self, precision: str) -> Diagnosis:
        graph = self.folder / "graph"
        graph.write_bytes(self._graph(precision).SerializeToString())
        built = self.rig.build(graph, precision, PROFILES, WORKSPACE_MB)
        engine_file.write(self.engine(precision), built.header, built.payload)
        name, facts = f"{self.title} {precision}", {"layers": built.layers, "build_log": built.log}
        try:
            agreement = self._compare(precision)
        except EdgeproofError as error:
            return Diagnosis("failed", name, str(error), facts)
        counts = Counter(layer.precision or "other" for layer in built.layers)
        detail = f"{agreement}; layers: " + ", ".join(
            f"{count} {kind}" for kind, count in counts.most_common()
        )
        if built.emulated:
            return Diagnosis("ok", name, f"{detail}; emulated here, so its speed says nothing", facts)
        if not counts[precision]:
            return Diagnosis(
                "warning", name, f"{detail}. No layer reports {precision}: expect no gain in speed.", facts
            )
        return Diagnosis("ok", name, detail, facts)

    def _graph(self, precision: str) -> onnx.ModelProto:
        if precision != "int8":
            return to_fp16(self.model) if precision == "fp16" else self.model
        # Imported late: calibration loads ONNX Runtime, which TensorRT's other checks can do without.
        from edgeproof.quantize.calibration import calibrate
        from edgeproof.quantize.int8 import to_int8

        return to_int8(self.model, calibrate(self.model, [self.images]), self.rig.runtime, method="minmax")

    def _compare(self, precision: str, cuda_graphs: bool = False) -> str:
        found = list(
            self.rig.outputs_by_batch_size(self.engine(precision), self.pack, BATCH_SIZES, cuda_graphs)
        )
        movement = np.abs(self.expected - self.expected.mean(axis=0)).max()
        error = np.abs(np.stack(found) - self.expected).max() / movement
        if error > TOLERANCES[precision]:
            raise StageError(
                f"Its outputs are {error:.2%} off the reference; {TOLERANCES[precision]:.2%} is allowed. "
                f"Do not trust {precision} results of such a model on this device, and report this output "
                "as a bug."
            )
        return f"{error:.3%} off the reference"


def checks(rig: Rig, folder: Path) -> Iterator[Diagnosis]:
    name = rig.runtime
    try:
        device = rig.describe()
    except EdgeproofError as error:
        yield Diagnosis("failed", name, str(error))
        return
    facts = (f"{key} {value}" for key, value in device.identity.items() if value and value not in device.name)
    yield Diagnosis("ok", name, f"{device.name}: {', '.join(facts)}", device.model_dump())
    plain = TinyEngines(rig, folder, tiny_model(), name)
    yield from plain.precisions()
    if name != "tensorrt":
        return
    # A board that gets this one wrong can still run convolutional networks.
    for check in TinyEngines(rig, folder, tiny_transformer(), "tensorrt attention").precisions():
        yield check._replace(status="warning") if check.status == "failed" else check
    if plain.engine("fp32").exists():
        yield plain.cuda_graph()
        yield plain.compare_with_trtexec()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for check in checks(Rig(sys.argv[1], Path(folder).joinpath), Path(folder)):
            with Path(sys.argv[2]).open("a") as report:
                print(json.dumps(check), file=report)
