"""`pooling: spots`: a ConvNeXt that scores each spot of a picture, and answers by the clearest ones.

With few defective parts, a whole network learns each part's surface by heart, and need not find its defect.
Early layers see only a spot's surroundings, so they have to. This is multiple-instance learning, as in
Pinheiro and Collobert, "From Image-level to Pixel-level Labeling with Convolutional Networks" (2015).
"""

import math
from typing import Any

import torch
from torch import nn

STAGES, LAST_BLOCKS = 3, 6  # that are kept: of the network, and of the last of those stages
HIDDEN = 64
DROPOUT = 0.4  # of the channels, at all spots of a picture, so that no class rests on a few of them
# TensorRT sums the exponentials as they are, and float32 holds them only up to about 88.
LARGEST_SCORE = 60.0


class SpotHead(nn.Module):
    def __init__(self, n_channels: int, n_classes: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(n_channels, affine=False)  # a few channels are far louder than the rest
        self.dropout = nn.Dropout2d(DROPOUT)
        self.hidden = nn.Conv2d(n_channels, HIDDEN, 1)
        self.fc = nn.Conv2d(HIDDEN, n_classes, 1)

    @property
    def is_untrained(self) -> bool:
        return not self.norm.num_batches_tracked

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.fc(self.hidden(self.dropout(self.norm(features))).relu()).float()
        n_spots = int(scores.shape[2]) * int(scores.shape[3])
        return scores.clamp(-LARGEST_SCORE, LARGEST_SCORE).logsumexp((2, 3)) - math.log(n_spots)


def cut_to_spots(convnext: Any, n_classes: int) -> None:
    """Changes timm's network in place. The layers that stay keep their names, so published weights fit."""
    convnext.stages, convnext.norm_pre = convnext.stages[:STAGES], nn.Identity()
    convnext.stages[-1].blocks = convnext.stages[-1].blocks[:LAST_BLOCKS]
    convnext.head = SpotHead(convnext.feature_info[STAGES - 1]["num_chs"], n_classes)
