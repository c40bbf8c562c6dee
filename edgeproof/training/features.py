"""What a frozen backbone makes of images, computed once on a machine for all epochs, seeds and configs."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from edgeproof.system.file_cache import training_cache
from edgeproof.training import hardware
from edgeproof.training.feeds import Draw, ImageFeed, in_order

FEATURE_BATCH = 32  # fixed, because a batch's size can change the last bit of its results


@torch.no_grad()
def last_step(model: nn.Module, heads: Sequence[nn.Module], inputs: torch.Tensor) -> nn.Linear | None:
    """The head, if the logits are its output and nothing more. SqueezeNet, for one, pools afterwards."""
    head = heads[0]
    if len(heads) > 1 or not isinstance(head, nn.Linear):
        return None
    features, logits = features_and_logits(model, head, inputs)
    return head if features.ndim == 2 and torch.equal(head(features), logits) else None


def shared_features(
    model: nn.Module, head: nn.Linear, images: object, batches: Callable[[], Iterable[torch.Tensor]]
) -> NDArray[np.float32]:
    """The head's input for each image. `images` (JSON data) tells these batches from any others."""

    def write(path: Path) -> None:
        with path.open("wb") as file:
            for inputs in batches():
                file.write(features_and_logits(model, head, inputs)[0].cpu().numpy().tobytes())

    where = [torch.__version__, head.weight.device.type, torch.get_num_threads()]
    path = training_cache().made_once(["features", _backbone_hash(model, head), images, where], write)
    return np.memmap(path, np.float32, "r").reshape(-1, head.in_features)


class FeatureFeed:
    """Stands in for an image feed where only the head is trained."""

    def __init__(self, model: nn.Module, head: nn.Linear, feed: ImageFeed) -> None:
        self.labels = feed.labels
        self._device = head.weight.device

        def batches() -> Iterator[torch.Tensor]:
            feed.images.keep_decoded(hardware.decoding_threads(self._device))
            return (pixels for pixels, _ in feed.batches(in_order(len(self.labels), FEATURE_BATCH)))

        self._features = shared_features(model, head, feed.images.identity, batches)

    def batches(self, draws: Sequence[Draw]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for draw in draws:
            features, labels = np.array(self._features[draw.indices]), self.labels[draw.indices]
            yield torch.from_numpy(features).to(self._device), torch.from_numpy(labels).to(self._device)


@torch.no_grad()
def features_and_logits(
    model: nn.Module, head: nn.Module, inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    seen = []
    with head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        logits = model.eval()(inputs)
    return seen[-1], logits


def _backbone_hash(model: nn.Module, head: nn.Module) -> str:
    digest = hashlib.sha256(repr(model).encode())
    own = {id(parameter) for parameter in head.parameters()}
    for tensor in (*model.parameters(), *model.buffers()):
        if id(tensor) not in own:
            digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
