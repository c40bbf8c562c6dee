"""linear_probe: the validation logits of a head that is fitted on a network's frozen features."""

from collections.abc import Iterator
from typing import Any

from edgeproof.images.manifest import Manifest
from edgeproof.study.recipe import Augmentation
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import fine_tune
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind

VALIDATION_IMAGES = 300


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    return {
        "weights": protocol.weights[str(place.model)].identity(),
        "view": protocol.training_view(place.model, place.config),
        "mixed_precision": protocol.config(place.config).mixed_precision,
    }


def _work(job: Job) -> Output:
    import torch

    from edgeproof.models.networks import new_layers
    from edgeproof.models.spots import SpotHead
    from edgeproof.training import hardware
    from edgeproof.training.feeds import ImageFeed, evenly
    from edgeproof.training.head import head_inputs, logistic_regression, n_head_images, pooled
    from edgeproof.training.spots import fit_spot_head
    from edgeproof.training.trainer import TrainingData, image_feed, seeing

    params, device = _params(job.protocol, job.place), hardware.training_device()
    train, val = (Manifest.read(job.input(split)) for split in ("train", "val"))
    network = fine_tune.start_of(job, train.classes)[0].network
    model, head = seeing(network, params["view"], device), new_layers(network)[0]
    data = TrainingData(job.image_folder, train, val, params["view"])
    dtype = hardware.arithmetic(device, params["mixed_precision"])

    def sample(split: Manifest, count: int) -> tuple[Manifest, ImageFeed]:
        chosen = evenly(image_feed(data, split, Augmentation(), device).labels, count)
        part = split.model_copy(update={"images": [split.images[at] for at in chosen]})
        feed = image_feed(data, part, Augmentation(), device)
        feed.images.keep_decoded(hardware.decoding_threads(device))
        return part, feed

    def features(feed: ImageFeed) -> Iterator[torch.Tensor]:
        return head_inputs(model, head, feed, range(len(feed.labels)), dtype)

    _, known = sample(train, n_head_images(len(train.classes)))
    scored, unknown = sample(val, max(VALIDATION_IMAGES, 4 * len(val.classes)))
    if isinstance(head, SpotHead):
        fit_spot_head(model, head, known, dtype)
        with torch.no_grad():
            logits = torch.cat([head(batch.float()).cpu() for batch in features(unknown)])
    else:
        labels = torch.from_numpy(known.labels)
        fitted = logistic_regression(pooled(features(known)), labels, len(train.classes))
        logits = torch.nn.functional.linear(pooled(features(unknown)), *fitted)
    return Output(files={"logits": fine_tune.validation_logits(job, scored, logits.numpy())})


STAGE = StageKind(
    version=2,
    scope=("model", "config"),
    work=_work,
    inputs=lambda protocol, place: {split: Input("audit", Place(), split) for split in ("train", "val")},
    params=_params,
    libraries=fine_tune.LIBRARIES,
    reads_dataset=True,
    cores="training",
    mixed_precision=lambda params: params["mixed_precision"],
)
