"""A fingerprint of what each kind of stage makes of fixed inputs.

To record today's: python -m tests.planning.outputs

Bytes differ from one CPU to the next in their last bits. So a fingerprint has two parts: the structure, which
must be equal, and sums of the numbers, which must be close.
"""

import hashlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load as load_safetensors
from sqlalchemy import select

from edgeproof.cli.app import main as cli
from edgeproof.db import attempts, plans, runs, stages
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.db.tables import metadata
from edgeproof.db.tables.core import result
from edgeproof.db.tables.training import epoch
from edgeproof.planning.plan import stages_for
from edgeproof.planning.policy import Goal
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from edgeproof.tasks import stage_kind
from edgeproof.tasks.stage import Place
from tests.explain.spots import explain
from tests.production.support import score
from tests.support import (
    QUICK_TIMING,
    finish_run,
    make_dataset,
    picture,
    run_study,
    start_run,
    tiny_study,
    write_study,
)

RECORD = Path(__file__).with_suffix(".json")
ENGINE = Place("net", "c", 0, "cpu", "int8")
# SGD, because Adam would turn a difference in the last bits into a whole step.
CONFIG = {
    "name": "c",
    "epochs": 2,
    "image_size": 32,
    "optimizer": "sgd",
    "lr": 0.03,
    "mixed_precision": False,
}
KEYS = {
    "configs": [CONFIG | {"batch_size": 24}, CONFIG | {"name": "q", "batch_size": 24, "qat_epochs": 1}],
    "only": ["net/c"],
    "targets": [{"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}],
    "calibration": {"images": 24, "method": "minmax"},
}
EXTRA_GOALS = [
    Goal("qat", Place("net", "q", 0)),
    Goal("retime", ENGINE),
    Goal("quick_benchmark", ENGINE),
    Goal("profile", ENGINE),
    Goal("objective", Place("net", "q")),
]
# Their numbers are times, or hang on INT8's kernels, which differ from one CPU to the next.
TIMED, SCORED = ("benchmark", "retime", "quick_benchmark", "profile"), ("validate", "evaluate", "predict")


def run_every_kind(folder, dataset):
    """A plain study; one for an application, against production; its graph as a user's, in use; folds."""
    db, study = connect(), write_study(folder, dataset, **KEYS)
    with Machine() as machine:
        first, protocol = start_run(study, machine), freeze(load_study(study), "study", machine)
        with db.write() as connection:
            plans.extend(connection, first, stages_for(protocol, EXTRA_GOALS, None))
        assert finish_run(first, machine) == "done"
        assert cli(["promote", str(first), "--candidate", "net"]) == 0

        for seed in range(8):
            (other := Path(folder, "other")).mkdir(exist_ok=True)
            picture(6, seed).save(other / f"{seed}.png")
        fp32 = {"targets": [KEYS["targets"][0] | {"precisions": ["fp32"]}]}
        keys = (
            KEYS
            | fp32
            | {
                "application": "triton",
                "baseline": "production",
                "requirements": {"max_unknown_accepted": 0.5},
            }
        )
        study.write_text(
            json.dumps(
                tiny_study(dataset, **keys) | {"dataset": {"path": str(dataset), "unknown": str(other)}}
            )
        )
        second = run_study(study, machine)

        shutil.copy(Store(db).fetch(runs.artifact(db, first, "export", "onnx")), Path(folder, "own.onnx"))
        own = {
            "name": "own",
            "models": [{"name": "own", "weights": "onnx:own.onnx"}],
            "configs": [{"name": "c", "epochs": 0}],
        }
        third = run_study(write_study(folder, dataset, **own, **fp32), machine)
        field = score(third, other, machine)[0]
        explain(third, machine, images=8)

        in_folds = {"name": "folds", "dataset": {"path": str(dataset), "folds": 2}}
        untrained = [{"name": "c", "epochs": 0, "image_size": 32}]
        study.write_text(json.dumps(tiny_study(dataset, configs=untrained, **fp32) | in_folds))
        return first, second, third, field, field + 1, run_study(study, machine)


def fingerprints(folder, dataset):
    db, run_ids = connect(), run_every_kind(folder, dataset)
    found = {}
    with db.read() as connection:
        done = [stage for run_id in run_ids for stage in stages.in_states(connection, run_id, "done")]
        for stage in (stage for stage in done if stage_kind(stage.kind).reusable):
            blank = {"version": stage_kind(stage.kind).version, "after": [], "structure": [], "numbers": []}
            entry = found.setdefault(stage.kind, blank)
            sources = [
                found_input.result_id for found_input in stages.inputs(connection, stage.stage_id).values()
            ]
            entry["after"] = sorted(
                {*entry["after"], *(one.kind for one in done if one.result_id in sources)}
            )
            info = connection.scalar(select(result.c.info).where(result.c.result_id == stage.result_id))
            tables = [
                name
                for name, table in sorted(metadata.tables.items())
                if "result_id" in table.c
                and connection.execute(select(table).filter_by(result_id=stage.result_id)).first()
            ]
            entry["structure"].append([sorted(info), tables])
            # A training moves the sums of its weights little, so its losses count too.
            curve = select(epoch.c.train_loss, epoch.c.val_loss).filter_by(result_id=stage.result_id)
            entry["numbers"] += [
                round(loss, 5) for row in connection.execute(curve.order_by("epoch")) for loss in row
            ]
            for name, sha256 in sorted(attempts.outputs(connection, stage.result_id).items()):
                structure, numbers = _contents(Store(db).fetch(sha256).read_bytes())
                entry["structure"].append([name, structure])
                if stage.kind not in TIMED and not (stage.kind in SCORED and stage.precision != "fp32"):
                    entry["numbers"] += [float(f"{number:.6g}") for number in numbers]
    for entry in found.values():
        entry["structure"] = hashlib.sha256(json.dumps(entry["structure"]).encode()).hexdigest()[:16]
    return found


def differs(old, new):
    return old["structure"] != new["structure"] or not np.allclose(
        old["numbers"], new["numbers"], rtol=2e-3, atol=1e-6
    )


def unexplained(recorded, found):
    """The kinds whose output has changed, though neither their version nor any of their inputs has."""
    changed = {kind for kind in recorded.keys() & found.keys() if differs(recorded[kind], found[kind])}
    return sorted(
        kind
        for kind in changed
        if recorded[kind]["version"] == found[kind]["version"]
        and not changed & set(found[kind]["after"]) - {kind}
    )


def _contents(data):
    if data.startswith(b"\x93NUMPY"):
        return _arrays({"": np.load(io.BytesIO(data))})
    if data.startswith(b"PK"):
        return _arrays(np.load(io.BytesIO(data)))
    if data[8:9] == b"{" and data[:1] != b"{":
        return _arrays(load_safetensors(data))
    if data.startswith(b"{"):
        numbers = []
        return sorted(json.loads(data, parse_float=lambda text: numbers.append(abs(float(text))))), [
            sum(numbers)
        ]
    if len(data) == 64:  # a hash of other outputs
        return None, []
    graph = onnx.load_from_string(data).graph
    structure, numbers = _arrays({one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer})
    return [structure, [node.op_type for node in graph.node]], numbers


def _arrays(arrays):
    """Each name, type and shape; and the sizes of the numbers, summed apart for vectors and for the rest."""
    arrays = dict(sorted(arrays.items()))
    floats = [array for array in arrays.values() if array.dtype.kind == "f" or array.dtype == np.uint8]
    sums = [
        sum(np.abs(array.astype(float)).sum() for array in floats if (array.ndim < 2) == is_vector)
        for is_vector in (True, False)
    ]
    return [[name, str(array.dtype), array.shape] for name, array in arrays.items()], sums


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"EDGEPROOF_HOME": f"{folder}/home", "OMP_NUM_THREADS": "1"}
        found = fingerprints(folder, make_dataset(Path(folder, "data")))
    if RECORD.exists() and (kinds := unexplained(json.loads(RECORD.read_text()), found)):
        raise SystemExit(f"Raise the `version` of {', '.join(kinds)} first, or old results would be reused.")
    RECORD.write_text(
        "{\n" + ",\n".join(f'"{kind}": {json.dumps(one)}' for kind, one in found.items()) + "\n}\n"
    )


if __name__ == "__main__":
    main()
