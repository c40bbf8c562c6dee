"""From a bundle's folder to the file that it ships. The run that made it need not be in this database."""

import csv
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeproof.bundle.contents import APPEARANCE
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.errors import InputError, first_line
from edgeproof.queries.shipped import lessons_of, store_json
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.interface import INPUT, OUTPUT
from edgeproof.study.application import PROBABILITIES, takes_bytes
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.release import Lessons, ShippedFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.scratch import scratch_folder
from edgeproof.verdict.field_schema import Profile
from edgeproof.verdict.schema import Threshold


def read_bundle(db: Database, folder: Path) -> tuple[ShippedFile, ResolvedStudy]:
    """Its files are put in the store, where every worker can reach them."""
    from google.protobuf.message import DecodeError

    try:
        return _read(db, folder)
    except FileNotFoundError as error:
        cause = f"it has no {Path(error.filename).name}"
    except (ValueError, LookupError, TypeError, DecodeError, csv.Error) as error:
        cause = f"one of its files is damaged ({first_line(error)})"
    raise InputError(
        f"{folder} is not a whole bundle: {cause}. Write one with `edgeproof export RUN --to DIR`."
    )


def _read(db: Database, folder: Path) -> tuple[ShippedFile, ResolvedStudy]:
    import onnx

    store, metrics = Store(db), _json(folder / "metrics.json")
    if metrics["checkpoint"] is None:
        raise InputError(
            f"The graph in {folder} was never scored on test images, so there is nothing to hold the field "
            "against. Add its target and precision to the study, run it, and export again."
        )
    protocol = ResolvedStudy.model_validate(_json(folder / "protocol.json"))
    candidate = metrics["checkpoint"]["name"]
    model = onnx.load_from_string((folder / "model.onnx").read_bytes())
    ends = model.graph.input[0], model.graph.output[0]
    given = onnx.TensorProto.UINT8 if takes_bytes(protocol.application) else onnx.TensorProto.FLOAT
    wanted = [(INPUT, given), (PROBABILITIES if protocol.application else OUTPUT, onnx.TensorProto.FLOAT)]
    if [(end.name, end.type.tensor_type.elem_type) for end in ends] != wanted:
        raise InputError(
            f"The graph in {folder} was rewritten after its export. Score the file that it was made from: "
            f"`edgeproof score {metrics['run_id']} DIR --candidate {candidate}`."
        )
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    classes, profile = json.loads(metadata["classes"]), _profile(folder)
    threshold = Threshold.model_validate(metrics["checkpoint"].get("threshold") or {"fit": "none"})
    sha256 = graph = store.put(folder / "model.onnx")
    engine = None
    if metrics["runtime"] != "onnxruntime":
        facts = _json(folder / "engine.json") | {
            "classes": classes,
            "preprocessing": metadata["preprocessing"],
        }
        header, payload = engine_file.Header.model_validate(facts), (folder / "model.engine").read_bytes()
        with scratch_folder() as scratch:
            sha256 = store.put(engine_file.write(scratch / "engine", header, payload))
            engine = store.put(scratch / "engine")
    file = ShippedFile(
        **{name: metrics[name] for name in ("study", "run_id", "seed", "runtime", "precision")},
        release=metrics.get("release"),
        candidate=candidate,
        target=candidate.split("/")[2],
        classes=classes,
        preprocessing=Preprocessing.model_validate_json(metadata["preprocessing"]),
        sha256=sha256,
        engine=engine,
        graph=graph,
        profile=store_json(store, profile),
        top1=metrics["checkpoint"]["top1"]["value"],
        rule=threshold.rule,
        rates=threshold.test,
        lessons=_lessons(db, metrics["run_id"], protocol, metrics["model"]),
    )
    return file, protocol


def _lessons(db: Database, run_id: int, protocol: ResolvedStudy, model: str) -> list[Lessons]:
    """A bundle does not list its training images. They are known only if its run is in this database."""
    with suppress(InputError):
        if ResolvedStudy.model_validate(runs.find(db, str(run_id)).protocol) == protocol:
            return lessons_of(db, run_id, protocol, model)
    return []


def _profile(folder: Path) -> Profile:
    with (folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rows = [row for row in rows if row.get("leaked") != "1"] or rows
    if not rows:
        raise ValueError("predictions.csv has no rows")
    labels, predicted = (
        [re.sub(r"^'(?=[=+@-])", "", row[name]) for row in rows] for name in ("label", "predicted")
    )
    return Profile(
        labels=labels,
        predicted=predicted,
        confidence=[float(row["confidence"]) for row in rows],
        groups=[row.get("group", "") for row in rows],
        appearance=_json(folder / APPEARANCE) if (folder / APPEARANCE).exists() else {},
    )


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
