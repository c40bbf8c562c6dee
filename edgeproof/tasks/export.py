"""export: the FP32 ONNX graph that every later stage starts from."""

from typing import Any

from edgeproof.db.tables import training as tables
from edgeproof.images.manifest import Manifest
from edgeproof.study.pixels import sides
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.qat import final_weights
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed

CHECKED_IMAGES = 4


def inference_params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    config = protocol.config(place.config)
    return {
        "preprocessing": protocol.preprocessing(place.model, place.config),
        "test_flip": config.test_flip,
        "test_scales": config.test_scales,
    }


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    if protocol.adapted:  # The earlier run's result is taken over.
        return {}
    # The sample only checks the graph. Other images would pass or fail the same graph, so it is not keyed.
    sample = packed(place, "sample", keyed=False)
    if protocol.weights[str(place.model)].library == "onnx":
        return {"sample": sample, "classes": Input("audit", Place(), "train")}
    return {"sample": sample, "weights": final_weights(protocol, place)}


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    weights = protocol.weights[str(place.model)]
    return inference_params(protocol, place) | (
        {"file": weights.identity(), "one_at_a_time": weights.one_at_a_time}
        if weights.library == "onnx"
        else {}
    )


def _work(job: Job) -> Output:
    from edgeproof.quantize.calibration import observed_digest

    config, weights = job.protocol.config(job.place.config), job.protocol.weights[str(job.place.model)]
    view = job.protocol.preprocessing(job.place.model, job.place.config)
    images = next(job.pack("sample").batches(CHECKED_IMAGES))
    images = images[[i % len(images) for i in range(CHECKED_IMAGES)]]
    if weights.library == "onnx":
        from edgeproof.models.own_graph import import_graph

        model, error = import_graph(weights, Manifest.read(job.input("classes")).classes, view, images)
    else:
        from edgeproof.models.networks import load_network
        from edgeproof.training.export import export_network
        from edgeproof.training.inference import Inference

        network, spec = load_network(job.input("weights"))
        inference = Inference(network, view.image_size, config.test_flip, config.test_scales)
        exported = export_network(inference, spec, view, images)
        model, error = exported.model, exported.error
        job.log(f"Exported by {exported.exporter}.")
    row = {
        **dict(zip(("image_size", "image_width"), view.shape, strict=True)),
        **dict(zip(("resize", "resize_width"), sides(view.resize), strict=True)),
        "crop_mode": view.crop_mode,
        "interpolation": view.interpolation,
        "channels": view.channels,
        "mean": str(list(view.mean)),
        "std": str(list(view.std)),
        "n_outputs": model.graph.output[0].type.tensor_type.shape.dim[1].dim_value,
        "file_sha256": weights.sha256 if weights.library == "onnx" else None,
        "logit_error": error,  # how far its logits are from those of what it was made from
    }
    files = {"onnx": model.SerializeToString(), "observed": observed_digest(model).encode()}
    return Output(files=files, rows={tables.export: [row]})


STAGE = StageKind(
    version=3,
    scope=("model", "config", "seed"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("torch", "torchvision", "timm", "onnx", "onnx-ir", "onnxscript"),
)
