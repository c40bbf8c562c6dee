"""The peak memory of calibrating ResNet-50 at 224 px, beside that of ONNX Runtime's histogram calibrator.

    python benchmarks/calibration_memory.py DATA

DATA has a train/ folder of class folders. The weights are random, as memory does not depend on them.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx

from edgeproof.images.decode import decode
from edgeproof.quantize.calibration import calibrate
from edgeproof.quantize.graph import Array
from edgeproof.study.preprocessing import Preprocessing

BATCH = 2  # as `calibrate` takes them at this size
PREPROCESSING = Preprocessing(
    image_size=224, resize=256, interpolation="bilinear", mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)
)


def batches(data: Path, count: int) -> Iterator[Array]:
    paths = islice(cycle(sorted(data.glob("train/*/*"))), count)
    while some := list(islice(paths, BATCH)):
        yield PREPROCESSING.normalize(np.stack([PREPROCESSING.crop(decode(p.read_bytes())) for p in some]))


def export(model: Path, data: Path, count: int) -> None:
    from edgeproof.models.networks import NetworkSpec
    from edgeproof.training.export import export_network
    from edgeproof.training.inference import Inference

    spec = NetworkSpec(
        library="torchvision", architecture="resnet50", tag="", image_size=None, classes=list("abcde")
    )
    inference = Inference(spec.build(), 224, flip=False, scales=[1])
    onnx.save(export_network(inference, spec, PREPROCESSING, next(batches(data, count))).model, model)


def ours(model: Path, data: Path, count: int) -> None:
    calibrate(onnx.load(model), batches(data, count))


def stock(model: Path, data: Path, count: int) -> None:
    from onnxruntime import quantization

    feeds = ({"images": batch} for batch in batches(data, count))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    quantization.create_calibrator(
        model,
        augmented_model_path=str(model.with_name("augmented.onnx")),
        calibrate_method=quantization.CalibrationMethod.Percentile,
    ).collect_data(Reader())


def measure(work: Callable[[Path, Path, int], None], model: Path, data: Path, count: int) -> str:
    start = time.process_time()
    work(model, data, count)
    # getrusage would count the parent's memory too.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return f"{int(status['VmHWM'].split()[0]) * 1024 / 1e9:.2f} GB | {time.process_time() - start:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data

    def in_new_process(work: Callable[[Path, Path, int], None], model: Path, count: int) -> str:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, work, model, data, count).result()

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "resnet50.onnx")
        in_new_process(export, model, 2)
        cases = [("edgeproof", ours, 16), ("edgeproof", ours, 500), ("ONNX Runtime, percentile", stock, 16)]
        rows = [f"| {name} | {count} | {in_new_process(work, model, count)} |" for name, work, count in cases]
    print("| calibrator | images | peak memory | CPU seconds |", "| --- " * 4 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
