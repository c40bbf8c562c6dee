"""wrap: the graph that an application loads, in one precision, with its temperature fitted and inside it."""

import json
from typing import Any

import numpy as np

from edgeproof.stats.temperature import fit_temperature
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed

MOST_IMAGES = 2000  # One number is fitted, and more images would hardly move it.


def network_graph(place: Place) -> Input:
    """The graph from normalized images to logits. For fp16 it is still in FP32."""
    return Input("quantize" if place.precision == "int8" else "export", place, "onnx")


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {"graph": network_graph(place), "val": packed(place, "val")}


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    style = RUNTIMES[protocol.target(place.target).runtime].int8_style
    return {"precision": place.precision, "int8": style if place.precision == "int8" else None}


def _work(job: Job) -> Output:
    """Without validation images, the temperature is 1."""
    from edgeproof.models.wrapping import wrapped
    from edgeproof.quantize.fidelity import spread
    from edgeproof.quantize.fp16 import to_fp16
    from edgeproof.quantize.session import open_session

    network = to_fp16(job.graph()) if job.place.precision == "fp16" else job.graph()
    validation = job.pack("val")
    job.progress(0, "fitting the temperature")
    classes = json.loads(next(entry.value for entry in network.metadata_props if entry.key == "classes"))
    position = {name: at for at, name in enumerate(classes)}
    chosen = set(spread(len(validation), MOST_IMAGES).tolist()) if len(validation) else set()
    int8_style = _params(job.protocol, job.place)["int8"]
    session = open_session(network, integer_kernels=int8_style in (None, "onnxruntime"))
    name, logits, labels = session.get_inputs()[0].name, [], []
    for row, (image, batch) in enumerate(zip(validation.images, validation.batches(1), strict=True)):
        if row in chosen and image.label in position:
            found = session.run(None, {name: batch})[0][0]
            if np.isfinite(found).all():  # Scoring the engine says what is wrong with the others.
                logits.append(found)
                labels.append(position[image.label])
    temperature = fit_temperature(np.array(logits), np.array(labels, np.int64))
    return Output(files={"onnx": wrapped(network, validation.preprocessing, temperature).SerializeToString()})


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("onnx", "onnxruntime", "scipy"),
)
