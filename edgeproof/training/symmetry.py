"""Whether flipping or turning a picture keeps its label, as shown on validation images.

Training on flipped pictures teaches a network to ignore exactly what a flip changes. So take the difference
between each picture's features and those of its flipped copy. If that difference tells classes apart, in the
same way on training and on validation images, then orientation may be part of the label.

Where that sign is weak, it is often luck, or a trait such as a carton's writing that the label does not rest
on. The sum of the two pictures' features is what a flip leaves. If the sum tells the classes apart about as
well without the difference, flips do no harm.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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
TELLING_COSINE, CLEAR_COSINE = 0.55, 0.8
MOST_ERRORS = 0.02  # that ignoring orientation may add, as a share of two classes' images
SHRINKAGE = 0.02


class Means(NamedTuple):
    """A row for each class, on both splits, in units of the spread within a class."""

    train: torch.Tensor
    val: torch.Tensor

    @property
    def cosines(self) -> torch.Tensor:
        """They do not grow with the number of images, so one part's photographs cannot pass for a pattern."""
        return functional.cosine_similarity(self.train, self.val, dim=-1)

    @property
    def squared_lengths(self) -> torch.Tensor:
        """Each split gives one factor, so that noise adds nothing on average."""
        return (self.train * self.val).sum(-1).clamp(min=0)

    @property
    def gaps(self) -> "Means":
        """From each class to each other."""
        return Means(self.train[:, None] - self.train, self.val[:, None] - self.val)


def harmless_moves(names: Sequence[str], features: Move, train: Sample, val: Sample) -> list[str]:
    """Those that hide no difference between classes: not in the network's `features`, nor in plainer ones."""
    labels = (train[1], val[1])
    if len(_on_both_splits(*labels)) < 2:
        return []  # nothing can show that a move is harmless

    def described(move: Move) -> list[list[torch.Tensor]]:
        moved = [move(pixels) for pixels, _ in (train, val)]
        return [[_in_batches(describe, pixels) for pixels in moved] for describe in (layout, edges, features)]

    before, harmless = described(lambda pixels: pixels), []
    for name in names:
        hidden, kept = [], []
        for (of_train, of_val), (moved_train, moved_val) in zip(before, described(MOVES[name]), strict=True):
            hidden.append(_class_means(of_train - moved_train, of_val - moved_val, *labels))
            centre = (of_train + moved_train).mean(0)
            kept.append(_class_means(of_train + moved_train - centre, of_val + moved_val - centre, *labels))
        apart = torch.stack([means.gaps.squared_lengths for means in kept]).amax(0)
        if not any(_matters(means, apart) for means in hidden):
            harmless.append(name)
    return harmless


def _matters(hidden: Means, apart: torch.Tensor) -> bool:
    """`apart` has the squared distances that are left between the classes, if a move hides this."""

    def errors(squared_distances: torch.Tensor) -> torch.Tensor:
        shares: torch.Tensor = torch.special.ndtr(-squared_distances.sqrt() / 2)
        return shares

    gaps = hidden.gaps
    tells = (hidden.cosines > TELLING_COSINE)[:, None] & (gaps.cosines > TELLING_COSINE)
    added = errors(apart) - errors(apart + gaps.squared_lengths)
    return bool(hidden.cosines.max() > CLEAR_COSINE or (added[tells] > MOST_ERRORS).any())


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


def _on_both_splits(train_labels: torch.Tensor, val_labels: torch.Tensor) -> list[torch.Tensor]:
    return [label for label in train_labels.unique() if (val_labels == label).any()]


def _class_means(
    train: torch.Tensor, val: torch.Tensor, train_labels: torch.Tensor, val_labels: torch.Tensor
) -> Means:
    """`train` and `val` hold one row for each image."""
    scale = train.square().mean(0).sqrt()
    scale = scale + 0.1 * scale.mean() + 1e-12
    train, val = train / scale, val / scale
    directions = torch.linalg.svd(train, full_matrices=False).Vh[:DIRECTIONS].T
    train, val = train @ directions, val @ directions

    centred = train.clone()
    for label in train_labels.unique():
        centred[train_labels == label] -= train[train_labels == label].mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    whiten = axes / (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-12).sqrt()

    classes = _on_both_splits(train_labels, val_labels)

    def means(rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        # What all classes share, such as light from one side, says nothing of the label.
        of_classes = torch.stack([rows[labels == label].mean(0) for label in classes])
        return torch.matmul(of_classes - rows.mean(0), whiten)

    return Means(means(train, train_labels), means(val, val_labels))
