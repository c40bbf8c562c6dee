"""profile: what a network costs to train and to run, measured on the machine that will train it."""

from typing import Any

from edgeproof.db.tables.search import NetworkProfile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, Place, StageKind


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    config = protocol.config(place.config)
    return {
        "weights": protocol.weights[str(place.model)].identity(),
        "shape": protocol.training_view(place.model, place.config).input_shape,
        "recipe": config.model_dump(include={"mixed_precision", "frozen_layers", "freeze_backbone"}),
        "threads": [protocol.limits.training_threads, protocol.search and protocol.search.side_by_side],
    }


def _work(job: Job) -> Output:
    from edgeproof.training.untrained import profile

    config, weights = job.protocol.config(job.place.config), job.protocol.weights[str(job.place.model)]
    return Output(info=NetworkProfile.model_validate(profile(weights, config)))


STAGE = StageKind(
    version=1,
    scope=("model", "config"),
    work=_work,
    params=_params,
    libraries=("torch", "torchvision", "timm"),
    cores="training",
    mixed_precision=lambda params: params["recipe"]["mixed_precision"],
)
