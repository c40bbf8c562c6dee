"""conventions: try other preprocessings and label orders for a user's model, and say if one does better.

It reads training and validation images only, and its whole output is warnings.
"""

import json
from dataclasses import replace

import numpy as np

from edgeproof.db.info import Info
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed


def applies(protocol: ResolvedStudy, place: Place) -> bool:
    """A model that is trained here learns whatever preprocessing and labels it is given."""
    weights = protocol.weights[str(place.model)]
    return weights.origin in ("file", "hub") and not protocol.config(place.config).trains(weights)


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {
        "graph": Input("export", replace(place, seed=protocol.seeds[0]), "onnx"),
        "images": packed(place, "trial"),
    }


def _work(job: Job) -> Output:
    from edgeproof.models.check_preprocessing import check_preprocessing
    from edgeproof.quantize.fidelity import SampleImages

    pack, model = job.pack("images"), job.graph()
    classes = json.loads(next(entry.value for entry in model.metadata_props if entry.key == "classes"))
    crops, position = np.array(list(pack.crops())), {name: at for at, name in enumerate(classes)}
    warnings = check_preprocessing(
        lambda view, rows: SampleImages(crops[rows], view.normalize, None).logits(
            model, integer_kernels=True
        ),
        np.array([position[image.label] for image in pack.images], np.int64),
        classes,
        pack.preprocessing,
        job.protocol.weights[str(job.place.model)].takes_bytes,
    )
    for warning in warnings:
        job.log(warning)
    return Output(info=Info(warnings=warnings))


STAGE = StageKind(
    version=1,
    scope=("model", "config"),
    work=_work,
    inputs=_inputs,
    params=lambda protocol, place: {"takes_bytes": protocol.weights[str(place.model)].takes_bytes},
    libraries=("onnxruntime",),
)
