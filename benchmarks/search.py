"""What `edgeproof find` ships within each budget, beside the tutorial's grid and a recipe made by hand.

    python -m benchmarks.search DATA [15 60 grid by-hand]

The parts run in the order given and in one home, so a larger budget reuses the steps of a smaller one. That
shortens its wall time, but not the time of its stages, where a reused stage counts as long as it once took.
Leave the machine alone meanwhile.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from ruamel.yaml import YAML

import edgeproof

NEEDS = {"p99_ms": 30}
BY_HAND = {
    "models": [{"name": "resnet18", "weights": "timm:resnet18.a1_in1k"}],
    "configs": [
        {
            "name": "by-hand",
            "epochs": 12,
            "train_size": 160,
            "image_size": 192,
            "lr": 0.002,
            "color_jitter": 0.2,
        }
    ],
    "seeds": [0],
}


def keys_of(part: str) -> dict:
    if part == "grid":
        return YAML(typ="safe").load(Path(__file__).parents[1] / "examples" / "rank-stability.yaml")
    return BY_HAND if part == "by-hand" else {"search": {"minutes": float(part)}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["15", "60", "grid", "by-hand"])
    arguments = parser.parse_args()
    dataset = {"path": str(arguments.data.absolute()), "on_leak": "drop"}
    with tempfile.TemporaryDirectory() as home:
        os.environ.setdefault("EDGEPROOF_HOME", home)
        for part in arguments.parts:
            start = time.monotonic()
            run = edgeproof.run(keys_of(part) | {"name": "bench", "dataset": dataset, "requirements": NEEDS})
            files = edgeproof.query(
                "SELECT v.answer, v.candidate, r.top1, r.p99_ms FROM verdicts v LEFT JOIN results r"
                " ON r.run_id = v.run_id AND r.seed = v.seed"
                " AND v.candidate = r.model || '/' || r.config || '/' || r.target || '/' || r.precision"
                f" WHERE v.run_id = {run.run_id}"
            )
            stages = edgeproof.query(
                "SELECT sum(seconds) FROM stages"
                f" WHERE stage_id IN (SELECT computed_by FROM stages WHERE run_id = {run.run_id})"
            )
            wall, counted = (time.monotonic() - start) / 60, stages.iloc[0, 0] / 60
            times = f"wall {wall:.1f} min, stages {counted:.1f} min:"
            print(part, times, *files.round(4).iloc[0], flush=True)


if __name__ == "__main__":
    main()
