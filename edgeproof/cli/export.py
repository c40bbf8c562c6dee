"""edgeproof export"""

from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import err, out
from edgeproof.study.application import ApplicationName
from edgeproof.study.runtimes import RUNTIMES, RuntimeName

if TYPE_CHECKING:
    from edgeproof.bundle.shipment import Shipment
    from edgeproof.db.connect import Database
    from edgeproof.db.rows import RunRow


def export(
    run: str | None = None,
    /,
    *,
    to: Path,
    precision: Literal["fp32", "fp16", "int8"] | None = None,
    runtime: Annotated[RuntimeName | None, Parameter(name="--for")] = None,
    candidate: str | None = None,
    weights: bool = False,
    application: ApplicationName | None = None,
    images: Annotated[bool, Parameter(negative="--no-images", show_default=False)] = True,
    json: JsonFlag = False,
) -> int:
    """Write the recommended model, with all that is needed to use it, to a folder.

    Args:
        run: A run's id, or a study's name for its latest run. Left out, the latest run of all.
        to: The folder to write.
        precision: This precision in place of the recommended one.
        runtime: Write this runtime's graph as model.onnx, whatever target the run used.
        candidate: Another candidate, as model/config/target/precision. All but the model may be left out.
        weights: Also write the PyTorch weights, as weights.safetensors.
        application: Write the bundle for this program. If the run was not for it, the file is scored again.
        images: --no-images draws the self-test's pictures, so that the bundle holds none of yours.
    """
    import onnx

    from edgeproof.bundle import contents as bundle
    from edgeproof.bundle.shipment import plan_shipment
    from edgeproof.cli import adapt
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.evidence import load_evidence
    from edgeproof.queries.shipped import for_bundle, latest_release
    from edgeproof.queries.verdicts import require_verdict
    from edgeproof.tasks.handover import handover_files, wrapped_graph

    db = connect()
    found = runs.find(db, run)
    verdict, evidence = require_verdict(db, found.run_id), load_evidence(db, found.run_id)
    is_named = bool(candidate or precision or runtime)
    released = None if is_named else latest_release(db, found)
    candidate, seed = (released.candidate, released.seed) if released else (candidate, None)
    shipment = plan_shipment(evidence, verdict, candidate, precision, runtime, seed)
    bundle.check_folder(to)
    adapted = None
    if application and application != evidence.protocol.application:
        adapted = adapt.adapt(db, evidence, shipment, application)
        found, shipment = adapted.run, adapted.shipment
        verdict, evidence = require_verdict(db, found.run_id), load_evidence(db, found.run_id)
    shipment, extras = for_bundle(db, evidence, shipment, weights=weights)

    graph, quantizer_warnings = _graph(db, found, shipment)
    if evidence.protocol.application:
        graph = wrapped_graph(db, evidence, shipment, graph)
    warnings = [
        *bundle.warnings_for(verdict, shipment),
        *quantizer_warnings,
        *(adapted.warnings if adapted else ()),
    ]
    files = {"model.onnx": graph, **_engine(db, found.run_id, shipment), **extras}
    metadata = {entry.key: entry.value for entry in onnx.load_from_string(files["model.onnx"]).metadata_props}
    files |= bundle.describe(
        db, evidence, verdict, shipment, loads(metadata["classes"]), "model.engine" in files, warnings
    )
    added, notes = handover_files(db, evidence, shipment, files, images=images)
    files |= added
    bundle.write(to, files)

    for warning in (*warnings, *notes):
        err.print(warning)
    if json:
        change = {"change": adapted.change} if adapted else {}
        print_json({**bundle.metrics(verdict, shipment, warnings), "files": sorted(files), **change})
    else:
        if adapted and adapted.change:
            adapt.show(adapted.change, str(application))
        label = f"{evidence.label(shipment.key)}, seed {shipment.seed}, for {shipment.runtime}"
        out.print(f"Wrote {label}, to {to}. Its README.md says how to use it.", soft_wrap=True)
    # Under the first rule, and for a new application, this command is the only check of the file itself.
    # Whoever names what to export has made the decision, and gets a warning only.
    # Whoever promoted it has too, but not for a new application.
    is_gate = not is_named and (adapted is not None or (verdict.rule == 1 and not candidate))
    return int(is_gate and shipment.own is not None and shipment.own.status != "met")


def _graph(db: "Database", run: "RunRow", shipment: "Shipment") -> tuple[bytes, list[str]]:
    """With the quantizer's warnings, if it has any."""
    import onnx

    from edgeproof.db import runs
    from edgeproof.db.store import Store
    from edgeproof.quantize.fp16 import to_fp16
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.int8_graph import int8_graph

    key, seed = shipment.key, shipment.seed
    weights = ResolvedStudy.model_validate(run.protocol).weights[key.model]
    is_lowered = weights.precision != "fp32"  # a user's FP16 or INT8 graph, which ships as it is
    if is_lowered and key.precision != weights.precision:
        raise InputError(
            f"{weights.name} is already {weights.precision.upper()}, and has no other precision. "
            "Leave out --precision."
        )
    if is_lowered and weights.tensorrt_fault and shipment.runtime == "tensorrt":
        raise InputError(
            f"TensorRT cannot build {weights.name}, because {weights.tensorrt_fault}. "
            "Run a study on the FP32 model."
        )
    if key.precision == "int8" and not is_lowered:
        if shipment.trial is None:
            err.print(f"Writing the INT8 graph for {shipment.runtime}. This may take a few minutes.")
        graph, info = int8_graph(
            db, run, model=key.model, config=key.config, seed=seed, runtime=shipment.runtime
        )
        return graph, list(info.warnings)
    sha256 = runs.artifact(db, run.run_id, "export", "onnx", model=key.model, config=key.config, seed=seed)
    assert sha256  # Some engine of this seed was evaluated.
    graph = Store(db).fetch(sha256).read_bytes()
    if key.precision == "fp16" and not is_lowered:
        graph = to_fp16(onnx.load_from_string(graph)).SerializeToString()
    return graph, []


def _engine(db: "Database", run_id: int, shipment: "Shipment") -> dict[str, bytes]:
    """The very bytes that were measured. For ONNX Runtime they are the graph."""
    from edgeproof.db import runs
    from edgeproof.db.store import Store
    from edgeproof.runtimes import engine_file

    sha256 = runs.artifact(db, run_id, "build", "engine", seed=shipment.seed, **shipment.key._asdict())
    if shipment.trial is None or sha256 is None:
        return {}
    store = Store(db)
    header, payload = engine_file.read(store.fetch(sha256), store.fetch)
    files = {RUNTIMES[header.runtime].payload: payload}
    if "model.engine" in files:
        files["engine.json"] = header.model_dump_json(indent=2, exclude={"classes", "preprocessing"}).encode()
    return files
