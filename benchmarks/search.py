"""What `edgeproof find` ships within a budget, beside its peers on the same machine and splits.

    python -m benchmarks.search DATA... [--minutes 10] [--split-seeds 0 1 2] [--methods find plain dinov2]

Each search gets a home of its own, so it reuses nothing. With `--homes`, those are kept. The peers get the
splits that the search makes. Download the weights first, and leave the machine alone meanwhile.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import pandas as pd

import edgeproof
from edgeproof.data.audit.run import audit
from edgeproof.study.dataset import Dataset
from edgeproof.study.search import VALIDATION_IMAGES
from edgeproof.study.writer import search_study

P99_MS = 30
PEERS = {"plain": "plain_script", "dinov2": "frozen_dinov2"}


def find(data: Path, home: Path, minutes: float, split_seed: int) -> dict:
    study = home.with_suffix(".yaml")
    command = ["find", data, "--p99-ms", P99_MS, "--minutes", minutes, "--to", study]
    if split_seed:  # `find` has no flag for it, so run the study that it would write
        dataset = {"path": str(data), "split_seed": split_seed}
        study.write_text(search_study(data.name, dataset, minutes, {"p99_ms": P99_MS}, None))
        command = ["run", study]
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "edgeproof", *map(str, command)], stdout=sys.stderr, check=True)
    seconds = time.monotonic() - started
    tested = _of_last_run("path FROM images", "split = 'test'").path
    assert set(tested) == set(splits_of(data, split_seed).query("split == 'test'").path), (
        "not the peers' split"
    )
    (trained,) = _of_last_run("sum(seconds) FROM stages", "kind = 'fine_tune'").iloc[0]
    best = _of_last_run("top1, macro_top1, p99_ms, model, config FROM results").iloc[0]
    return {
        "top-1": best.top1,
        "mean recall": best.macro_top1,
        "minutes": seconds / 60,
        "training": trained / (60 * minutes),
        "file": f"{best.model}/{best.config}",
        "answer": _of_last_run("answer FROM verdicts").answer[0],
    }


def splits_of(data: Path, split_seed: int) -> pd.DataFrame:
    found = audit(Dataset(path=data, split_seed=split_seed, min_val_images=VALIDATION_IMAGES, on_leak="drop"))
    splits = ("train", "val", "test")
    rows = [(item.path, item.label, split) for split in splits for item in found.manifest(split).images]
    return pd.DataFrame(sorted(rows), columns=["path", "label", "split"])


def peer(name: str, data: Path, minutes: float, split_seed: int) -> dict:
    images, started = splits_of(data, split_seed), time.monotonic()
    from benchmarks import peers  # on the clock, as the search's imports are

    labels = images.label[images.split == "test"]
    right = labels == getattr(peers, PEERS[name])(data, images, minutes)
    scores = {"top-1": right.mean(), "mean recall": right.groupby(labels).mean().mean()}
    return scores | {"minutes": (time.monotonic() - started) / 60}


def _of_last_run(columns_and_view: str, condition: str = "1 = 1") -> pd.DataFrame:
    last = "(SELECT max(run_id) FROM runs)"
    return edgeproof.query(f"SELECT {columns_and_view} WHERE run_id = {last} AND {condition}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--split-seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--methods", nargs="+", choices=["find", *PEERS], default=["find", *PEERS])
    parser.add_argument("--homes", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for data, seed, method in product(arguments.data, arguments.split_seeds, arguments.methods):
            name = f"{data.name}-{seed}" if method == "find" else "peers"
            home = (arguments.homes or Path(scratch)).absolute() / name
            os.environ["EDGEPROOF_HOME"] = str(home)
            home.parent.mkdir(parents=True, exist_ok=True)
            if method == "find":
                found = find(data.absolute(), home, arguments.minutes, seed)
            else:
                found = peer(method, data.absolute(), arguments.minutes, seed)
            figures = (
                f"{key} {value:.3f}" if isinstance(value, float) else value for key, value in found.items()
            )
            print(data.name, f"split {seed}", method, *figures, sep=", ", flush=True)


if __name__ == "__main__":
    main()
