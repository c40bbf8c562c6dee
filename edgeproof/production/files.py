"""Which file a name means, and its `ModelFile`. `export`, `promote` and `score` all ask here."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from sqlalchemy import select

from edgeproof.bundle.contents import APPEARANCE, RANGE, prediction_rows
from edgeproof.bundle.loading import Bundle
from edgeproof.bundle.shipment import Shipment, plan_shipment
from edgeproof.db import releases, runs, stages
from edgeproof.db.connect import Database
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.core import stage
from edgeproof.errors import InputError
from edgeproof.images.appearance import MEASURES, appearance
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.queries.evidence import load_evidence, load_manifest
from edgeproof.queries.explanations import explanation_of
from edgeproof.queries.verdicts import require_verdict
from edgeproof.runtimes import engine_file
from edgeproof.study.explained import Range
from edgeproof.study.model_file import FrameSizes, ModelFile, Profile, TrainingImages
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.scratch import scratch_folder
from edgeproof.verdict.schema import Threshold


def find_shipment(
    db: Database,
    name: str | None,
    candidate: str | None = None,
    *,
    target: str | None = None,
    precision: str | None = None,
    runtime: str | None = None,
) -> Shipment:
    """A study's name means its file in production. Without a release, it means the study's latest run.

    A run means the file that was last promoted from it, or else the one that its verdict recommends.
    """
    run = runs.find(db, name)
    with db.read() as connection:
        history = releases.history(connection, run.study)
    targets = ResolvedStudy.model_validate(run.protocol).targets
    on = target or next((entry for entry in targets if entry.runtime == runtime), targets[0]).name
    is_id, release = name == str(run.run_id), None
    for file in history if not candidate else ():
        if file.target == on and (file.run_id == run.run_id or not is_id):
            release = file
    run_id = release.run_id if release else run.run_id
    evidence, verdict = load_evidence(db, run_id), require_verdict(db, run_id)
    candidate, seed = (release.candidate, release.seed) if release else (candidate, None)
    shipment = plan_shipment(evidence, verdict, candidate, precision, runtime, seed, target)
    # The seed counts too: after a `retry`, another seed of a released candidate may be the best.
    identity = run_id, str(shipment.key), shipment.seed
    own = [file for file in history if file.identity == identity and file.runtime == shipment.runtime]
    if own:
        current = [file for file in history if file.target == own[-1].target][-1]
        shipment = replace(shipment, release=own[-1], successor=None if current is own[-1] else current)
    return replace(shipment, from_release=release is not None)


def find_file(
    db: Database, source: str, target: str | None = None, candidate: str | None = None
) -> tuple[ModelFile, ResolvedStudy]:
    """`source` is a study's name, a run's id or a bundle. The study says where the file can run today."""
    if is_bundle(source):
        if target or candidate:
            raise InputError("A bundle holds one file. Leave out --target and --candidate.")
        file, made_by = _from_bundle(db, Bundle(source))
    else:
        shipment = find_shipment(db, source, candidate, target=target)
        file, made_by = model_file(db, shipment), shipment.evidence.protocol
    # A bundle names no machine, and a board may have a new address. The study's latest run knows it.
    try:
        latest = ResolvedStudy.model_validate(runs.find(db, file.study).protocol)
    except InputError:
        return file, made_by
    then = made_by.target(file.target)
    for today in latest.targets:
        if (today.name, today.runtime) == (then.name, then.runtime):
            moved = then.model_copy(update={"ssh": today.ssh, "pool": today.pool})
            made_by = made_by.model_copy(update={"targets": [moved], "pool": latest.pool})
    return file, made_by


def is_bundle(source: str) -> bool:
    return "/" in source or any(Path(source, name).is_file() for name in ("metrics.json", "model.onnx"))


def model_file(db: Database, shipment: Shipment, graph: str | None = None) -> ModelFile:
    """`graph` is for a shipment that its run did not measure: what the stage `convert` made."""
    if shipment.release:
        sizes = shipment.release.frame_sizes or _frame_sizes(db, shipment.release.run_id)  # in old releases
        return _with_ranges(db, shipment.release.model_copy(update={"frame_sizes": sizes}))
    key, own, store = shipment.key, shipment.own, Store(db)
    run_id, protocol = shipment.evidence.run_id, shipment.evidence.protocol
    manifests = [str(runs.artifact(db, run_id, "audit", split)) for split in ("train", "val")]
    origin = protocol.origin if protocol.weights[key.model].origin == "production" else None
    trained_in = protocol.adapted.run_id if protocol.adapted else run_id
    place = {"model": key.model, "config": key.config, "seed": shipment.seed}
    checkpoints = (runs.artifact(db, trained_in, kind, "weights", **place) for kind in ("qat", "fine_tune"))
    # Another precision of the same model has the same classes.
    built = runs.artifact(db, run_id, "build", "engine", **(place if graph else place | key._asdict()))
    header, payload = engine_file.read(store.fetch(str(built)), store.fetch)
    sha256, engine = (graph, None) if graph else _store_engine(store, header, payload)
    test = load_manifest(db, run_id, "test")
    assert test  # The run has a result.
    file = ModelFile(
        study=protocol.name,
        run_id=run_id,
        candidate=str(key),
        seed=shipment.seed,
        target=key.target,
        runtime=shipment.runtime,
        precision=key.precision,
        classes=header.classes,
        camera=test.camera,
        preprocessing=protocol.preprocessing(key.model, key.config),
        frame_sizes=_frame_sizes(db, run_id),
        sha256=sha256,
        engine=engine,
        graph=graph or (sha256 if header.runtime == "onnxruntime" else _graph_of_engine(db, shipment)),
        fp32_graph=None if protocol.application else runs.artifact(db, run_id, "export", "onnx", **place),
        checkpoint=next(filter(None, checkpoints), None),
        weights=protocol.weights[key.model],
        lessons=[TrainingImages(manifests=manifests), *(origin.lessons if origin else [])],
    )
    if own:
        file.top1 = own.top1.value
        file.rule, file.rates = (own.threshold.rule, own.threshold.test) if own.threshold else (None, None)
        file.profile = _store_profile(
            store, prediction_rows(db, shipment, file.classes), _appearance(db, shipment)
        )
    return _with_ranges(db, file)


def _with_ranges(db: Database, file: ModelFile) -> ModelFile:
    found = explanation_of(db, file.sha256, file.run_id)
    return file.model_copy(update={"ranges": found.ranges}) if found else file


def _graph_of_engine(db: Database, shipment: Shipment) -> str:
    """The graph that the engine was built from. Older runs did not store it, so it is made again."""
    run_id, place = shipment.evidence.run_id, {"seed": shipment.seed, **shipment.key._asdict()}
    if stored := runs.artifact(db, run_id, "build", "graph", **place):
        return stored
    import onnx

    from edgeproof.quantize.fp16 import to_fp16

    with db.read() as connection:
        query = select(stage.c.stage_id).filter_by(run_id=run_id, kind="build", **place)
        source = stages.inputs(connection, connection.execute(query).scalar_one())["graph"].sha256
    if shipment.key.precision != "fp16" or shipment.evidence.protocol.application:
        return source
    store = Store(db)
    return _store_bytes(store, to_fp16(onnx.load(store.fetch(source), "protobuf")).SerializeToString())


def _frame_sizes(db: Database, run_id: int) -> FrameSizes:
    info = AuditInfo(**runs.info(db, run_id, "audit") or {})
    sides, aspects = [min(size) for size in info.sizes] or [info.short_side], info.aspects
    return FrameSizes(
        short_side=(min(sides), max(sides)), aspect=(min(aspects), max(aspects)) if aspects else None
    )


def _appearance(db: Database, shipment: Shipment) -> dict[str, list[float]]:
    """How the judged test images look to that model, by measure. Empty if they are no longer stored."""
    store, (evidence, key) = Store(db), (shipment.evidence, shipment.key)
    index = runs.artifact(
        db, evidence.run_id, "pack", "pack", model=key.model, config=key.config, split="test"
    )
    assert index and evidence.holdout  # It was evaluated.
    try:
        pack = Pack(PackIndex.model_validate_json(store.fetch(index).read_bytes()), store.fetch)
        looks = np.stack([*map(appearance, pack.crops())])[evidence.holdout.judged().chosen]
    except LostArtifactError:  # `gc` may have freed the images, while a later run kept the file
        return {}
    return {name: looks[:, at].astype(float).round(4).tolist() for at, name in enumerate(MEASURES)}


def _from_bundle(db: Database, bundle: Bundle) -> tuple[ModelFile, ResolvedStudy]:
    """Its files are put in the store, where every worker can reach them. Its run need not be known here."""
    store, folder, metrics = Store(db), bundle.folder, bundle.metrics
    if (own := metrics["checkpoint"]) is None:
        raise InputError(
            f"The graph in {folder} was never scored on test images, so there is nothing to hold the field "
            "against. Add its target and precision to the study, run it, and export again."
        )
    try:
        protocol = ResolvedStudy.model_validate(bundle.json("protocol.json"))
        rows = bundle.table("predictions.csv")
        if len(rows) != sum(int(row["support"]) for row in bundle.table("classes.csv")):
            raise ValueError("its predictions.csv does not have a row for each test image")
        profile = _store_profile(
            store, rows, bundle.json(APPEARANCE) if (folder / APPEARANCE).exists() else {}
        )
        ranges = [*map(Range.model_validate, bundle.json(RANGE) if (folder / RANGE).exists() else ())]
        sha256 = graph = store.put(folder / "model.onnx")
        engine = None
        if metrics["runtime"] != "onnxruntime":
            facts = {"classes": bundle.classes, "preprocessing": bundle.preprocessing.model_dump_json()}
            header = engine_file.Header.model_validate(bundle.json("engine.json") | facts)
            sha256, engine = _store_engine(store, header, (folder / "model.engine").read_bytes())
    except (OSError, ValueError, LookupError, TypeError, csv.Error) as error:
        raise bundle.not_whole(error) from None
    place = {"seed": metrics["seed"], "model": metrics["model"], "config": metrics["config"]}
    is_ours = (
        runs.artifact(db, metrics["run_id"], "build", "payload", precision=own["precision"], **place)
        == sha256
    )
    manifests = [runs.artifact(db, metrics["run_id"], "audit", split) for split in ("train", "val")]
    return ModelFile(
        **{name: metrics[name] for name in ("study", "run_id", "seed", "runtime", "precision")},
        release=metrics.get("release"),
        candidate=own["name"],
        target=own["name"].split("/")[2],
        classes=bundle.classes,
        camera=bundle.camera,
        preprocessing=bundle.preprocessing,
        frame_sizes=bundle.frame_sizes,
        rule=bundle.rule,
        sha256=sha256,
        engine=engine,
        graph=graph,
        profile=profile,
        top1=own["top1"]["value"],
        rates=Threshold.model_validate(own.get("threshold") or {"fit": "none"}).test,
        ranges=ranges,
        lessons=[TrainingImages(manifests=list(map(str, manifests)))] if is_ours else [],
    ), protocol


def _store_profile(store: Store, rows: list[dict[str, str]], looks: dict[str, list[float]]) -> str:
    """From the rows of predictions.csv."""
    rows = [row for row in rows if not int(row.get("leaked", 0))] or rows
    profile = Profile(
        labels=[row["label"] for row in rows],
        predicted=[row["predicted"] for row in rows],
        confidence=[round(float(row["confidence"]), 4) for row in rows],
        groups=[str(row.get("group", "")) for row in rows],
        decisions=[row["decision"] for row in rows if "decision" in row],
        appearance=looks,
    )
    return _store_bytes(store, profile.model_dump_json().encode())


def _store_bytes(store: Store, content: bytes) -> str:
    with scratch_folder() as scratch:
        (scratch / "file").write_bytes(content)
        return store.put(scratch / "file")


def _store_engine(store: Store, header: engine_file.Header, payload: bytes) -> tuple[str, str]:
    """The hashes of the payload and of its header. The first format of database kept both in one zip."""
    with scratch_folder() as scratch:
        return store.put(engine_file.write(scratch / "engine", header, payload)), store.put(
            scratch / "engine"
        )
