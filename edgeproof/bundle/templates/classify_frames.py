"""Classify pictures, folders of pictures, videos or a camera with the model beside this file.

    python classify.py photo.jpg folder clip.mp4     # on the CPU, with ONNX Runtime
    python classify.py --engine 0                    # camera 0, with model.engine on the GPU

It prints one line for each frame: where it came from, its class and the probability, separated by tabs.
"""

import argparse
import atexit
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeproof.study.application import as_input
from edgeproof.study.frames import fit

HERE = Path(__file__).resolve().parent


def read(path: str) -> Any:
    """Upright, in 8-bit BGR. None if it is not a picture."""
    return cv2.imread(path, cv2.IMREAD_COLOR)


def preprocess(frame: Any, settings: dict[str, Any]) -> Any:
    """A BGR frame as a batch of one. The graph does the normalizing."""
    return as_input(fit(frame, settings)[None], settings["application"])


def on_cpu() -> Callable[[Any], Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), providers=["CPUExecutionProvider"])
    return lambda images: session.run(["probabilities"], {"images": images})[0][0]


def on_gpu(n_classes: int) -> Callable[[Any], Any]:
    import pycuda.driver as cuda
    import tensorrt as trt

    cuda.init()
    gpu = cuda.Device(0).retain_primary_context()
    gpu.push()
    held: dict[str, Any] = {"logger": trt.Logger(trt.Logger.WARNING), "stream": cuda.Stream()}

    @atexit.register
    def release() -> None:
        while held:  # the newest first, since each needs those before it
            held.popitem()
        gpu.pop()

    held["runtime"] = trt.Runtime(held["logger"])
    held["engine"] = held["runtime"].deserialize_cuda_engine((HERE / "model.engine").read_bytes())
    if held["engine"] is None:
        sys.exit("model.engine was built for another GPU or TensorRT. README.md says how to build one here.")
    held["context"] = held["engine"].create_execution_context()

    def run(images: Any) -> Any:
        if "host" not in held:
            held["context"].set_input_shape("images", images.shape)
            held["host"] = [
                cuda.pagelocked_empty(images.shape, images.dtype),
                cuda.pagelocked_empty((1, n_classes), np.float32),
            ]
            held["device"] = [cuda.mem_alloc(buffer.nbytes) for buffer in held["host"]]
            for name, buffer in zip(("images", "probabilities"), held["device"], strict=True):
                held["context"].set_tensor_address(name, int(buffer))
        host, device, stream = held["host"], held["device"], held["stream"]
        np.copyto(host[0], images)
        cuda.memcpy_htod_async(device[0], host[0], stream)
        if not held["context"].execute_async_v3(stream.handle):
            sys.exit("TensorRT could not run model.engine.")
        cuda.memcpy_dtoh_async(host[1], device[1], stream)
        stream.synchronize()
        return host[1][0].copy()

    return run


def frames_of(source: str) -> Iterator[tuple[str, Any]]:
    if Path(source).is_dir():
        for path in sorted(str(path) for path in Path(source).rglob("*") if path.is_file()):
            if (frame := read(path)) is None:
                print(f"Skipped {path}: OpenCV cannot read it as a picture.", file=sys.stderr)
            else:
                yield path, frame
    elif Path(source).is_file() and (frame := read(source)) is not None:
        yield source, frame
    else:
        capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
        for number in itertools.count():
            grabbed, frame = capture.read()
            if not grabbed:
                break
            yield f"{source}#{number}", frame
        capture.release()
        if not number:
            sys.exit(f"Cannot read {source} as a picture, a folder, a video or a camera.")


def is_sure(probabilities: Any, rule: dict[str, Any]) -> bool:
    second, first = np.sort(probabilities)[-2:].tolist()
    return bool({"probability": first, "margin": first - second}[rule["score"]] >= rule["threshold"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", help="pictures, folders, videos, or a camera's number")
    parser.add_argument("--engine", action="store_true", help="run model.engine with TensorRT and pycuda")
    arguments = parser.parse_args()
    if arguments.engine and not (HERE / "model.engine").exists():
        sys.exit(
            "This bundle has no model.engine. Leave out --engine, or see README.md for how to build one."
        )
    classes = (HERE / "labels.txt").read_text("utf-8").splitlines()
    settings = json.loads((HERE / "preprocessing.json").read_bytes())
    rule = json.loads(path.read_bytes()) if (path := HERE / "threshold.json").exists() else None
    run = on_gpu(len(classes)) if arguments.engine else on_cpu()
    for source in arguments.sources:
        for name, frame in frames_of(source):
            probabilities = run(preprocess(frame, settings))
            answer = (
                classes[probabilities.argmax()] if not rule or is_sure(probabilities, rule) else "not sure"
            )
            print(name, answer, f"{probabilities.max():.4f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
