"""Whether an engine computes what its graph says. A builder can get that wrong without any error."""

import io
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeproof.errors import StageError
from edgeproof.runtimes.interface import Floats


class Tolerance(NamedTuple):
    """The error that rounding may cause in one image's outputs is the sum of these two parts."""

    of_movement: float  # a share of how far the outputs move from image to image
    of_size: float  # a share of the outputs themselves, for a model whose outputs hardly move


# These are wide on purpose: other kernels round differently, and a sound engine must never be refused.
TOLERANCES = {"fp32": Tolerance(0.01, 1e-4), "fp16": Tolerance(0.15, 0.01), "int8": Tolerance(0.6, 0.05)}
WHAT_TO_DO = (
    "Nothing measured on it could be trusted, so it is not used. Choose another model, or another version of "
    "the runtime. `edgeproof doctor` on this device shows whether simple models are wrong too."
)


def require_same_as_graph(outputs: Floats, expected: Floats) -> None:
    if difference := _difference(outputs, expected, TOLERANCES["fp32"]):
        raise StageError(
            f"The fp32 engine is faulty: it disagrees with its own graph. {difference} {WHAT_TO_DO}"
        )


def require_same_at_each_batch_size(outputs: dict[int, Floats], precision: str) -> None:
    """Each of TensorRT's profiles has kernels of its own, and only the first one's accuracy is scored."""
    for size, found in outputs.items():
        if difference := _difference(found, outputs[1], TOLERANCES[precision]):
            raise StageError(
                f"The {precision} engine is faulty: in batches of {size}, it disagrees with itself in "
                f"batches of 1. {difference} Remove {size} from the target's batch_sizes, or choose another "
                "model."
            )


def graph_outputs(graph: Path, images: Floats) -> Floats:
    """What the graph says, by ONNX Runtime with its optimizations off.

    It runs in a process of its own, since some of its wheels abort on a Jetson whose cores are parked.
    """
    given = io.BytesIO()
    np.save(given, images)
    # It starts in "/" so that no file in the user's folder can shadow a module.
    command = [sys.executable, "-m", __name__, str(graph.absolute())]
    done = subprocess.run(command, input=given.getvalue(), capture_output=True, cwd="/", check=False)
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise StageError(f"ONNX Runtime could not run the graph (status {done.returncode}). {last_words}")
    outputs: Floats = np.load(io.BytesIO(done.stdout))
    return outputs


def _difference(found: Floats, expected: Floats, tolerance: Tolerance) -> str | None:
    errors = np.sqrt(np.square(found - expected).mean(axis=1))
    movement, size = (
        np.sqrt(np.square(part).mean()) for part in (expected - expected.mean(axis=0), expected)
    )
    allowed = tolerance.of_movement * movement + tolerance.of_size * size
    if errors.max() <= allowed:
        return None
    changed = (found.argmax(axis=1) != expected.argmax(axis=1)).sum()
    return (
        f"Its outputs are off by up to {errors.max():.3g}, where rounding explains {allowed:.3g}, and it "
        f"names another class for {changed} of {len(found)} sample images."
    )


def _main(graph: str) -> None:
    import onnxruntime

    from edgeproof.runtimes.interface import INPUT, as_logits
    from edgeproof.system.resources import granted_threads

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = granted_threads()
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    images, outputs = np.load(io.BytesIO(sys.stdin.buffer.read())), io.BytesIO()
    name = session.get_outputs()[0].name
    found = np.concatenate([session.run([name], {INPUT: image[None]})[0] for image in images])
    np.save(outputs, as_logits(found, name))
    sys.stdout.buffer.write(outputs.getvalue())


if __name__ == "__main__":
    _main(sys.argv[1])
