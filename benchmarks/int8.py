"""Our INT8 graphs beside stock ONNX Runtime's: accuracy kept, speed, and the cost of making them.

    python benchmarks/int8.py DATA MODEL.onnx [MODEL.onnx ...]

DATA has train/, val/ and test/ class folders. Each model is the FP32 graph of one seed, as written by
`edgeproof export --precision fp32`. Times are CPU time, on one thread.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from edgeproof.images.decode import decode
from edgeproof.images.manifest import Item
from edgeproof.images.sampling import spread_over_classes
from edgeproof.quantize.calibration import calibrate
from edgeproof.quantize.fidelity import SAMPLE_IMAGES, SampleImages, spread
from edgeproof.quantize.graph import Array
from edgeproof.quantize.int8 import Quantizer
from edgeproof.quantize.search import search
from edgeproof.quantize.session import batch_size, open_session
from edgeproof.study.preprocessing import Preprocessing

TENSORRT = "edgeproof, TensorRT graph"


def load(
    folder: Path, classes: list[str], preprocessing: Preprocessing, count: int | None = None
) -> SampleImages:
    items = [
        Item(path=str(path), label=path.parent.name, sha256=str(path.relative_to(folder)))
        for path in sorted(folder.glob("*/*"))
    ]
    items = spread_over_classes(items, count, seed=0) if count else items
    crops = np.stack([preprocessing.crop(decode(Path(item.path).read_bytes())) for item in items])
    return SampleImages(
        crops, preprocessing.normalize, np.array([classes.index(item.label) for item in items])
    )


def batches(images: SampleImages) -> Iterator[Array]:
    size = batch_size(*images.crops.shape[1:3])
    return (images.normalize(images.crops[at : at + size]) for at in range(0, len(images.crops), size))


def stock(model: onnx.ModelProto, images: SampleImages) -> tuple[onnx.ModelProto, str]:
    """As its documentation advises for a CPU: Q/DQ, uint8 activations, per-channel int8 weights, min-max."""
    from onnxruntime import quantization

    feeds = ({"images": batch} for batch in batches(images))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        uint8 = quantization.QuantType.QUInt8
        quantization.quantize_static(source, result, Reader(), per_channel=True, activation_type=uint8)
        return onnx.load(result), "minmax"


def ours(
    model: onnx.ModelProto, images: SampleImages, val: SampleImages, runtime: str
) -> tuple[onnx.ModelProto, str]:
    quantizer = Quantizer(model, calibrate(model, batches(images)), runtime)
    outcome = search(quantizer, val, partial(batches, images))
    chosen = outcome.chosen
    return outcome.model, (
        f"{chosen.method}, trial {len(outcome.trials)}, {chosen.int8_share:.1%} of MACs in INT8, "
        f"estimated {chosen.fidelity.fp32_kept:.2%}"
    )


def speed_up(fp32: onnx.ModelProto, int8: onnx.ModelProto, image: Array) -> float:
    """The ratio of median batch-1 times, in alternating rounds."""
    sessions = [open_session(fp32), open_session(int8)]
    seconds: list[list[float]] = [[], []]
    for _ in range(5):
        for session, times in zip(sessions, seconds, strict=True):
            for _ in range(20):
                start = time.process_time()
                session.run(None, {"images": image})
                times.append(time.process_time() - start)
    return float(np.median(seconds[0]) / np.median(seconds[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    logging.disable(logging.WARNING)

    metadata = {entry.key: entry.value for entry in onnx.load(arguments.models[0]).metadata_props}
    form = json.loads(metadata["classes"]), Preprocessing.model_validate_json(metadata["preprocessing"])
    images = load(arguments.data / "train", *form, count=500)
    val, test = (load(arguments.data / split, *form) for split in ("val", "test"))
    assert val.labels is not None
    rows = spread(len(val.crops), SAMPLE_IMAGES)
    val = SampleImages(val.crops[rows], val.normalize, val.labels[rows])
    makers: dict[str, Callable[[onnx.ModelProto], tuple[onnx.ModelProto, str]]] = {
        "stock quantize_static": partial(stock, images=images),
        "edgeproof, ONNX Runtime graph": partial(ours, images=images, val=val, runtime="onnxruntime"),
        TENSORRT: partial(ours, images=images, val=val, runtime="tensorrt"),
    }

    figures = defaultdict(list)
    for path in arguments.models:
        fp32 = onnx.load(path)
        expected = test.logits(fp32, integer_kernels=False).argmax(axis=1)
        fp32_top1 = np.mean(expected == test.labels)
        print(f"{path.name}: FP32 top-1 {fp32_top1:.2%}")
        for name, make in makers.items():
            start = time.process_time()
            int8, how = make(fp32)
            seconds = time.process_time() - start
            answers = test.logits(int8, integer_kernels=name != TENSORRT).argmax(axis=1)
            top1 = np.mean(answers == test.labels)
            faster = np.nan if name == TENSORRT else speed_up(fp32, int8, test.normalize(test.crops[:1]))
            figures[name].append((top1, top1 / fp32_top1, np.mean(answers == expected), faster, seconds))
            print(f"  {name}: {top1:.2%} ({how})", flush=True)

    print("\n| graph | top-1 | of FP32's | agrees with FP32 | speed-up | CPU seconds to make |")
    print("| --- " * 6 + "|")
    for name, seeds in figures.items():
        top1, kept, agreement, faster, seconds = np.mean(seeds, axis=0)
        speed = "" if np.isnan(faster) else f"{faster:.2f}"
        print(f"| {name} | {top1:.2%} | {kept:.2%} | {agreement:.1%} | {speed} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
