"""The files from which DeepStream and Triton load a model."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from edgeproof.metrics.rule import DecisionRule
from edgeproof.runtimes.interface import INPUT
from edgeproof.study.application import PROBABILITIES
from edgeproof.study.preprocessing import Preprocessing

CPU_BATCH = 16  # as many as ONNX Runtime is given when it is scored
_MODEL = "model_repository/classifier"


def nvinfer_can_apply(rule: DecisionRule | None) -> bool:
    """Its parser names the most likely class, if that one's probability is above a threshold."""
    return rule is None or (rule.score, rule.temperature) == ("probability", 1)


def nvinfer_files(view: Preprocessing, classes: Sequence[str], rule: DecisionRule | None) -> dict[str, bytes]:
    height, width = view.shape
    pads = int(view.crop_mode == "border")
    if nvinfer_can_apply(rule):
        # nvinfer answers above its threshold, and our rule answers at it too.
        above = np.nextafter(np.float32(rule.threshold), np.float32(0)) if rule else 0
        answering = f"classifier-threshold={above:.9g}"
    else:
        answering = (
            "# No label is attached: apply threshold.json to the attached tensor, as README.md says.\n"
            "output-tensor-meta=1\nclassifier-threshold=1"
        )
    config = f"""\
[property]
gie-unique-id=1
# There is no onnx-file on purpose: nvinfer's own build may choose other precisions than the graph sets.
model-engine-file=model.engine
labelfile-path=nvinfer_labels.txt
# The engine's first profile, which nvinfer uses, takes one frame.
batch-size=1
# A classifier, on whole frames.
network-type=1
process-mode=1
infer-dims=3;{height};{width}
output-blob-names={PROBABILITIES}
# RGB from 0 to 255. The graph normalizes.
model-color-format=0
net-scale-factor=1.0
offsets=0.0;0.0;0.0
# Bilinear, on the GPU. The default is the nearest pixel.
scaling-filter=1
scaling-compute-hw=1
maintain-aspect-ratio={pads}
symmetric-padding={pads}
# With process-mode=2, classify a tracked object again in every frame, and not only when it has grown.
secondary-reinfer-interval=0
{answering}
"""
    # All the names share one line, so a separator inside a name would shift every later label.
    labels = ";".join(" ".join(name.replace(";", ",").splitlines()) for name in classes)
    return {"nvinfer.txt": config.encode(), "nvinfer_labels.txt": f"{labels}\n".encode()}


def triton_files(
    view: Preprocessing, n_classes: int, bundle: Mapping[str, bytes], tensorrt: bool, fixed_batch: bool
) -> dict[str, bytes]:
    """With `fixed_batch`, the graph takes one image at a time, so Triton must not batch for it."""
    max_batch = 1 if tensorrt else CPU_BATCH
    profiles = json.loads(bundle["engine.json"])["profiles"] if "engine.json" in bundle else [max_batch]
    numbers = json.dumps([str(number) for number in range(len(profiles))])
    # Unless its profiles are listed, Triton uses only the first, which takes a batch of one.
    instance = f"kind: KIND_GPU profile: {numbers}" if tensorrt else "kind: KIND_CPU"
    (height, width), one = view.shape, [1] * fixed_batch
    dims = [*one, n_classes]
    config = f"""\
name: "classifier"
platform: "{"tensorrt_plan" if tensorrt else "onnxruntime_onnx"}"
max_batch_size: {0 if fixed_batch else profiles[-1]}
input [{{ name: "{INPUT}" data_type: TYPE_UINT8 dims: {[*one, height, width, 3]} }}]
output [{{ name: "{PROBABILITIES}" data_type: TYPE_FP32 dims: {dims} label_filename: "labels.txt" }}]
instance_group [{{ count: 1 {instance} }}]
"""
    files = {"config.pbtxt": config.encode(), "labels.txt": bundle["labels.txt"]}
    if "model.engine" in bundle:
        files["1/model.plan"] = bundle["model.engine"]
    else:
        files["1/model.onnx"] = bundle["model.onnx"]
    return {f"{_MODEL}/{name}": content for name, content in files.items()}
