"""Classify pictures with the model beside this file.

    python classify.py photo.jpg folder      # on the CPU, with ONNX Runtime
    python classify.py --engine photo.jpg    # on the GPU, with TensorRT

It prints one line for each frame, with tabs between the columns: where the frame came from, its class or
"not sure", and that class's probability. For an inspection the columns are where it came from, pass, reject
or review, the probability of a defect, and the class. README.md says what to install.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgeproof.bundle.manifest import odd_frame, read_manifest
from edgeproof.bundle.scripts.inference import answer, on_cpu, on_gpu
from edgeproof.bundle.scripts.with_pillow import frames_of, preprocess, save_painted
from edgeproof.explain.heat import beside_answer

HERE = Path(__file__).resolve().parent


def every_frame(sources: list[str]) -> Iterator[tuple[str, Any]]:
    for source in sources:
        is_folder = Path(source).is_dir()
        files = (
            sorted(str(path) for path in Path(source).rglob("*") if path.is_file()) if is_folder else [source]
        )
        for file in files:
            try:
                yield from frames_of(file)
            except (OSError, ValueError) as error:
                if not (is_folder and isinstance(error, OSError)):
                    sys.exit(f"Cannot read {file}: {error}.")
                print(f"Skipped {file}: {error}.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", help="pictures or folders; with OpenCV also videos and cameras")
    parser.add_argument("--engine", action="store_true", help="run local.engine or model.engine")
    parser.add_argument("--maps", type=Path, help="a folder for each frame with its heat map")
    arguments = parser.parse_args()
    try:
        judged_sizes = read_manifest(HERE).get("frame_sizes")
    except ValueError as error:
        sys.exit(f"This is not a whole bundle: {error}. Copy or export it again.")
    classes = (HERE / "labels.txt").read_text("utf-8").splitlines()
    settings = json.loads((HERE / "preprocessing.json").read_bytes())
    rule = json.loads(path.read_bytes()) if (path := HERE / "threshold.json").exists() else None
    engines = [HERE / name for name in ("local.engine", "model.engine") if (HERE / name).exists()]
    if arguments.engine and not engines:
        sys.exit("This bundle has no engine. Leave out --engine, or see README.md for how to build one.")
    output = "probabilities" if settings.get("application") else "logits"
    run = on_gpu(engines[0], output, len(classes)) if arguments.engine else on_cpu(HERE / "model.onnx")
    if arguments.maps:
        if not (HERE / "maps.onnx").exists():
            sys.exit("This bundle has no maps.onnx. Export it again with --maps.")
        maps_of = on_cpu(HERE / "maps.onnx", 1)
        arguments.maps.mkdir(parents=True, exist_ok=True)

    for number, (name, frame) in enumerate(every_frame(arguments.sources), 1):
        height, width = np.asarray(frame).shape[:2]
        if warning := odd_frame(width, height, judged_sizes):
            print(f"Warning: {name}: {warning}", file=sys.stderr)
            judged_sizes = None  # Once is enough.
        outputs = run(images := preprocess(frame, settings))
        column, decision, probabilities = answer(outputs, settings, rule)
        if arguments.maps:
            paint = partial(
                beside_answer, maps=maps_of(images), outputs=outputs, rule=rule, decision=decision
            )
            save_painted(arguments.maps / f"{number:06}-{Path(name).stem}.png", frame, settings, paint)
        if rule and rule["score"] == "defect":
            cells = [decision, f"{abs(1 - probabilities[rule['good']].sum()):.4f}", classes[column]]
        else:
            cells = [classes[column] if decision == "answer" else "not sure", f"{probabilities[column]:.4f}"]
        print(name, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
