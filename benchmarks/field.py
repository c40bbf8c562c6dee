"""How often `edgeproof score` reports drift, and how its memory grows with the number of photographs.

python benchmarks/field.py drift BUNDLE TEST    TEST has class folders of images that the model never saw
python benchmarks/field.py memory BUNDLE TEST

For drift, 200 of the images are drawn as the field, disturbed or not, and the rest stand for the test split.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
from cyclopts import App
from PIL import Image, ImageEnhance, ImageFilter

from edgeproof.images.appearance import MEASURES, appearance
from edgeproof.images.decode import decode
from edgeproof.production.field import Field, judge_field
from edgeproof.stats.scores import predict
from edgeproof.study.model_file import Profile
from edgeproof.study.preprocessing import Preprocessing

app = App(help=__doc__, help_format="plaintext")

SAMPLE, DRAWS = 200, 200
DISTURBANCES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "undisturbed": lambda image: image,
    "brightness 80%": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "blur of 0.5% of the side": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 200)),
    "blur of 1% of the side": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 100)),
}


@app.command
def drift(bundle: Path, test: Path) -> None:
    view = Preprocessing.model_validate(json.loads((bundle / "preprocessing.json").read_bytes()))
    classes = np.array((bundle / "labels.txt").read_text("utf-8").splitlines(), object)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(bundle / "model.onnx", options)
    files, seen = sorted(test.glob("*/*")), defaultdict(list)
    for file in files:
        image = decode(file.read_bytes())
        crops = np.stack([view.crop(disturb(image)) for disturb in DISTURBANCES.values()])
        (logits,) = session.run(None, {"images": view.normalize(crops)})
        predicted, confidence, _ = predict(logits, np.zeros(len(crops), np.int64))
        for name, *row in zip(
            DISTURBANCES, classes[predicted], confidence, map(appearance, crops), strict=True
        ):
            seen[name].append(row)
    columns = {name: [np.array(column) for column in zip(*rows, strict=True)] for name, rows in seen.items()}

    rng, reported = np.random.default_rng(0), dict.fromkeys(DISTURBANCES, 0)
    for _ in range(DRAWS):
        drawn, rest = np.split(rng.permutation(len(files)), [SAMPLE])
        predicted, confidence, looks = (column[rest] for column in columns["undisturbed"])
        profile = Profile(
            labels=[files[at].parent.name for at in rest],
            predicted=predicted.tolist(),
            confidence=confidence.tolist(),
            groups=[""] * len(rest),
            appearance={name: looks[:, at].tolist() for at, name in enumerate(MEASURES)},
        )
        for name, found in columns.items():
            blank = np.full(SAMPLE, "", object)
            field = Field(list(blank), blank, *(column[drawn] for column in found), None, {})
            reported[name] += judge_field(field, profile, list(classes)).drifted
    for name, count in reported.items():
        print(f"{name:26}drift in {count} of {DRAWS} samples")


@app.command
def memory(bundle: Path, test: Path, count: int = 500) -> None:
    """The peak of the largest process that runs a stage. Links repeat the images, under other names."""
    files = sorted(test.absolute().glob("*/*"))
    for n_photographs in (count, 10 * count):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "field").mkdir()
            for at in range(n_photographs):
                Path(folder, "field", f"{at}.jpg").symlink_to(files[at % len(files)])
            command = [sys.executable, "-m", "edgeproof", "score", str(bundle.absolute()), f"{folder}/field"]
            variables = os.environ | {"EDGEPROOF_HOME": f"{folder}/home"}
            process = psutil.Popen(
                command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            peaks = {"command": 0, "stages": 0}
            while process.poll() is None:
                with suppress(psutil.Error):
                    peaks["command"] = max(peaks["command"], process.memory_info().rss)
                    for child in process.children(recursive=True):
                        if "child_main" in " ".join(child.cmdline()):
                            peaks["stages"] = max(peaks["stages"], child.memory_info().rss)
                time.sleep(0.1)
            sizes = ", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in peaks.items())
            print(f"{n_photographs:6,} photographs: {sizes} (exit status {process.returncode})", flush=True)


if __name__ == "__main__":
    app()
