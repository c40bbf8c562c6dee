"""The files that `export` writes beside the model."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template
from sqlalchemy import Table, select

from edgeproof.bundle import selftest, serving
from edgeproof.bundle.classify_script import classify_script
from edgeproof.bundle.shipment import Shipment
from edgeproof.db.connect import Database
from edgeproof.db.tables.scores import class_score, prediction
from edgeproof.errors import InputError
from edgeproof.report import not_sure, phrases, reasons, words
from edgeproof.report.production import moved_warning
from edgeproof.report.spreadsheet import csv_line
from edgeproof.verdict.decide import alarms_of
from edgeproof.verdict.evidence import Evidence, Holdout
from edgeproof.verdict.schema import Verdict

APPEARANCE, WEIGHTS = "appearance.json", "weights.safetensors"
FILES = (
    *("model.onnx", "model.engine", "engine.json", "labels.txt", "preprocessing.json", "classify.py"),
    *("metrics.json", "classes.csv", "predictions.csv", "protocol.json", "README.md", "threshold.json"),
    *(APPEARANCE, WEIGHTS),
    *selftest.FILES,
    *serving.FILES,
)
MARK = "edgeproof_version"


def describe(
    db: Database,
    evidence: Evidence,
    verdict: Verdict,
    shipment: Shipment,
    classes: Sequence[str],
    engine: bool,
    warnings: Sequence[str],
) -> dict[str, bytes]:
    """Every file but the model's own. `classes` are in the order of its outputs."""
    preprocessing = evidence.protocol.preprocessing(shipment.key.model, shipment.key.config)
    templates = resources.files("edgeproof.bundle") / "templates"
    readme = Template(
        (templates / "README.md.j2").read_text("utf-8"), undefined=StrictUndefined, trim_blocks=True
    )
    threshold = shipment.own.threshold if shipment.own else None
    files = {
        # A line break inside a name would shift every later label. The graph's metadata has the exact names.
        "labels.txt": "".join(" ".join(name.splitlines()) + "\n" for name in classes),
        "preprocessing.json": _json(preprocessing.model_dump()),
        "protocol.json": _json(verdict.protocol),
        "metrics.json": _json(metrics(verdict, shipment, warnings)),
        "classify.py": classify_script(),
        "README.md": readme.render(
            verdict=verdict,
            shipment=shipment,
            preprocessing=preprocessing,
            engine=engine,
            words=words,
            phrases=phrases,
            not_sure=not_sure.instructions(threshold),
            warnings=map(_markdown, warnings),
        ),
    }
    if threshold and threshold.rule:
        files["threshold.json"] = _json(threshold.rule.model_dump())
    if shipment.trial and evidence.holdout:
        evaluation_id = shipment.trial.scored[0].evaluation_id
        files["classes.csv"] = _csv(_rows(db, class_score, evaluation_id))
        files["predictions.csv"] = _csv(_predictions(db, evaluation_id, evidence.holdout))
    return {name: text.encode() for name, text in files.items()}


def warnings_for(verdict: Verdict, shipment: Shipment) -> Iterator[str]:
    own = shipment.own
    if own is None:
        yield (
            f"This graph was not measured: run {verdict.run_id} has no {shipment.key.precision.upper()} "
            f"result on {shipment.runtime} for it. Add such a target to the study before you rely on it."
        )
        if any(one.threshold for target in verdict.targets for one in target.candidates):
            yield 'It has no threshold, so it never says "not sure": each precision needs its own.'
        return
    target = next(target for target in verdict.targets if target.name == shipment.key.target)
    if text := not_sure.trouble(own.threshold):
        yield text
    if not shipment.recommended:
        yield f"This is not the recommended candidate. The verdict: {target.decision.headline}"
    if own.status != "met":
        yield f"By itself, seed {shipment.seed} does not qualify. {phrases.shortfall(own)}"
    alarms = target.decision.alarms if shipment.recommended and verdict.judge == "file" else alarms_of(own)
    yield from (alarm.text or reasons.alarm(alarm, own) for alarm in alarms)
    if own.moved_outputs and not (shipment.recommended and verdict.judge == "file"):
        yield moved_warning(own.moved_outputs)
    if verdict.test and (untested := verdict.test.untested):
        yield f"Its scores say nothing of {words.listed(untested)}: no test image shows that."
    if target.incomplete:
        yield f"The verdict is incomplete. {' '.join(target.incomplete)}"


def metrics(verdict: Verdict, shipment: Shipment, warnings: Sequence[str]) -> dict[str, Any]:
    """`checkpoint` is the exported seed by itself, and `recipe` the same candidate over all its seeds."""
    own = shipment.own
    everyone = (one for target in verdict.targets for one in target.candidates)
    recipe = next((one for one in everyone if own and one.name == own.name), None)
    return {
        MARK: verdict.edgeproof_version,
        "study": verdict.study,
        "run_id": verdict.run_id,
        "model": shipment.key.model,
        "config": shipment.key.config,
        "seed": shipment.seed,
        "runtime": shipment.runtime,
        "precision": shipment.key.precision,
        "release": shipment.release,
        "recommended": shipment.recommended,
        "judge": verdict.judge,
        "warnings": list(warnings),
        "checkpoint": own and own.model_dump(mode="json", exclude={"remark", "pareto", "versus"}),
        "recipe": recipe and recipe.model_dump(mode="json"),
    }


def check_folder(folder: Path) -> None:
    """An earlier bundle may be replaced. Any other file of the user's stays as it is."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and a bundle is a folder. Give --to a new or empty folder.")
    taken = [name for name in FILES if (folder / name).exists()]
    marker = folder / "metrics.json"
    if taken and not (marker.is_file() and marker.read_bytes().startswith(f'{{\n  "{MARK}"'.encode())):
        raise InputError(f"{folder} already holds {words.listed(taken)}. Give --to a new or empty folder.")


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # An engine or predictions left from another model would pass for this one's.
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # It is not empty, or not there.
                    (folder / parent).rmdir()
        for name in sorted(files, key=lambda name: name != "metrics.json"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(files[name])
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give --to another folder.") from None


def _rows(db: Database, table: Table, evaluation_id: int) -> list[dict[str, Any]]:
    columns = [column for column in table.c if not column.name.startswith(("result_id", "runner_up"))]
    query = select(*columns).where(table.c.result_id == evaluation_id).order_by(columns[0])
    with db.read() as connection:
        return [row._asdict() for row in connection.execute(query)]


def _predictions(db: Database, evaluation_id: int, holdout: Holdout) -> list[dict[str, Any]]:
    """With what it takes to get the verdict's figure and its bounds: the leaks, and the groups if any."""
    position = {path: index for index, path in enumerate(holdout.paths)}
    rows = _rows(db, prediction, evaluation_id)
    for row in rows:
        row["leaked"] = int(holdout.leaked[position[row["path"]]])
        if holdout.units is not None:
            row["group"] = int(holdout.units[position[row["path"]]])
    return rows


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    return "".join(f"{csv_line(cells)}\n" for cells in [rows[0], *(row.values() for row in rows)])


def _markdown(text: str) -> str:
    """Class names are the user's text: none may become a link, a tag or a line of its own."""
    return re.sub(r"[\\<>\[\]*]", r"\\\g<0>", re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
