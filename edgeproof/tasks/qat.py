"""qat: quantization-aware epochs. They are a stage, so configs with and without them share a training."""

from typing import Any

from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import fine_tune
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind


def final_weights(protocol: ResolvedStudy, place: Place) -> Input:
    """The weights that ship: this stage's where the config asks for it, and otherwise fine_tune's."""
    return Input("qat" if protocol.config(place.config).qat_epochs else "fine_tune", place, "weights")


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {"start": Input("fine_tune", place, "weights"), **fine_tune.training_inputs(protocol, place)}


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    return fine_tune.training_params(protocol, place, protocol.config(place.config).qat_recipe(place.model))


def _work(job: Job) -> Output:
    from edgeproof.models.networks import load_network

    network, spec = load_network(job.input("start"))
    recipe = job.protocol.config(job.place.config).qat_recipe(job.place.model)
    return fine_tune.train(job, network, spec, recipe, job.inputs["start"].sha256)


STAGE = StageKind(
    version=3,
    scope=("model", "config", "seed"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=fine_tune.LIBRARIES,
    reads_dataset=True,
    time_limit="training_minutes",
    cores="training",
)
