"""export_untrained: a network's graph with random weights, which a search times before it trains it."""

from typing import Any

from edgeproof.images.manifest import Manifest
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks import export
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    # Other photographs would give other weights, and the same speed.
    sample = packed(place, "sample", keyed=False)
    return {"classes": Input("audit", Place(), "train"), "sample": sample}


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    params = export.inference_params(protocol, place) | {
        "weights": protocol.weights[str(place.model)].identity()
    }
    if place.precision == "int8":
        style = RUNTIMES[protocol.target(place.target).runtime].int8_style
        params |= {"int8": style, "float": protocol.calibration.tensorrt_float}
    return params | ({"precision": place.precision} if protocol.application else {})


def _work(job: Job) -> Output:
    from edgeproof.models.networks import NetworkSpec
    from edgeproof.models.wrapping import wrapped
    from edgeproof.quantize.calibration import calibrate
    from edgeproof.quantize.fp16 import to_fp16
    from edgeproof.quantize.int8 import to_int8
    from edgeproof.training.export import export_network
    from edgeproof.training.inference import Inference
    from edgeproof.training.untrained import untrained_network

    config, weights = job.protocol.config(job.place.config), job.protocol.weights[str(job.place.model)]
    preprocessing = job.protocol.preprocessing(job.place.model, job.place.config)
    spec = NetworkSpec.of(weights, preprocessing.image_size, Manifest.read(job.input("classes")).classes)
    network, images = untrained_network(spec, next(job.pack("sample").batches(export.CHECKED_IMAGES)))
    inference = Inference(network, preprocessing.image_size, config.test_flip, config.test_scales)
    graph = export_network(inference, spec, preprocessing, images).model
    if style := _params(job.protocol, job.place).get("int8"):
        half = job.protocol.calibration.tensorrt_float == "fp16"
        graph = to_int8(graph, calibrate(graph, [images]), style, "minmax", half=half)
    if preprocessing.application:
        graph = wrapped(
            to_fp16(graph) if job.place.precision == "fp16" else graph, preprocessing, 2
        )  # not 1, which a runtime skips
    return Output(files={"onnx": graph.SerializeToString()})


STAGE = StageKind(
    version=1,
    scope=("model", "config", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=export.STAGE.libraries,
)
