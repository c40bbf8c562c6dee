"""build: an engine for the target's device, from the exported graph or the quantized one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.study.protocol import Protocol
    from edgeproof.tasks.job import Job


def _inputs(protocol: Protocol, place: Place) -> dict[str, Input]:
    return {"graph": Input("quantize" if place.precision == "int8" else "export", place, "onnx")}


def _params(protocol: Protocol, place: Place) -> dict[str, Any]:
    target = protocol.target(place.target)
    settings = target.model_dump(include=set(RUNTIMES[target.runtime].built_with))
    return {"runtime": target.runtime, "precision": place.precision, **settings}


def _work(job: Job) -> Output:
    import onnx

    from edgeproof import runtimes, settings
    from edgeproof.db.tables import timing
    from edgeproof.hashing import hash_json
    from edgeproof.quantize.fp16 import to_fp16
    from edgeproof.runtimes import engine_file
    from edgeproof.runtimes.interface import BuildOptions

    target, precision = job.protocol.target(job.place.target), str(job.place.precision)
    graph = job.input("graph").read_bytes()
    model = onnx.load_from_string(graph)
    if precision == "fp16":
        model = to_fp16(model)
    job.progress(0, f"building for {target.runtime}")
    options = BuildOptions(tuple(target.batch_sizes), target.workspace_mb, settings.home() / target.runtime)
    built = runtimes.get(target.runtime).build(model, precision, options)

    header, path = built.header, job.scratch / "engine"
    # Serializing a graph again may give other bytes for the same content, which would be stored twice.
    is_the_graph = precision != "fp16" and built.payload == model.SerializeToString()
    payload = engine_file.write(path, header, graph if is_the_graph else built.payload)
    info = timing.EngineInfo(emulated=built.emulated, engine_bytes=payload.stat().st_size)
    built_for = ", ".join(f"{key}={value}" for key, value in header.identity.items())
    # A benchmark times the preprocessing too.
    shape = hash_json([built.shape, header.precision, header.preprocessing])
    return Output(
        files={"engine": path, "payload": payload, "shape": shape.encode()},
        rows={
            timing.engine: [
                {**info.model_dump(exclude={"warnings"}), "built_for": built_for, "build_log": built.log}
            ],
            timing.engine_layer: [
                {"position": at, **layer._asdict()} for at, layer in enumerate(built.layers)
            ],
        },
        info=info,
    )


STAGE = StageKind(
    name="build",
    version=2,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("onnx",),
    runs_on="target",
)
