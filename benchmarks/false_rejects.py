"""How many good parts an inspection's search rejects, beside a search by top-1 with a plain threshold.

    python -m benchmarks.false_rejects DATA GOOD HOMES [--limit 0.2] [--folds 5] [--minutes 60]

The two searches run at once, each on half of the cores and in a home of its own under HOMES. The plain
threshold is placed on the tested parts themselves, where it misses as many defects as the inspection does.
That favours it, since the inspection's thresholds come from validation images alone.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import special

import edgeproof
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.images.packs import PackIndex
from edgeproof.queries.evidence import load_manifest
from edgeproof.queries.stored import load_json
from edgeproof.runtimes.rig import Rig
from edgeproof.stats.bounds import part_weights
from edgeproof.stats.noise import Array

EVALUATED = """SELECT i.stage_id, i.role, i.sha256
    FROM stage_inputs i JOIN stages s ON s.stage_id = i.stage_id WHERE s.kind = 'evaluate'"""
RATES = "SELECT requirement, measured FROM requirements WHERE run_id = 1"


def start(home: Path, cores: list[int], *flags: object) -> subprocess.Popen:
    home.mkdir(parents=True)
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    command = [sys.executable, "-m", "edgeproof", "find", *map(str, flags), "--to", home / "study.yaml"]
    environment = os.environ | {"EDGEPROOF_HOME": str(home)}
    return subprocess.Popen([*pinned, *command], env=environment, stdout=sys.stderr)


def tested(home: Path, good: str) -> tuple[Array, Array, Array]:
    """For each image of every fold: its probability of a defect, whether it is good, and its part."""
    os.environ["EDGEPROOF_HOME"] = str(home)
    db, rows = connect(), []
    fetch = Store(db).fetch
    parts, column = load_json(db, 1, "audit", "units"), load_manifest(db, 1, "train").classes.index(good)
    # A search by top-1 keeps no logits of the test images, so each fold's engine runs again.
    folds = edgeproof.query(EVALUATED).pivot(index="stage_id", columns="role", values="sha256")
    for fold in folds.itertuples():
        pack = fetch(fold.images)
        logits = np.concatenate(list(Rig("onnxruntime", fetch).outputs(fetch(fold.engine), pack)))
        images = PackIndex.model_validate_json(pack.read_bytes()).images
        defect = 1 - special.softmax(logits.astype(float), axis=1)[:, column]
        rows.append((defect, [one.label == good for one in images], [parts[one.path] for one in images]))
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


def false_rejects_at(missed: float, scores: Array, is_good: Array, parts: Array) -> float:
    """At the highest threshold that misses no more than that share of the defective parts."""
    order = np.argsort(scores[~is_good])
    shares = np.cumsum(part_weights(parts[~is_good], len(order))[order])
    threshold = scores[~is_good][order][np.searchsorted(shares / shares[-1], missed + 1e-9)]
    return np.average(scores[is_good] >= threshold, weights=part_weights(parts[is_good], is_good.sum()))


def compare(homes: Path, good: str, limit: float) -> None:
    outputs = {name: tested(homes / name, good) for name in ("top-1", "inspection")}
    os.environ["EDGEPROOF_HOME"] = str(homes / "inspection")
    rates = dict(edgeproof.query(RATES).to_numpy())
    missed = rates["max_missed"]
    print(f"The inspection's rule misses {missed:.1%} and rejects {rates['max_false_rejects']:.1%}.")
    for share in (missed, limit):
        rejected = (f"{name} {false_rejects_at(share, *found):.1%}" for name, found in outputs.items())
        print(f"A plain threshold that misses {share:.1%} rejects:", ", ".join(rejected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("good")
    parser.add_argument("homes", type=Path)
    parser.add_argument("--limit", type=float, default=0.2)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=60)
    given = parser.parse_args()
    homes, cores = given.homes.absolute(), sorted(os.sched_getaffinity(0))
    both = [given.data.absolute(), "--folds", given.folds, "--minutes", given.minutes]
    limits = ["--good", given.good, "--max-missed", given.limit, "--max-false-rejects", given.limit]
    searches = [
        start(homes / "inspection", cores[: len(cores) // 2], *both, *limits),
        start(homes / "top-1", cores[len(cores) // 2 :], *both, "--top1", 1 - given.limit),
    ]
    statuses = [search.wait() for search in searches]
    if any(statuses):
        sys.exit("A search failed.")
    compare(homes, given.good, given.limit)


if __name__ == "__main__":
    main()
