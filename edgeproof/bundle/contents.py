"""The files of a bundle."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from os.path import commonpath, isabs, relpath
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template
from sqlalchemy import Table, select

from edgeproof.bundle import application, manifest, origin, privacy, serving
from edgeproof.bundle.loading import labels_file
from edgeproof.bundle.scripts import standalone
from edgeproof.bundle.scripts.inference import on_cpu
from edgeproof.bundle.selftest import PHOTOGRAPHS, selftest_files
from edgeproof.bundle.shipment import Shipment
from edgeproof.data.readers import image_folder
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.db.tables.scores import class_score, prediction
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.images.decode import open_image
from edgeproof.images.sampling import spread_over_classes
from edgeproof.queries.evidence import load_manifest
from edgeproof.report import not_sure, recommendation, requirements, words
from edgeproof.report.production import moved_warning
from edgeproof.report.spreadsheet import csv_line
from edgeproof.runtimes import engine_file
from edgeproof.study.model_file import ModelFile, Profile
from edgeproof.system.hashing import hash_file
from edgeproof.verdict.decide import alarms_of
from edgeproof.verdict.schema import Check, Verdict

APPEARANCE, RANGE = "appearance.json", "range.json"
# For a bundle from before manifest.json: the names that it could have, and how its scripts' hashes begin.
_EARLIER_FILES = re.compile(
    r"model\.(onnx|engine)|(engine|preprocessing|metrics|protocol|threshold|appearance)\.json|labels\.txt"
    r"|(classes|predictions)\.csv|README\.md|nvinfer(_labels)?\.txt|weights\.safetensors"
    r"|selftest/([0-3]\.(png|npy)|outputs\.npy|framings\.npz)"
    r"|model_repository/classifier/(config\.pbtxt|labels\.txt|1/model\.(plan|onnx))"
)
_EARLIER_SCRIPTS = ("1380fb2f7048f0d6", "f2640559d72cf320", "cac33b914017a39f", "5c0ec2348b89bc79")
_SECONDS_TO_WRITE = 5
_OWN_ENGINES = ("local.engine", "model.engine", "model_repository/classifier/*/model.plan")  # as in README.md


def bundle_files(
    db: Database,
    shipment: Shipment,
    file: ModelFile,
    warnings: Sequence[str],
    *,
    weights: bool,
    images: bool,
    maps: bool = False,
) -> tuple[dict[str, bytes], list[str], dict[str, Any]]:
    """The files by name, the warnings with the bundle's own added, and what metrics.json holds."""
    import onnx

    from edgeproof.explain.class_maps import with_maps

    store, view, verdict, own = Store(db), file.preprocessing, shipment.verdict, shipment.own
    files = {"model.onnx": store.fetch(file.graph).read_bytes()}
    if file.engine and file.sha256 != file.graph:
        header, files["model.engine"] = engine_file.read(store.fetch(file.engine), store.fetch)
        files["engine.json"] = _json(header.model_dump(exclude={"classes", "preprocessing"}))
    if weights and file.checkpoint:
        files["weights.safetensors"] = store.fetch(file.checkpoint).read_bytes()
    if file.rule:
        files["threshold.json"] = _json(file.rule.model_dump())
    if shipment.trial and file.profile:
        files["classes.csv"] = _csv(_rows(db, class_score, shipment))
        files["predictions.csv"] = _csv(_with_relative_paths(prediction_rows(db, shipment, file.classes)))
        if looks := Profile.model_validate_json(store.fetch(file.profile).read_bytes()).appearance:
            files[APPEARANCE] = json.dumps(looks).encode()

    graph, run = onnx.load_from_string(files["model.onnx"]), on_cpu(store.fetch(file.graph))
    if file.ranges:
        files[RANGE] = _json([own.model_dump() for own in file.ranges])
    if maps:
        if (extended := with_maps(graph)) is None:
            raise InputError(
                f"{shipment.key.model} does not pool its last features over the picture, so its graph "
                "has no heat map. Leave out --maps. `edgeproof explain` still makes maps, by occlusion."
            )
        files["maps.onnx"] = extended.SerializeToString()
    batch, *shape = (dim.dim_value for dim in graph.graph.input[0].type.tensor_type.shape.dim)
    fixed_batch = batch > 0
    hosts = privacy.private_names(verdict)
    warnings = [
        privacy.without_hosts(privacy.without_paths(text), hosts)
        for text in (*warnings_for(verdict, shipment), *warnings)
    ]
    test = load_manifest(db, file.run_id, "test")
    assert test  # The run has a result.

    def opened(items: Any) -> Iterator[Any]:
        folder = image_folder(shipment.evidence.protocol.dataset.path)
        return ((open_image(folder, item, file.camera), item.label) for item in items)

    chosen = opened(spread_over_classes(test.images, PHOTOGRAPHS, 0)) if images else ()
    files |= selftest_files(view, file.camera, [picture for picture, _ in chosen], run)
    scalers = []
    if view.application == "deepstream":
        with suppress(EdgeproofError):
            scalers = application.try_scalers(file, opened(application.scaler_sample(test.images)), run)
        warnings += application.deepstream_warnings(file, scalers)
        files |= serving.nvinfer_files(view, file.classes, file.rule)

    figures = privacy.without_paths(metrics(shipment, warnings))
    study, listed, environment = origin.origin_of(db, shipment)
    files |= {
        origin.STUDY: study.encode(),
        origin.IMAGES: _csv(_with_relative_paths(listed)),
        origin.ENVIRONMENT: _json(environment.model_dump()),
        "labels.txt": labels_file(file.classes).encode(),
        "camera.json": _json(file.camera.model_dump()),
        "preprocessing.json": _json(view.model_dump()),
        "protocol.json": _json(privacy.without_paths(verdict.protocol | {"production": {}})),
        "metrics.json": _json(figures),
        "classify.py": standalone("classify.py", view.application).encode(),
    }
    if view.application == "triton":
        files |= serving.triton_files(view, len(file.classes), files, file.runtime == "tensorrt", fixed_batch)

    # trtexec refuses --shapes for a graph with a fixed batch.
    shapes = "" if fixed_batch else f" --shapes=images:1x{'x'.join(map(str, shape))}"
    source = shipment.evidence.protocol.weights[shipment.key.model]
    template = (resources.files("edgeproof.bundle") / "templates" / "README.md.j2").read_text("utf-8")
    files["README.md"] = (
        Template(template, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
        .render(
            verdict=verdict,
            shipment=shipment,
            file=file,
            view=view,
            warnings=map(_markdown, warnings),
            scores=own and requirements.scores(verdict, own),
            checks=[map(_markdown, _cells(check)) for check in (own.checks if own else ())],
            rule=own and (_inspecting(file) or not_sure.instructions(own.threshold)),
            camera=file.camera.describe(),
            steps=view.application and application.steps(view, file.camera),
            temperature={entry.key: entry.value for entry in graph.metadata_props}.get("temperature"),
            maps=maps,
            engine="model.engine" in files,
            trtexec=f"trtexec --onnx=model.onnx --stronglyTyped --noTF32{shapes}",
            labels_itself=serving.nvinfer_can_apply(file.rule),
            scalers=scalers,
            weights=source,
            weights_name=_markdown(privacy.without_paths(source.name)),
        )
        .encode()
    )
    return files | {"manifest.json": manifest_of(files, file)}, warnings, figures


def manifest_of(files: Mapping[str, bytes], file: ModelFile | None = None) -> bytes:
    sizes = file.frame_sizes.model_dump() if file and file.frame_sizes else None
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    return _json({"format": manifest.FORMAT, "frame_sizes": sizes, "files": hashes})


def written_before(folder: Path) -> dict[str, str]:
    """The hash of each file that an earlier export wrote into the folder."""
    listing, marker = folder / "manifest.json", folder / "metrics.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        if listing.exists():
            listed = json.loads(listing.read_bytes())
            return {**listed["files"], listing.name: hash_file(listing)} if listed["format"] else {}
        if "edgeproof_version" in json.loads(marker.read_bytes()):
            # It has no hashes. A file counts as unchanged if it is as old as metrics.json, the first written.
            found = {
                path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()
            }
            latest = marker.stat().st_mtime + _SECONDS_TO_WRITE
            return {
                name: hash_file(path)
                for name, path in found.items()
                if (_EARLIER_FILES.fullmatch(name) and path.stat().st_mtime <= latest)
                or (name in ("classify.py", "selftest.py") and hash_file(path).startswith(_EARLIER_SCRIPTS))
            }
    return {}


def refuse_leftovers(folder: Path, files: Mapping[str, bytes]) -> None:
    """The user's own files stay, so an engine or a rule for the old model would be used with the new one."""
    graph, ours = folder / "model.onnx", written_before(folder)
    patterns = [] if "threshold.json" in files else ["threshold.json"]
    if not (graph.is_file() and graph.read_bytes() == files["model.onnx"]):
        patterns += _OWN_ENGINES
    found = (path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file())
    hashes = {path.relative_to(folder).as_posix(): hash_file(path) for path in found}
    if stale := [name for name, sha256 in hashes.items() if ours.get(name) != sha256]:
        raise InputError(
            f"Nothing was written, because {folder} has files that were made for another model, and that "
            f"would be used with this one: {', '.join(stale)}. Move or delete them, or name another folder."
        )


def warnings_for(verdict: Verdict, shipment: Shipment) -> Iterator[str]:
    own = shipment.own
    if shipment.release and shipment.successor:
        yield (
            f"This file is no longer in production. It was release {shipment.release.release}, and release "
            f"{shipment.successor.release}, from run {shipment.successor.run_id}, has taken its place."
        )
    if own is None:
        yield (
            f"This graph was not measured: run {verdict.run_id} has no {shipment.key.precision.upper()} "
            f"result on {shipment.runtime} for it. Add such a target to the study before you rely on it."
        )
        if any(candidate.threshold for target in verdict.targets for candidate in target.candidates):
            yield "It has no decision rule, so it names the most likely class: each engine needs its own."
        return
    target = next(target for target in verdict.targets if target.name == shipment.key.target)
    if text := not_sure.trouble(own.threshold):
        yield text
    if not shipment.recommended:
        yield f"This is not the recommended candidate. The verdict: {target.decision.headline}"
    if own.status != "met":
        yield f"By itself, seed {shipment.seed} does not qualify. {requirements.shortfall(own)}"
    is_judged = shipment.recommended and verdict.judge == "file"
    for alarm in target.decision.alarms if is_judged else alarms_of(own):
        yield alarm.text or recommendation.alarm(alarm, own)
    if own.moved_outputs and not is_judged:
        yield moved_warning(own.moved_outputs)
    if verdict.test and (untested := verdict.test.untested):
        yield f"Its scores say nothing of {words.listed(untested)}: no test image shows that."
    if target.incomplete:
        yield f"The verdict is incomplete. {' '.join(target.incomplete)}"


def metrics(shipment: Shipment, warnings: Sequence[str]) -> dict[str, Any]:
    """`checkpoint` is the exported seed by itself, and `recipe` the same candidate over all its seeds."""
    own, verdict = shipment.own, shipment.verdict
    recipe = next(filter(None, (target.named(own.name if own else None) for target in verdict.targets)), None)
    return {
        "edgeproof_version": verdict.edgeproof_version,
        "manifest": manifest.FORMAT,
        "study": verdict.study,
        "run_id": verdict.run_id,
        "model": shipment.key.model,
        "config": shipment.key.config,
        "seed": shipment.seed,
        "runtime": shipment.runtime,
        "precision": shipment.key.precision,
        "release": shipment.release and shipment.release.release,
        "withdrawn": shipment.successor is not None,
        "recommended": shipment.recommended,
        "judge": verdict.judge,
        "warnings": list(warnings),
        "checkpoint": own and own.model_dump(mode="json", exclude={"remark", "pareto", "versus"}),
        "recipe": recipe and recipe.model_dump(mode="json"),
    }


def prediction_rows(db: Database, shipment: Shipment, classes: Sequence[str]) -> list[dict[str, Any]]:
    """With what it takes to get the verdict's figures and bounds: the decisions, the leaks and the groups."""
    holdout, own = shipment.evidence.holdout, shipment.own
    assert holdout and own
    columns: dict[str, Any] = {}
    if own.threshold and own.threshold.rule:
        place = {"seed": shipment.seed, "split": "test", **shipment.key._asdict()}
        logits = runs.artifact(db, shipment.evidence.run_id, "evaluate", "logits", **place)
        with np.load(Store(db).fetch(str(logits))) as arrays:
            answers = own.threshold.rule.apply(arrays["logits"])
        columns["decision"] = answers.decisions.tolist()
        if own.threshold.rule.inspects:
            named = np.array(classes)[answers.named]
            columns["defect"] = np.where(answers.decisions == "pass", "", named).tolist()
    columns["leaked"] = holdout.leaked.astype(int).tolist()
    if holdout.units is not None:
        columns["group"] = holdout.units.tolist()
    position = {path: index for index, path in enumerate(holdout.paths)}
    return [
        row | {name: cells[position[row["path"]]] for name, cells in columns.items()}
        for row in _rows(db, prediction, shipment)
    ]


def _cells(check: Check) -> list[str]:
    return [
        f"{check.need.label} {requirements.need(check)}",
        requirements.finding(check),
        requirements.STATUSES[check.status],
    ]


def _inspecting(file: ModelFile) -> str:
    """How to decide on a part. Empty for a file that makes no such decision."""
    if not (file.rule and file.rule.inspects):
        return ""
    rule, good = file.rule, _markdown(words.listed([file.classes[column] for column in file.rule.good], 100))
    review = f" Send it to **review** from there to {rule.reject_from:.8g}." if rule.reviews else ""
    source = (
        "`probabilities`" if file.preprocessing.application else f"softmax(logits / {rule.temperature:.6g})"
    )
    return (
        f"Do not go by the most likely class. From {source}, add up the classes other than {good}. "
        f"**Pass** the part if that sum is below {rule.threshold:.8g}.{review} Otherwise **reject** it, "
        "as the most likely of those classes. `threshold.json` has these figures."
    )


def _with_relative_paths(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A dataset's manifest may name its images by their whole paths."""
    whole = [row["path"] for row in rows if isabs(row["path"])]  # noqa: PTH117
    top = commonpath([Path(path).parent for path in whole]) if whole else ""
    return [row | {"path": relpath(row["path"], top)} if row["path"].startswith("/") else row for row in rows]


def _rows(db: Database, table: Table, shipment: Shipment) -> list[dict[str, Any]]:
    assert shipment.trial
    columns = [column for column in table.c if not column.name.startswith(("result_id", "runner_up"))]
    query = select(*columns).where(table.c.result_id == shipment.trial.scored[0].evaluation_id)
    with db.read() as connection:
        return [row._asdict() for row in connection.execute(query.order_by(columns[0]))]


def _csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    return "".join(f"{csv_line(cells)}\n" for cells in [rows[0], *(row.values() for row in rows)]).encode()


def _markdown(text: str) -> str:
    """Class names are the user's text: none may become a link, a tag, a cell or a line of its own."""
    return re.sub(r"[\\<>\[\]*|]", r"\\\g<0>", re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
