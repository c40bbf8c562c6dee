"""edgeproof's p50 beside that of a bare loop around the same ONNX Runtime model, measured in turn.

python benchmarks/timing_overhead.py [MODEL.onnx]

The model is one that `edgeproof export` wrote. Without one it is doctor's tiny model, on which any overhead
of ours weighs most. The exit status is 1 if the two differ by more than 5%.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from edgeproof import runtimes
from edgeproof.doctor.tiny_model import tiny_model
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.interface import BuildOptions, Floats
from edgeproof.runtimes.timing.measure import measure
from edgeproof.study.target import Target, Timing


def bare_p50(graph: bytes, image: Floats, threads: int, timings: int) -> float:
    import onnxruntime  # after edgeproof, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    milliseconds = []
    for _ in range(100 + timings):
        start = time.perf_counter()
        session.run(None, {"images": image})
        milliseconds.append((time.perf_counter() - start) * 1e3)
    return statistics.median(milliseconds[100:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--timings", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()

    runtime = runtimes.get("onnxruntime")
    built = runtime.build(
        onnx.load(arguments.model) if arguments.model else tiny_model(), "fp32", BuildOptions()
    )
    images = np.random.default_rng(0).normal(size=(16, *built.header.image_shape)).astype(np.float32)
    target = Target(name="cpu", threads=arguments.threads, timing=Timing(timings=arguments.timings))
    print(f"{runtime.describe().name}, threads: {arguments.threads}\nbare ms  ours ms  ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        engine = Path(folder, "engine")
        engine_file.write(engine, built.header, built.payload)
        for _ in range(arguments.turns):
            bare = bare_p50(built.payload, images[:1], arguments.threads, arguments.timings)
            ours = measure(engine, target, images, lambda *_: None)[0].figures()["p50_ms"]
            ratios.append(ours / bare)
            print(f"{bare:7.3f}  {ours:7.3f}  {ours / bare:.3f}")
    print(f"median ratio: {statistics.median(ratios):.3f}")
    return int(abs(statistics.median(ratios) - 1) > 0.05)


if __name__ == "__main__":
    sys.exit(main())
