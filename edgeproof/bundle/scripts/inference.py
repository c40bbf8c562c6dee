"""Running a bundle's model, and turning its outputs into an answer. The scripts and `load` share this."""

import atexit
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edgeproof.metrics.decision import decide


def on_cpu(graph: Path, output: int = 0) -> Callable[[Any], Any]:
    """A function from a batch of one to its outputs, with ONNX Runtime. Output 1 of maps.onnx is its maps."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(str(graph), providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[output][0]


def on_gpu(engine: Path, output: str, n_classes: int) -> Callable[[Any], Any]:
    """The same with TensorRT."""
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
    held["engine"] = held["runtime"].deserialize_cuda_engine(engine.read_bytes())
    if held["engine"] is None:
        sys.exit(
            f"{engine.name} was built for another GPU or TensorRT. README.md says how to build one here."
        )
    held["context"] = held["engine"].create_execution_context()

    def run(images: Any) -> Any:
        if "host" not in held:
            held["context"].set_input_shape("images", images.shape)
            held["host"] = [
                cuda.pagelocked_empty(images.shape, images.dtype),
                cuda.pagelocked_empty((1, n_classes), np.float32),
            ]
            held["device"] = [cuda.mem_alloc(buffer.nbytes) for buffer in held["host"]]
            for name, buffer in zip(("images", output), held["device"], strict=True):
                held["context"].set_tensor_address(name, int(buffer))
        host, device, stream = held["host"], held["device"], held["stream"]
        np.copyto(host[0], images)
        cuda.memcpy_htod_async(device[0], host[0], stream)
        if not held["context"].execute_async_v3(stream.handle):
            sys.exit(f"TensorRT could not run {engine.name}.")
        cuda.memcpy_dtoh_async(host[1], device[1], stream)
        stream.synchronize()
        return host[1][0].copy()

    return run


def answer(outputs: Any, settings: dict[str, Any], rule: dict[str, Any] | None) -> tuple[int, str, Any]:
    """For one frame's outputs: the class to name, the decision, and the probability of each class.

    The decision is "pass", "reject" or "review" in an inspection, and otherwise "answer" or "not_sure".
    """
    if not np.isfinite(outputs).all():
        raise ValueError("the model's outputs hold NaN or infinity")
    is_probability = settings.get("application")
    logits = np.log(np.maximum(outputs, np.finfo(np.float32).tiny)) if is_probability else outputs
    weights = np.exp((logits - logits.max()) / (rule["temperature"] if rule else 1))
    columns, decisions = decide(logits[None], rule)[:2] if rule else ([logits.argmax()], ["answer"])
    return int(columns[0]), str(decisions[0]), weights / weights.sum()
