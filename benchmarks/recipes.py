"""What quantization-aware epochs and distillation do for a network with a small input, with 95% intervals.

    python benchmarks/recipes.py DATA

DATA has train/ and test/ class folders. The student is a pretrained ResNet-18 at 32 px, and its teacher is
the same network at 80 px, which costs six times as much. The study runs in EDGEPROOF_HOME, so a second call
reuses their stages.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import edgeproof

MODEL = {"name": "resnet18", "weights": "timm:resnet18.a1_in1k"}
NO_TIMING = {"timings": 20, "min_seconds": 0, "max_warmup_seconds": 0}


def copy_part(data: Path, to: Path, counts: dict[str, int]) -> None:
    for split, count in counts.items():
        for folder in sorted(path for path in (data / split).iterdir() if path.is_dir()):
            (to / split / folder.name).mkdir(parents=True)
            for image in sorted(folder.iterdir())[:count]:
                shutil.copy(image, to / split / folder.name)


def correct(run_id: int, config: str, precision: str) -> NDArray[np.bool_]:
    """Seeds by images."""
    found = edgeproof.query(
        "SELECT r.seed, p.path, p.label_rank FROM results r JOIN predictions p USING (evaluation_id) "
        f"WHERE run_id = {run_id} AND config = '{config}' AND precision = '{precision}'"
    )
    return np.asarray(found.pivot(index="seed", columns="path", values="label_rank") == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--per-class", type=int, default=400, help="images of each class, in each split")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    student = {"epochs": arguments.epochs, "image_size": 32, "batch_size": 64, "crop_area": 0.7}
    configs = [
        student | {"name": "teacher", "image_size": 80, "epochs": 3, "batch_size": 32},
        student | {"name": "plain"},
        student | {"name": "qat", "qat_epochs": 1},
        student | {"name": "taught", "distill_from": "resnet18/teacher"},
    ]
    with tempfile.TemporaryDirectory() as folder:
        copy_part(arguments.data, Path(folder), dict.fromkeys(("train", "test"), arguments.per_class))
        run = edgeproof.run(
            {
                "name": "recipes",
                "dataset": {"path": folder, "on_leak": "drop"},
                "models": [MODEL],
                "configs": configs,
                "seeds": list(range(arguments.seeds)),
                "targets": [{"name": "cpu", "timing": NO_TIMING}],
            }
        )
    if run.state != "done":
        raise SystemExit(f"A stage failed: see `edgeproof status {run.run_id}`.")

    pairs = [(config["name"], precision) for config in configs for precision in ("fp32", "int8")]
    scores = {" ".join(pair): correct(run.run_id, *pair) for pair in pairs}
    for name, score in scores.items():
        print(f"{name:15} top-1 {score.mean():.1%}  by seed {np.round(100 * score.mean(axis=1), 1)}")
    for a, b in (("qat int8", "plain int8"), ("qat fp32", "plain fp32"), ("taught fp32", "plain fp32")):
        gain = edgeproof.compare(scores[a], scores[b])
        interval = f"{100 * gain.low:+.1f} to {100 * gain.high:+.1f}"
        print(f"{a} - {b}: {100 * gain.difference:+.1f} points ({interval}), {gain.outcome}")


if __name__ == "__main__":
    main()
