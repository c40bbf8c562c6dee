"""Whether flipping or turning a picture keeps its label, as shown on validation images.

Training on flipped pictures teaches a network to ignore exactly what a flip changes. So take the difference
between each picture's features and those of its flipped copy. If that difference tells classes apart, in the
same way on training and on validation images, then orientation is part of the label, and flips would hide it.
"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

Move = Callable[[torch.Tensor], torch.Tensor]
Sample = tuple[torch.Tensor, torch.Tensor]  # pixels from 0 to 1, and their labels

# By the keys of `Augmentation`.
MOVES: dict[str, Move] = {
    "flip": lambda pixels: pixels.flip(-1),
    "vertical_flip": lambda pixels: pixels.flip(-2),
    "turns": lambda pixels: pixels.rot90(1, (-2, -1)),
}
DIRECTIONS = 48
# Between a class's mean difference on the two splits. That of unrelated directions spreads by 0.14.
TELLING_COSINE = 0.55
SHRINKAGE = 0.02


def harmless_moves(names: Sequence[str], features: Move, train: Sample, val: Sample) -> list[str]:
    """Those whose effect tells no class apart: not by the network's `features`, nor by plainer ones."""
    harmless = list(names)
    for describe in (layout, edges, features):
        if harmless:
            before = [_in_batches(describe, pixels) for pixels, _ in (train, val)]
        for name in list(harmless):
            of_train, of_val = (
                rows - _in_batches(describe, MOVES[name](pixels))
                for rows, (pixels, _) in zip(before, (train, val), strict=True)
            )
            if agreement(of_train, train[1], of_val, val[1]) > TELLING_COSINE:
                harmless.remove(name)
    return harmless


def reduced(pixels: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    return functional.interpolate(pixels, shape, mode="bilinear", antialias=True)


def _in_batches(describe: Move, pixels: torch.Tensor) -> torch.Tensor:
    batches = (batch.contiguous(memory_format=torch.channels_last) for batch in pixels.split(32))
    return torch.cat([describe(batch).cpu() for batch in batches])


def edges(pixels: torch.Tensor) -> torch.Tensor:
    """Which way a picture's edges and corners face. Pretrained networks have learned to overlook that."""
    filters = torch.randn(128, 1, 7, 7, generator=torch.Generator().manual_seed(0)).cumsum(2).cumsum(3)
    filters = (filters - filters.mean((2, 3), keepdim=True)).to(pixels.device)
    responses = functional.conv2d(pixels.mean(1, keepdim=True), filters, stride=3)
    return responses.relu_().square_().mean((2, 3)).sqrt()


def layout(pixels: torch.Tensor) -> torch.Tensor:
    """Where a picture is bright, and where it has detail. A network's pooled features say little of that."""
    grey = pixels.mean(1, keepdim=True)
    detail = (grey - functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs()
    return functional.adaptive_avg_pool2d(torch.cat([grey, detail], 1), 8).flatten(1)


def agreement(
    train: torch.Tensor, train_labels: torch.Tensor, val: torch.Tensor, val_labels: torch.Tensor
) -> float:
    """The highest cosine, over the classes, between a class's mean difference on train and on validation.

    `train` and `val` hold one row of differences for each image. A cosine does not grow with the number of
    images, so several photographs of one part cannot pass for a pattern.
    """
    scale = train.square().mean(0).sqrt()
    scale = scale + 0.1 * scale.mean() + 1e-12
    train, val = train / scale, val / scale
    directions = torch.linalg.svd(train, full_matrices=False).Vh[:DIRECTIONS].T
    train, val = train @ directions, val @ directions

    classes = [label for label in train_labels.unique() if (val_labels == label).any()]
    if len(classes) < 2:
        return 1.0  # nothing can show that the move is harmless
    centred = train.clone()
    for label in train_labels.unique():
        centred[train_labels == label] -= train[train_labels == label].mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    whiten = axes / (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-12).sqrt()

    def class_means(rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        # What all classes share, such as light from one side, says nothing of the label.
        means = torch.stack([rows[labels == label].mean(0) for label in classes])
        return torch.matmul(means - rows.mean(0), whiten)

    cosines = functional.cosine_similarity(class_means(train, train_labels), class_means(val, val_labels))
    return float(cosines.max())
