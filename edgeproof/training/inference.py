"""A trained network as it will infer, and PyTorch's own logits for a pack."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from edgeproof.images.packs import Pack
from edgeproof.models.networks import head_layers
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Size, times
from edgeproof.training.features import FEATURE_BATCH, last_step, shared_features


class Inference(nn.Module):
    """A network with its test-time flips and scales, which are part of the graph so that they are timed."""

    def __init__(self, network: nn.Module, image_size: Size, flip: bool, scales: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.image_size = image_size
        self.flip = flip
        self.sizes = [times(image_size, scale) for scale in scales]
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.flip:
            images = torch.cat([images, images.flip(3)])
        first, *others = (self._logits_at(size, images) for size in self.sizes)
        logits = sum(others, first) / len(self.sizes) if others else first
        return logits.reshape(2, -1, int(logits.shape[1])).mean(0) if self.flip else logits

    def _logits_at(self, size: Size, images: torch.Tensor) -> torch.Tensor:
        if size != self.image_size:
            images = nn.functional.interpolate(images, sides(size), mode="bilinear")
        logits: torch.Tensor = self.network(images)
        return logits


@torch.no_grad()
def pack_logits(
    inference: Inference, pack: Pack, device: torch.device, *, frozen: bool
) -> Iterator[NDArray[np.float32]]:
    """Batch by batch. The seeds of a `frozen` backbone differ in the head alone, so they share its pass."""
    inference.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batches(size: int = FEATURE_BATCH) -> Iterator[torch.Tensor]:
        return (torch.from_numpy(batch).to(device) for batch in pack.batches(size))

    # In true float32: a GPU would otherwise take TF32 for convolutions.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        head = None
        if frozen and inference.sizes == [inference.image_size] and not inference.flip:
            head = last_step(inference, list(head_layers(inference.network).values()), next(batches(2)))
        if head is None:
            yield from (inference(batch).cpu().numpy() for batch in batches())
            return
        features = shared_features(inference, head, [pack.index.shards, pack.preprocessing], batches)
        for start in range(0, len(features), FEATURE_BATCH):
            yield head(torch.tensor(features[start : start + FEATURE_BATCH], device=device)).cpu().numpy()
