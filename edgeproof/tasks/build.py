"""build: an engine for the target's device, from the exported graph or the quantized one.

This is the one place that decides which graph ships. The file in production passes through it too: its own
engine is kept if the device can still load it, and otherwise one is built from its graph.
"""

import hashlib
from pathlib import Path
from typing import Any

from edgeproof.db.tables import timing
from edgeproof.errors import StageError
from edgeproof.runtimes import agreement, engine_file
from edgeproof.runtimes.engine_file import Header
from edgeproof.runtimes.interface import Built
from edgeproof.runtimes.rig import Rig
from edgeproof.study.model_file import PRODUCTION, ModelFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.system.hashing import hash_json
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed
from edgeproof.tasks.wrap import network_graph

REBUILT = (
    "The shipped engine was built for another device, or another version of its runtime, and cannot be "
    "loaded here. An engine built anew from the same graph was scored in its place."
)


def place_of(file: ModelFile, split: str) -> Place:
    """Where a finished file's stages stand in a later run."""
    return Place(PRODUCTION, file.config, file.seed, file.target, file.precision, split)


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    graph = Input("wrap", place, "onnx") if protocol.application else network_graph(place)
    inputs = {} if protocol.released(place.config) else {"graph": graph}
    target = protocol.target(place.target)
    # `export` has already checked the graph on the study's own ONNX Runtime.
    if target.runtime != "onnxruntime" or target.ssh or target.pool:
        # The sample only checks the engine, and does not shape it.
        inputs["sample"] = packed(place, "sample", keyed=False)
    return inputs


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    target = protocol.target(place.target)
    settings = target.model_dump(include=set(RUNTIMES[target.runtime].built_with))
    if file := protocol.released(place.config):
        settings |= file.model_dump(include={"engine", "graph", "fp32_graph"})
    return {"runtime": target.runtime, "precision": place.precision, **settings}


def _work(job: Job) -> Output:
    target, precision = job.protocol.target(job.place.target), str(job.place.precision)
    graph, path = graph_to_build(job, precision), job.scratch / "engine"
    file = job.protocol.released(job.place.config)
    shipped = file.engine if file and file.precision == precision and file.sha256 != file.graph else None
    job.progress(0, f"building for {target.runtime}")
    # TensorRT picks its kernels by timing them, so other work on the GPU would make it pick slower ones.
    with job.rig(alone=RUNTIMES[target.runtime].loads_cuda) as rig:
        built = _still_loadable(job, rig, shipped) if shipped else None
        warnings = [REBUILT] if shipped and not built else []
        built = built or rig.build(graph, precision, target.batch_sizes, target.workspace_mb)
        header = built.header
        payload = engine_file.write(path, header, built.payload)
        warnings += _check(job, rig, graph, path, header) if "sample" in job.inputs else []

    info = timing.EngineInfo(emulated=built.emulated, engine_bytes=len(built.payload), warnings=warnings)
    built_for = ", ".join(f"{key}={value}" for key, value in header.identity.items())
    # A benchmark times the preprocessing too.
    shape = hash_json([built.shape, header.precision, header.preprocessing])
    return Output(
        files={"engine": path, "payload": payload, "graph": graph, "shape": shape.encode()},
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


def _still_loadable(job: Job, rig: Rig, engine: str) -> Built | None:
    header, payload = engine_file.read(job.artifacts.fetch(engine), job.artifacts.fetch)
    if (header.runtime, header.identity) != (rig.runtime, rig.describe().identity):
        return None
    return Built(header, payload, shape=hashlib.sha256(payload).hexdigest(), layers=[], log="")


def graph_to_build(job: Job, precision: str) -> Path:
    if file := job.protocol.released(job.place.config):
        return job.artifacts.fetch(file.graph if precision == file.precision else str(file.fp32_graph))
    if precision != "fp16" or job.protocol.application:  # A wrapped graph is in its precision.
        return job.input("graph")

    from edgeproof.quantize.fp16 import to_fp16

    path = job.scratch / "fp16"
    path.write_bytes(to_fp16(job.graph()).SerializeToString())
    return path


def _check(job: Job, rig: Rig, graph: Path, engine: Path, header: Header) -> list[str]:
    """Raises StageError for a faulty engine. Returns a warning where it cannot be checked."""

    sizes = header.profiles or [1]
    if header.precision != "fp32" and sizes == [1]:
        return []
    job.progress(0.9, "checking the engine's outputs")
    found = rig.outputs_by_batch_size(engine, job.input("sample"), sizes, cuda_graphs=False)
    outputs, warnings = dict(zip(sizes, found, strict=True)), []
    if header.precision == "fp32":
        sample = job.pack("sample")
        try:
            expected = agreement.graph_outputs(graph, next(sample.feeds(len(sample))))
        except StageError as error:
            warnings.append(f"The FP32 engine was not checked against its graph. {error}")
        else:
            agreement.require_same_as_graph(outputs[1], expected)
    agreement.require_same_at_each_batch_size(outputs, header.precision)
    return warnings


STAGE = StageKind(
    version=3,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("onnx",),
    runs_on="target",
)
