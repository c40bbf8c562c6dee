"""fetch: download a model's published weights, so that a search learns early if it cannot have them."""

from edgeproof.models.downloads import download
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, StageKind


def _work(job: Job) -> Output:
    download(job.protocol.weights[str(job.place.model)])
    return Output()


STAGE = StageKind(
    version=1,
    scope=("model",),
    work=_work,
    params=lambda protocol, place: protocol.weights[str(place.model)].identity(),
)
