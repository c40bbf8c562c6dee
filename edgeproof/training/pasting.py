"""`paste_onto`: defects are cut from the pictures where the network sees them, and pasted onto good parts.

A few defective parts can be told from the good ones by their surfaces alone. On another part's surface, only
the defect is left to go by. No masks are needed, because a network for spots says where each class shows.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch

from edgeproof.models.spots import SpotHead

PASTED = 0.6  # of the plain images
DECOYS = 0.5  # of the patches are plain themselves, so that a seam says nothing of the class
RADII = (0.15, 0.3)  # of a side
SOLID, FADED = 0.8, 1.4  # radii from the centre
MOST_GAIN = 2.5  # by which a patch is brightened or darkened, to match its new place
KEPT = 128  # images, of all classes together

Item = TypeVar("Item")


class Source(NamedTuple):
    pixels: torch.Tensor
    down: float  # where its class shows, as shares of the height and the width
    across: float


class Paster:
    """Call `paste` before a batch goes through the network, and `learn` after. It draws from torch's CPU."""

    def __init__(self, head: SpotHead, plain: int) -> None:
        """`plain` is the class to paste onto."""
        self._plain, self._scores = plain, torch.empty(0)
        head.fc.register_forward_hook(lambda _, __, scores: setattr(self, "_scores", scores.detach()))
        room = max(KEPT // head.fc.out_channels, 2)
        self._sources: dict[int, deque[Source]] = defaultdict(lambda: deque(maxlen=room))
        self._untouched: list[tuple[int, torch.Tensor, int]] = []  # place in the batch, image and label

    def forget(self) -> None:
        self._sources.clear()

    def paste(self, images: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """A plain image takes the class of the patch that it gets."""
        images, classes, self._untouched = images.clone(), labels.tolist(), []
        defects = [label for label in self._sources if label != self._plain]
        for at, label in enumerate(classes):
            if label == self._plain and defects and torch.rand(()) < PASTED:
                is_decoy = self._plain in self._sources and torch.rand(()) < DECOYS
                classes[at] = self._plain if is_decoy else _any_of(defects)
                images[at] = _pasted(_any_of(self._sources[classes[at]]), images[at])
            else:
                self._untouched.append((at, images[at], label))
        return images, labels.new_tensor(classes)

    def learn(self, logits: torch.Tensor) -> None:
        """Keep the batch's plain images to cut from, and those whose defect the network has found."""
        chances, maps = logits.softmax(1).cpu(), self._scores.cpu()
        rows, columns = maps.shape[2:]
        for at, image, label in self._untouched:
            if label == self._plain:
                spot = _any_of(range(rows * columns))
            elif chances[at, label] > 0.5:
                spot = int(maps[at, label].argmax())
            else:
                continue
            row, column = divmod(spot, columns)
            self._sources[label].append(Source(image.clone(), (row + 0.5) / rows, (column + 0.5) / columns))


def _any_of(options: Sequence[Item]) -> Item:
    return options[int(torch.randint(len(options), ()))]


def _pasted(source: Source, image: torch.Tensor) -> torch.Tensor:
    """A round patch with a soft edge. It keeps its place, so that a chipped edge stays at the edge."""
    height, width = image.shape[1:]
    rows, columns = (torch.arange(length, device=image.device) + 0.5 for length in (height, width))
    distances = torch.hypot(rows[:, None] - source.down * height, columns - source.across * width)
    radius = math.sqrt(height * width) * float(torch.empty(()).uniform_(*RADII))
    shares = ((FADED - distances / radius) / (FADED - SOLID)).clamp(0, 1)
    gain = (image * shares).sum() / (source.pixels * shares).sum().clamp(min=1e-3)
    return torch.lerp(image, (source.pixels * gain.clamp(1 / MOST_GAIN, MOST_GAIN)).clamp(max=1), shares)
