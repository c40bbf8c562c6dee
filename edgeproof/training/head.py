"""A last layer fitted on frozen features.

Fine-tuning from a random head first damages the features with that head's gradients (Kumar et al.,
"Fine-Tuning can Distort Pretrained Features", 2022). A fitted head also shows, in seconds, how well a
network's features suit a dataset.
"""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import nn
from torch.nn import functional

from edgeproof.training.features import features_and_logits
from edgeproof.training.feeds import Draw, Feed, evenly

BATCH = 16
LEANINGS = (0, 0.25, 0.5)  # towards rare classes, as powers of their rarity
RIDGE = 1e-3  # for features whose mean squared length is 1


def n_head_images(n_classes: int) -> int:
    return min(max(400, 8 * n_classes), 4000)


def head_input(model: nn.Module, head: nn.Module, pixels: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    with torch.autocast(pixels.device.type, dtype, enabled=dtype != torch.float32):
        return features_and_logits(model, head, pixels)[0]


def head_inputs(
    model: nn.Module, head: nn.Module, feed: Feed, indices: Sequence[int], dtype: torch.dtype
) -> Iterator[torch.Tensor]:
    """For those images, a batch at a time."""
    draws = [Draw(list(indices[start : start + BATCH])) for start in range(0, len(indices), BATCH)]
    return (head_input(model, head, pixels, dtype) for pixels, _ in feed.batches(draws))


def pooled(batches: Iterable[torch.Tensor]) -> torch.Tensor:
    """One row for each image, on the CPU."""
    on_cpu = (features.float().cpu() for features in batches)
    return torch.cat([features.flatten(2).mean(2) if features.ndim > 2 else features for features in on_cpu])


def logistic_regression(
    features: torch.Tensor, labels: torch.Tensor, n_classes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The weights and biases of a linear layer, for which every class counts alike."""
    mean = features.mean(0)
    scale = (features - mean).square().sum(1).mean().sqrt() + 1e-12
    features = (features - mean) / scale
    class_weights = 1 / labels.bincount(minlength=n_classes).clamp(min=1)
    weights = torch.zeros(n_classes, features.shape[1], requires_grad=True)
    biases = torch.zeros(n_classes, requires_grad=True)
    solver = torch.optim.LBFGS([weights, biases], max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        solver.zero_grad()
        logits = functional.linear(features, weights, biases)
        total = functional.cross_entropy(logits, labels, class_weights) + RIDGE / 2 * weights.square().sum()
        total.backward()
        return total

    solver.step(loss)
    fitted = weights.detach() / scale
    return fitted, biases.detach() - fitted @ mean


def top1_and_mean_recall(logits: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    right = (logits.argmax(1) == labels).double()
    return right.mean().item(), (labels.bincount(right) / labels.bincount()).nanmean().item()


def offsets_for_rare_classes(logits: torch.Tensor, labels: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
    """What to add to each class's logit, by these validation images. `sizes` counts the training images.

    A network learns a rare class's few images by heart, however they are weighted, and then names that class
    too seldom on new ones. The offsets must gain more in mean recall than they lose in top-1.
    """
    rarity = (sizes.max() / sizes.clamp(min=1)).log() * (sizes > 0)

    def score(leaning: float) -> float:
        return sum(top1_and_mean_recall(logits + leaning * rarity, labels))

    offsets: torch.Tensor = max(LEANINGS, key=score) * rarity
    return offsets


def fit_head(model: nn.Module, head: nn.Linear, feed: Feed, dtype: torch.dtype) -> None:
    chosen = evenly(feed.labels, n_head_images(head.out_features))
    features = pooled(head_inputs(model, head, feed, chosen, dtype))
    weights, biases = logistic_regression(features, torch.from_numpy(feed.labels[chosen]), head.out_features)
    with torch.no_grad():
        head.weight.copy_(weights)
        if head.bias is not None:
            head.bias.copy_(biases)
