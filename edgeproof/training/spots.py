"""A head for spots, fitted on frozen features. It is a probe, or the start for a frozen backbone."""

import torch
from torch import nn
from torch.nn import functional

from edgeproof.models.spots import DROPOUT, SpotHead
from edgeproof.training.feeds import Feed, evenly
from edgeproof.training.head import BATCH, head_inputs, n_head_images
from edgeproof.training.norms import measure_norms

STEPS, LR, WEIGHT_DECAY, SMOOTHING = 300, 3e-3, 0.1, 0.1
MOST_BYTES = 1 << 29  # of features that are kept in memory


def fit_spot_head(model: nn.Module, head: SpotHead, feed: Feed, dtype: torch.dtype) -> None:
    """By gradient descent. Each class is drawn as often as any other."""
    fitting = MOST_BYTES // next(head_inputs(model, head, feed, [0], dtype)).to(dtype).nbytes
    chosen = evenly(feed.labels, min(n_head_images(head.fc.out_channels), fitting))
    features = torch.cat([batch.to(dtype) for batch in head_inputs(model, head, feed, chosen, dtype)])
    labels = torch.from_numpy(feed.labels[chosen])
    measure_norms(head, (batch.float() for batch in features.split(4 * BATCH)))
    means = head.norm.get_buffer("running_mean")[:, None, None]
    chances, generator = 1 / labels.bincount()[labels], torch.Generator().manual_seed(0)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=WEIGHT_DECAY)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = LR * (1 - step / STEPS)
        drawn = torch.multinomial(chances, BATCH, replacement=True, generator=generator)
        # Dropout puts some channels at their mean. The head's own is off here, because it is not seeded.
        kept = torch.rand(BATCH, len(means), 1, 1, generator=generator) > DROPOUT
        logits = head(torch.lerp(means, features[drawn].float(), kept.to(means) / (1 - DROPOUT)))
        functional.cross_entropy(logits, labels[drawn].to(means.device), label_smoothing=SMOOTHING).backward()
        optimizer.step()
        optimizer.zero_grad()
