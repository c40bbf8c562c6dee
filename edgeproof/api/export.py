"""Writing a bundle: find the file, have a derived run make what is missing, check it, and copy it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from edgeproof.bundle import contents
from edgeproof.bundle.shipment import Shipment, plan_shipment
from edgeproof.db import runs, stages
from edgeproof.db.connect import Database, connect
from edgeproof.db.info import Info
from edgeproof.errors import InputError, StageError
from edgeproof.production.files import find_shipment, model_file
from edgeproof.queries.evidence import load_evidence
from edgeproof.queries.verdicts import require_verdict
from edgeproof.report import requirements
from edgeproof.report.console import err
from edgeproof.study.application import NO_OPENCV, TITLES, Adapted, ApplicationName, has_opencv
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RuntimeName
from edgeproof.study.section import Precision
from edgeproof.study.target import Target
from edgeproof.system.writing import check_folder, replace_folder


@dataclass(frozen=True)
class Export:
    """A bundle that has just been written. It can stand wherever a path is wanted."""

    folder: Path
    description: str
    warnings: list[str]
    files: list[str] = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)
    change: dict[str, Any] | None = field(repr=False)
    """For a file that was measured both before and after it was made for another application."""

    def __fspath__(self) -> str:
        return str(self.folder)


def export(
    name: str | None,
    to: Path,
    *,
    precision: str | None = None,
    runtime: str | None = None,
    candidate: str | None = None,
    weights: bool = False,
    application: ApplicationName | None = None,
    images: bool = False,
    maps: bool = False,
) -> Export:
    """Raises StageError, and writes nothing, for a file that does not qualify and is not the `candidate`."""
    choices = {"precision": (precision, Precision), "runtime": (runtime, RuntimeName)}
    for key, (value, kind) in (choices | {"application": (application, ApplicationName)}).items():
        if value not in (None, *get_args(kind)):
            raise InputError(f"{key} is {value!r}. Write one of: {', '.join(get_args(kind))}.")
    db = connect()
    check_folder(to, "--to")
    before = shipment = find_shipment(db, name, candidate, precision=precision, runtime=runtime)
    protocol, run_id, graph = before.evidence.protocol, before.evidence.run_id, None
    if weights and protocol.weights[before.key.model].library == "onnx":
        raise InputError(
            f"{before.key.model} is an ONNX file, and has no PyTorch weights. Leave out --weights."
        )
    if not before.trial or application not in (None, protocol.application):
        derived = _derived_study(db, before, application or protocol.application)
        run_id = finished_run(db, derived)
        if graph := runs.artifact(db, run_id, "convert", "graph"):
            evidence = replace(
                before.evidence, protocol=protocol.model_copy(update={"application": derived.application})
            )
            shipment = replace(before, evidence=evidence)
        else:
            shipment = plan_shipment(load_evidence(db, run_id), require_verdict(db, run_id), str(before.key))
    if not (candidate or shipment.release):
        _require_qualified(shipment, before)

    file, warnings = model_file(db, shipment, graph), _quantizer_warnings(db, run_id, shipment)
    if before.release and before.successor and not shipment.successor:
        warnings.append(f"It is made from {before.release.name}, which is no longer in production.")
    files, warnings, metrics = contents.bundle_files(
        db, shipment, file, warnings, weights=weights, images=images, maps=maps
    )
    contents.refuse_leftovers(to, files)
    replace_folder(to, files, contents.written_before, "--to")
    if (latest := runs.find(db, name).run_id) != before.evidence.run_id:
        warnings = [
            *warnings,
            f"This comes from the file in production. For the latest run's: export {latest}",
        ]
    description = f"{shipment.evidence.label(shipment.key)}, seed {shipment.seed}, for {shipment.runtime}"
    return Export(to, description, warnings, sorted(files), metrics, _change(before, shipment))


def _quantizer_warnings(db: Database, run_id: int, shipment: Shipment) -> list[str]:
    model, config, target, precision = shipment.key
    info = runs.info(db, run_id, "quantize", model=model, config=config, seed=shipment.seed, target=target)
    return list(Info(**info or {}).warnings) if precision == "int8" else []


def _require_qualified(shipment: Shipment, before: Shipment) -> None:
    own, verdict = shipment.own, shipment.verdict
    # A study that judges recipes has accepted that one seed may fall short. It gets a warning.
    is_excused = shipment.recommended and shipment.evidence.protocol.requirements.judge == "recipe"
    if own and own.status != "met" and not is_excused:
        cause = f"{own.label} does not qualify in run {verdict.run_id}. {requirements.shortfall(own)}"
    elif "ship" not in (before.decision.answer, shipment.decision.answer) and not before.from_release:
        cause = f"run {verdict.run_id} recommends nothing. {shipment.decision.headline}"
    else:
        return
    named = "/".join(before.key if before.trial else before.key[:3])
    raise StageError(f"Nothing was written: {cause}\nTo export it all the same, add --candidate {named}")


def _derived_study(db: Database, wanted: Shipment, application: ApplicationName | None) -> ResolvedStudy:
    """That seed of that candidate alone, with the same images, target and requirements."""
    protocol, key = wanted.evidence.protocol, wanted.key
    source = protocol.weights[key.model]
    if source.precision not in ("fp32", key.precision):
        raise InputError(
            f"{source.name} is already {source.precision.upper()}, and has no other precision. "
            "Leave out --precision."
        )
    if source.precision != "fp32" and source.tensorrt_fault and wanted.runtime == "tensorrt":
        raise InputError(
            f"TensorRT cannot build {source.name}, because {source.tensorrt_fault}. "
            "Run a study on the FP32 model."
        )
    if application and not has_opencv():
        raise InputError(NO_OPENCV)
    target = protocol.target(key.target)
    graph_only = target.runtime != wanted.runtime
    needs_fp32 = "conversion" in protocol.requirements.topics and not graph_only
    precisions = list(dict.fromkeys(["fp32"] * needs_fp32 + [key.precision]))
    target = Target(name=target.name, runtime=wanted.runtime) if graph_only else target
    parent = protocol.adapted or Adapted(
        run_id=wanted.evidence.run_id, rivals=wanted.evidence.rivals(key.target)
    )
    is_for_application = application and application != protocol.application
    suffix = wanted.runtime if graph_only else str(application) if is_for_application else key.precision
    what = f"{wanted.evidence.label(key)}, seed {wanted.seed}"
    if graph_only:
        err.print(f"Making the graph of {what}, for {wanted.runtime}.")
    else:
        err.print(f"Scoring {what}{f', as {TITLES[application]} will run it' if application else ''}.")
    changes = {
        "name": f"{runs.read(db, parent.run_id).study[: 63 - len(suffix)]}.{suffix}",
        "application": application,
        "adapted": parent.model_copy(update={"graph_only": graph_only}),
        "search": None,
        "configs": list({c.name: c for c in (*protocol.configs, *protocol.added_configs)}.values()),
        "added_configs": [],
        "only": [f"{key.model}/{key.config}"],
        "seeds": [wanted.seed],
        "targets": [target.model_copy(update={"precisions": precisions}).for_application(application)],
        "requirements": protocol.requirements.model_copy(update={"judge": "file"}),
        "baseline": protocol.baseline if protocol.baseline_is_production else None,
    }
    return protocol.model_copy(update=changes)


def finished_run(db: Database, protocol: ResolvedStudy) -> int:
    """Run it, and return its id. Raises StageError unless every stage is done."""
    from edgeproof.flows import api

    run = api.run_protocol(protocol)
    if run.state != "done":
        with db.read() as connection:
            failed = stages.in_states(connection, run.run_id, "failed")
        causes = "".join(f"\n{stage.name}: {stage.error}" for stage in failed)
        raise StageError(f"Nothing was written, because run {run.run_id} did not finish.{causes}")
    return run.run_id


def _change(before: Shipment, after: Shipment) -> dict[str, Any] | None:
    if before is after or not (before.own and before.trial and after.own and after.trial):
        return None
    (old,), (new,) = before.trial.scored, after.trial.scored
    figures = {
        side: {
            "top1": own.top1.value,
            "p99_ms": own.timing and own.timing.p99_ms,
            "preprocess_ms": own.timing and own.timing.preprocess_ms,
            "requirements": {check.requirement: check.status for check in own.checks},
        }
        for side, own in (("before", before.own), ("after", after.own))
    }
    changed = float((old.predicted != new.predicted).mean())
    return {"from_run": before.evidence.run_id, "answers_changed": changed, **figures}
