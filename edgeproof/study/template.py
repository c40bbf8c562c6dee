"""The study files that `init` and `find` write."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

_TEMPLATE = """\
# {classes} classes. Images: {counts}.
name: {name}

dataset:
  path: {path}  # relative to this file
  on_leak: stop  # identical images across splits: stop | drop (keeps the test copy) | keep

# `edgeproof weights NAME` shows what a name resolves to. Pretrained weights are downloaded on first use.
models:
  - {{name: resnet18, weights: "timm:resnet18.a1_in1k"}}
  # - {{name: resnet50, weights: "torchvision:resnet50/IMAGENET1K_V2"}}
  # - {{name: mobilenet, weights: "timm:mobilenetv2_100.ra_in1k"}}

# Each model is trained once per config and seed. Without image_size, the weights' own size is used.
configs:
{training}

# Each target gets its own verdict. The first is the one to ship on.
targets:
  # - {{name: orin, runtime: tensorrt, pool: jetson, precisions: [fp32, fp16, int8], batch_sizes: [1, 4]}}
  - {{name: cpu, runtime: onnxruntime, precisions: [{precisions}]}}

calibration: {{images: {calibration}, method: auto}}  # INT8 ranges come from training images only

# What a candidate must meet. Accuracies are fractions.
{requirements}
# baseline: resnet18  # what ships today: it is kept unless another beats it by min_gain
# min_gain: 0.005
"""
_TRAINED = """\
  - {name: light, epochs: 5, augment: light, image_size: 128}
  # - {name: strong, epochs: 20, augment: strong}
seeds: [0, 1, 2]  # three or more can tell a real lead from luck"""
_UNTRAINED = """\
  - {name: as-is, epochs: 0}  # with no training images, the weights are evaluated as they are
seeds: [0]"""
_SEARCH = """\
# `edgeproof find` wrote this file, and may write it again. To change it, delete this line.
name: {name}

dataset:
  path: {path}  # relative to this file
  on_leak: drop  # of an image that is in two splits, the test copy stays

search: {{minutes: {minutes:g}}}  # a larger budget goes on from a smaller one

# The first target is the one to ship on.
targets:
  - {target}

{requirements}
"""


def study_name(data: Path) -> str:
    data = data.resolve()
    return re.sub(r"[^\w.+-]+", "-", data.stem if data.is_file() else data.name).strip(".+-")[:64] or "study"


def starter_study(
    data: Path, to: Path, classes: int, counts: Mapping[str, int], needs: Mapping[str, float] = {}
) -> str:
    train = counts.get("train", 0)
    return _TEMPLATE.format(
        classes=classes,
        counts=", ".join(f"{count:,} {split}" for split, count in counts.items() if count),
        name=_text(study_name(data)),
        path=_path(data, to),
        training=_TRAINED if train else _UNTRAINED,
        precisions="fp32, int8" if train else "fp32",
        calibration=min(500, train or 500),
        requirements=_requirements(needs),
    )


def search_study(
    data: Path, to: Path, name: str, minutes: float, needs: Mapping[str, float], ssh: str | None
) -> str:
    target = f"{{name: jetson, runtime: tensorrt, ssh: {_text(ssh)}}}" if ssh else "{name: cpu}"
    return _SEARCH.format(
        name=_text(name),
        path=_path(data, to),
        minutes=minutes,
        target=target,
        requirements=_requirements(needs),
    )


def is_from_find(text: bytes) -> bool:
    return text.startswith(_SEARCH.partition("\n")[0].encode())


def _requirements(needs: Mapping[str, float]) -> str:
    written = ", ".join(f"{key}: {value}" for key, value in needs.items())
    return f"requirements: {{{written}}}" if needs else "# requirements: {top1: 0.90, p99_ms: 30}"


def _path(data: Path, to: Path) -> str:
    path = os.path.relpath(data.resolve(), to.absolute().parent.resolve())
    return _text(str(data.resolve()) if path.startswith("../../") else f"./{path}")


def _text(value: str) -> str:
    """A JSON string is a YAML string, so that a folder named 2024 or "a: b" stays text."""
    return json.dumps(value, ensure_ascii=False)
