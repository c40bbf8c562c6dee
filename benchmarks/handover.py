"""Whether a bundle's README is enough to reproduce its verdict, and whether its self-test names mistakes.

python benchmarks/handover.py BUNDLE DATA

BUNDLE comes from `edgeproof export --application`, and DATA is the folder of images that its run read.
This script imports nothing of edgeproof: it runs the README's own steps with OpenCV and ONNX Runtime.
"""

import csv
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

Prepare = Callable[[Path], np.ndarray]


def following(steps: str) -> Prepare:
    def prepare(path: Path) -> np.ndarray:
        exec(steps, names := {"cv2": cv2, "np": np, "path": str(path)})
        return names["images"]

    return prepare


def mistakes(steps: str, shape: list[int]) -> dict[str, Prepare]:
    right, last = following(steps), shape[-1] == 3
    height, width = shape[1:3] if last else shape[2:]
    read = "cv2.imread(path)"
    made = {
        "channels swapped": following(steps.replace(read, f"{read}[..., ::-1].copy()")),
        "INTER_CUBIC": following(re.sub(r"INTER_\w+", "INTER_CUBIC", steps)),
        "divided by 255": lambda path: right(path).astype(np.float32) / 255,
        "the other layout": lambda path: right(path).transpose((0, 3, 1, 2) if last else (0, 2, 3, 1)),
    }
    if "top" in steps:
        stretched = f"cv2.resize({read}, ({width}, {height}), interpolation=cv2.INTER_AREA)"
        unframed = [f"frame = {stretched}", steps.splitlines()[-1]]
        made["no crop"] = following("\n".join(unframed))
    return made


def selftest(bundle: Path, prepare: Prepare) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for picture in bundle.glob("selftest/*.png"):
            np.save(Path(folder, picture.stem), np.ascontiguousarray(prepare(picture)))
        command = [sys.executable, bundle / "selftest.py", folder]
        lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
    return ", ".join(line.partition(":")[0] for line in lines)


def main(bundle: Path, data: Path) -> None:
    steps = re.findall(r"```python\n(.*?)```", (bundle / "README.md").read_text("utf-8"), re.DOTALL)[0]
    labels = (bundle / "labels.txt").read_text("utf-8").splitlines()
    session = onnxruntime.InferenceSession(bundle / "model.onnx", providers=["CPUExecutionProvider"])
    with (bundle / "predictions.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    print(f"{len(rows)} test images\n{'':20}{'top-1':>8}{'as the verdict':>16}  the self-test says")
    ways = {"the README's steps": following(steps)} | mistakes(steps, session.get_inputs()[0].shape)
    for name, prepare in ways.items():
        figures = f"{'not run':>24}"
        if name not in ("divided by 255", "the other layout"):
            outputs = (session.run(None, {"images": prepare(data / row["path"])})[0] for row in rows)
            answers = np.array([labels[output.argmax()] for output in outputs])
            top1, same = (np.mean(answers == [row[key] for row in rows]) for key in ("label", "predicted"))
            figures = f"{top1:8.1%}{same:16.2%}"
        print(f"{name:20}{figures}  {selftest(bundle, prepare)}", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
