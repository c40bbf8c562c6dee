"""calibrate: the range of each activation, by every method, for every target to share."""

from edgeproof.db.tables import quantization
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {
        "observed": Input("export", place, "observed"),
        "graph": Input("export", place, "onnx", keyed=False),
        "calibration": packed(place, "calibration"),
    }


def _work(job: Job) -> Output:
    from edgeproof.quantize.calibration import calibrate
    from edgeproof.quantize.session import batch_size

    pack, path = job.pack("calibration"), job.scratch / "ranges.json"
    job.progress(0, f"observing {len(pack)} images")
    model = job.graph()
    calibrate(model, pack.batches(batch_size(model, *pack.preprocessing.shape))).save(path)
    return Output(
        files={"ranges": path},
        rows={quantization.calibration_image: [image.model_dump() for image in pack.images]},
    )


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed"),
    work=_work,
    inputs=_inputs,
    libraries=("numpy", "onnx", "onnxruntime"),
)
