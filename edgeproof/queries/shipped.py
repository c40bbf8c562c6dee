"""From a finished run to the exact file that it ships."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgeproof.bundle.contents import APPEARANCE, WEIGHTS
from edgeproof.bundle.shipment import Shipment, plan_shipment
from edgeproof.db import releases, runs
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.errors import InputError
from edgeproof.images.appearance import MEASURES, appearance
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.queries.evidence import load_evidence, load_manifest
from edgeproof.queries.verdicts import require_verdict
from edgeproof.report import words
from edgeproof.runtimes import engine_file
from edgeproof.study.release import Lessons, ShippedFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.scratch import scratch_folder
from edgeproof.verdict.evidence import Evidence, Key
from edgeproof.verdict.field import rounded
from edgeproof.verdict.field_schema import Profile
from edgeproof.verdict.schema import TargetVerdict, Verdict


def target_of(protocol: ResolvedStudy, name: str | None) -> str:
    """With no name, the one to ship on."""
    names = [target.name for target in protocol.targets]
    if name not in (None, *names):
        raise InputError(f'{protocol.name} has no target "{name}". It has {words.listed(names)}.')
    return name or names[0]


def shipped_file(db: Database, run: RunRow, target: str | None, candidate: str | None) -> ShippedFile:
    """The named candidate's file, or the run's latest release, or else the recommended file."""
    verdict = require_verdict(db, run.run_id)
    on_target = target_of(ResolvedStudy.model_validate(run.protocol), target)
    released = _released(db, run)
    if not candidate and (on_it := [file for file in released if file.target == on_target]):
        return on_it[0]
    evidence = load_evidence(db, run.run_id)
    name = candidate or _recommended(verdict, next(one for one in verdict.targets if one.name == on_target))
    shipment = plan_shipment(evidence, verdict, name, None, None)
    if target and shipment.key.target != target:
        raise InputError(f"{shipment.key} is not on {target}. Name it as model/config/{target}/precision.")
    return _release_of(released, shipment) or _describe(db, evidence, shipment)


def _release_of(released: Sequence[ShippedFile], shipment: Shipment) -> ShippedFile | None:
    """The seed counts too: after a `retry`, another seed of a released candidate may be the best."""
    wanted = str(shipment.key), shipment.seed
    return next((file for file in released if (file.candidate, file.seed) == wanted), None)


def _recommended(verdict: Verdict, target: TargetVerdict) -> str:
    if target.recommended:
        return target.recommended.name
    if not target.candidates:
        raise InputError(
            f"Run {verdict.run_id} has no result. `edgeproof status {verdict.run_id}` shows why."
        )
    raise InputError(
        f"Run {verdict.run_id} recommends no new file. {target.decision.headline} {target.decision.reason}\n"
        f"To take one all the same, name it: --candidate {target.candidates[0].name}"
    )


def _describe(db: Database, evidence: Evidence, shipment: Shipment) -> ShippedFile:
    key, own, protocol, store = shipment.key, shipment.own, evidence.protocol, Store(db)
    assert own  # The run measured it.
    built = runs.artifact(db, evidence.run_id, "build", "engine", seed=shipment.seed, **key._asdict())
    header, payload = engine_file.read(store.fetch(str(built)), store.fetch)
    profile = Profile(**_answers(evidence, shipment), appearance=appearance_on_test(db, evidence, key))
    with scratch_folder() as scratch:
        sha256 = store.put(engine_file.write(scratch / "engine", header, payload))
        engine = store.put(scratch / "engine")
    graph = sha256 if header.runtime == "onnxruntime" else _graph(db, evidence.run_id, key, shipment.seed)
    return ShippedFile(
        study=protocol.name,
        run_id=evidence.run_id,
        candidate=str(key),
        seed=shipment.seed,
        target=key.target,
        runtime=header.runtime,
        precision=header.precision,
        classes=header.classes,
        preprocessing=protocol.preprocessing(key.model, key.config),
        sha256=sha256,
        engine=engine,
        graph=graph,
        profile=store_json(store, profile),
        top1=own.top1.value,
        rule=own.threshold.rule if own.threshold else None,
        rates=own.threshold.test if own.threshold else None,
        p50_ms=own.timing.p50_ms if own.timing else None,
        p99_ms=own.timing.p99_ms if own.timing else None,
        preprocess_ms=own.timing.preprocess_ms if own.timing else 0,
        images_per_s=own.timing.images_per_s.value if own.timing else None,
        size_mb=own.size_mb,
        checkpoint=checkpoint_of(db, evidence.run_id, key, shipment.seed),
        weights=protocol.weights[key.model],
        lessons=lessons_of(db, evidence.run_id, protocol, key.model),
    )


def lessons_of(db: Database, run_id: int, protocol: ResolvedStudy, model: str) -> list[Lessons]:
    """The images that the run trained that model on, then those of the release that it started from."""
    manifests = [str(runs.artifact(db, run_id, "audit", split)) for split in ("train", "val")]
    is_warm = protocol.weights[model].origin == "production"
    return [Lessons(manifests=manifests), *(protocol.origin.lessons if protocol.origin and is_warm else [])]


def checkpoint_of(db: Database, run_id: int, key: Key, seed: int) -> str | None:
    """The hash of the PyTorch weights that a file was made from. An ONNX file has none."""
    if adapted := runs.read(db, run_id).protocol.get("adapted"):
        run_id = adapted["run_id"]
    place = {"model": key.model, "config": key.config, "seed": seed}
    found = (runs.artifact(db, run_id, kind, "weights", **place) for kind in ("qat", "fine_tune"))
    return next(filter(None, found), None)


def _graph(db: Database, run_id: int, key: Key, seed: int) -> str:
    """The hash of the graph that the engine was built from."""
    import onnx

    from edgeproof.quantize.fp16 import to_fp16

    if wrapped := runs.artifact(db, run_id, "wrap", "onnx", seed=seed, **key._asdict()):
        return wrapped
    place = {"model": key.model, "config": key.config, "seed": seed}
    quantized = key.precision == "int8" and runs.artifact(
        db, run_id, "quantize", "onnx", target=key.target, **place
    )
    sha256, store = str(quantized or runs.artifact(db, run_id, "export", "onnx", **place)), Store(db)
    if key.precision != "fp16":
        return sha256
    return store_bytes(
        store, to_fp16(onnx.load_from_string(store.fetch(sha256).read_bytes())).SerializeToString()
    )


def _answers(evidence: Evidence, shipment: Shipment) -> dict[str, list[object]]:
    holdout = evidence.holdout
    assert holdout and shipment.trial
    images, (scored,), names = holdout.judged(), shipment.trial.scored, np.array(holdout.classes, object)
    return {
        "labels": names[images.labels].tolist(),
        "predicted": names[scored.predicted[images.chosen]].tolist(),
        "confidence": rounded(scored.confidence[images.chosen]).tolist(),
        "groups": [""] * len(images) if images.units is None else list(map(str, images.units)),
    }


def appearance_on_test(db: Database, evidence: Evidence, key: Key) -> dict[str, list[float]]:
    """How the judged test images look to that model, by measure. Empty if they are no longer stored."""
    store = Store(db)
    index = runs.artifact(
        db, evidence.run_id, "pack", "pack", model=key.model, config=key.config, split="test"
    )
    assert index and evidence.holdout  # It was evaluated.
    try:
        pack = Pack(PackIndex.model_validate_json(store.fetch(index).read_bytes()), store.fetch)
        looks = rounded(np.stack([*map(appearance, pack.crops())])[evidence.holdout.judged().chosen])
    except LostArtifactError:  # `gc` may have freed the images, while a later run kept the file
        return {}
    return {name: looks[:, at].tolist() for at, name in enumerate(MEASURES)}


def with_miniatures(
    db: Database, file: ShippedFile, progress: Callable[[float, str], None]
) -> tuple[ShippedFile, str | None]:
    """The file with small pictures of its training images, and a warning if some could not be made."""
    from edgeproof.data import miniatures
    from edgeproof.data.readers import image_folder

    own, *inherited = file.lessons
    manifests = filter(None, (load_manifest(db, file.run_id, split) for split in ("train", "val")))
    images = [item for manifest in manifests for item in manifest.images]
    if own.miniatures or not images:
        return file, None
    path = ResolvedStudy.model_validate(runs.read(db, file.run_id).protocol).dataset.path
    meaning = "Should one come back as a test image, it is recognized only if its bytes are the same."
    if len(images) > miniatures.MOST_IMAGES:
        return file, f"There are too many training images to keep a miniature of each. {meaning}"
    with scratch_folder() as scratch:
        lost = miniatures.write(scratch / "zip", image_folder(path), images, progress)
        if lost < len({item.sha256 for item in images}):
            own = own.model_copy(update={"miniatures": Store(db).put(scratch / "zip")})
    warning = f"{lost:,} of its training images are no longer in {path}, as this machine sees it. {meaning}"
    return file.model_copy(update={"lessons": [own, *inherited]}), warning if lost else None


def latest_release(db: Database, run: RunRow) -> ShippedFile | None:
    """The file that was last promoted from this run for its first target, whatever the verdict said."""
    target = run.protocol["targets"][0]["name"]
    return next((file for file in _released(db, run) if file.target == target), None)


def _released(db: Database, run: RunRow) -> list[ShippedFile]:
    """The latest first."""
    with db.read() as connection:
        return [file for file in releases.history(connection, run.study)[::-1] if file.run_id == run.run_id]


def for_bundle(
    db: Database, evidence: Evidence, shipment: Shipment, *, weights: bool
) -> tuple[Shipment, dict[str, bytes]]:
    """The shipment with its release's number, and the bundle's files that `score` and PyTorch read."""
    store, files, key = Store(db), {}, shipment.key
    if weights:
        checkpoint = checkpoint_of(db, evidence.run_id, key, shipment.seed)
        if checkpoint is None:
            raise InputError(f"{key.model} is an ONNX file, and has no PyTorch weights. Leave out --weights.")
        files[WEIGHTS] = store.fetch(checkpoint).read_bytes()
    if shipment.own is None:
        return shipment, files
    if file := _release_of(_released(db, runs.read(db, evidence.run_id)), shipment):
        looks = Profile.model_validate_json(store.fetch(file.profile).read_bytes()).appearance
        shipment = replace(shipment, release=file.release)
    else:
        looks = appearance_on_test(db, evidence, key)
    return shipment, files | ({APPEARANCE: json.dumps(looks).encode()} if looks else {})


def exported_from(db: Database, file: ShippedFile) -> list[str]:
    """The run's own artifacts that `export` reads, beside those that the file names."""
    model, config, target, precision = file.candidate.split("/")
    place = {"model": model, "config": config, "seed": file.seed}
    found = [
        runs.artifact(db, file.run_id, "export", "onnx", **place),
        runs.artifact(db, file.run_id, "wrap", "onnx", target=target, precision=precision, **place),
        runs.artifact(db, file.run_id, "build", "engine", target=target, precision=precision, **place),
        runs.artifact(db, file.run_id, "quantize", "onnx", target=target, **place)
        if precision == "int8"
        else None,
    ]
    return list(filter(None, found))


def store_json(store: Store, value: BaseModel) -> str:
    return store_bytes(store, value.model_dump_json().encode())


def store_bytes(store: Store, content: bytes) -> str:
    with scratch_folder() as scratch:
        Path(scratch, "file").write_bytes(content)
        return store.put(scratch / "file")
