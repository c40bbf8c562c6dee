"""quantize: the INT8 graph for the target's runtime, and the record of what was tried on the way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edgeproof.db.tables import quantization
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed

if TYPE_CHECKING:
    from edgeproof.quantize.search import Outcome


def _is_quantized(protocol: ResolvedStudy, place: Place) -> bool:
    """A user's INT8 graph passes through as it is."""
    return protocol.weights[str(place.model)].precision == "int8"


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    if _is_quantized(protocol, place):
        return {"graph": Input("export", place, "onnx")}
    return {
        "graph": Input("export", place, "onnx"),
        "ranges": Input("calibrate", place, "ranges"),
        "calibration": packed(place, "calibration"),
        "val": packed(place, "val"),
    }


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    settings = protocol.calibration
    runtime = RUNTIMES[protocol.target(place.target).runtime].int8_style
    params = {"runtime": runtime, "method": settings.method, "fp32_kept": settings.fp32_kept}
    return params | ({"float": settings.tensorrt_float} if runtime == "tensorrt" else {})


def _work(job: Job) -> Output:
    from edgeproof.quantize.calibration import ActivationRanges
    from edgeproof.quantize.fidelity import choose_sample
    from edgeproof.quantize.int8 import Quantizer
    from edgeproof.quantize.search import search
    from edgeproof.quantize.session import batch_size

    if _is_quantized(job.protocol, job.place):
        return Output(files={"onnx": job.input("graph")})
    model, images = job.graph(), job.pack("calibration")
    ranges, settings = ActivationRanges.load(job.input("ranges")), job.protocol.calibration
    style = RUNTIMES[job.protocol.target(job.place.target).runtime].int8_style
    outcome = search(
        Quantizer(model, ranges, style, half=settings.tensorrt_float == "fp16"),
        choose_sample(model, job.pack("val"), images),
        lambda: images.batches(batch_size(model, *images.preprocessing.shape)),
        settings.method,
        settings.fp32_kept,
        report=lambda words: job.progress(0, words),
    )
    layers = [{"position": position, **vars(layer)} for position, layer in enumerate(outcome.layers)]
    return Output(
        files={"onnx": outcome.model.SerializeToString()},
        rows={quantization.int8_trial: _trial_rows(outcome), quantization.int8_layer: layers},
        info=quantization.Int8Info(**outcome.summary()),
    )


def _trial_rows(outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {
            "trial": number,
            "chosen": trial is outcome.chosen,
            "method": trial.method,
            "equalized_layers": ", ".join(trial.equalized_layers),
            "n_float_layers": len(trial.float_layers),
            "float_layers": ", ".join(trial.float_layers),
            "int8_share": trial.int8_share,
            "estimated_fp32_kept": trial.fidelity.fp32_kept,
            "collapsed": trial.collapsed,
            "agreement": trial.fidelity.agreement,
            "divergence": trial.fidelity.divergence,
            "judged_on": "calibration" if outcome.fp32_top1 is None else "val",
            "n_images": outcome.n_images,
            "val_top1": trial.fidelity.top1,
            "fp32_val_top1": outcome.fp32_top1,
        }
        for number, trial in enumerate(outcome.trials, 1)
    ]


STAGE = StageKind(
    version=2,
    scope=("model", "config", "seed", "target"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("numpy", "onnx", "onnxruntime"),
)
