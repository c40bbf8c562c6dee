"""The `search` section, and what a search tries where the study does not say."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, PositiveInt

from edgeproof.study.config import Config
from edgeproof.study.model import Pooling, Weights
from edgeproof.study.section import Section


@dataclass(frozen=True)
class CatalogueModel:
    weights: str
    lr: float
    # Some networks gain more from fine-tuning than others. A probe's errors are multiplied by the first of
    # these on pictures like those of their pretraining, and by the second on pictures that are not.
    probe_factors: tuple[float, float] = (1.0, 1.0)
    pooling: Pooling | None = None
    learns_by_heart: bool = False  # within a few epochs, unless it is held back


_CONVNEXT = "timm:convnext_tiny.in12k_ft_in1k"
# In the order in which they are tried. The first is strong on objects even at a small size. The second finds
# defects from few examples. The third is light enough to look for tiny ones at a large size. Each one's
# licence allows commercial use.
CATALOGUE = {
    "convnext-t": CatalogueModel(_CONVNEXT, 2e-4, (0.58, 1.0), learns_by_heart=True),
    "convnext-t-spots": CatalogueModel(_CONVNEXT, 2e-4, (0.7, 0.55), "spots", learns_by_heart=True),
    "mobilenetv3-l": CatalogueModel("timm:mobilenetv3_large_100.ra_in1k", 7e-4, pooling="max"),
    "efficientnet-b0": CatalogueModel("timm:efficientnet_b0.ra_in1k", 1e-3, (0.95, 1.0)),
    "dinov2-s": CatalogueModel("timm:vit_small_patch14_dinov2.lvd142m", 4e-5, (1.2, 1.0)),
    "resnet18": CatalogueModel("timm:resnet18.a1_in1k", 1.5e-3),
    "mobilenetv4-s": CatalogueModel("timm:mobilenetv4_conv_small.e2400_r224_in1k", 7e-4),
    "resnet50": CatalogueModel("timm:resnet50.a1_in1k", 1e-3),
}
# The config of a search that lists none. The search fits its rate and its batches to the model and the time.
OPEN_RECIPE: dict[str, Any] = {
    "name": "search",
    "epochs": 100,
    "schedule": "cosine",
    "warmup_epochs": 8,
    "frozen_layers": 0.3,
    "fit_head": True,
    "color_jitter": 0.2,
    "interpolation": "bilinear",  # it resizes a camera's frame in half the time of bicubic
}
VALIDATION_IMAGES = 200


class SearchSettings(Section):
    minutes: float = Field(60, gt=0, le=100_000)
    """The budget, by the clock. Work that an earlier run did counts as long as it took then."""
    side_by_side: PositiveInt | Literal["auto"] = "auto"
    """How many models train at once. `auto` is one for each GPU, each worker of the pool, or 8 cores."""

    @property
    def n_trainers(self) -> int:
        """A run's start settles `auto`."""
        return 1 if self.side_by_side == "auto" else self.side_by_side


def in_catalogue(weights: Weights) -> CatalogueModel | None:
    """The entry with those weights, and with their pooling where there are several."""
    listed = [model for model in CATALOGUE.values() if model.weights == weights.name]
    return max(listed, key=lambda model: model.pooling == weights.pooling, default=None)


def is_open(config: Config) -> bool:
    return config.filled() == Config(**OPEN_RECIPE).filled()


def with_search_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """A study's keys, with those that a search fills in."""
    dataset = {"path": keys["dataset"]} if isinstance(keys.get("dataset"), str) else keys.get("dataset")
    if isinstance(dataset, dict):
        keys = keys | {"dataset": {"min_val_images": VALIDATION_IMAGES} | dataset}
    return keys | {
        "models": keys.get("models")
        or [
            {"name": name, "weights": model.weights, "pooling": model.pooling}
            for name, model in CATALOGUE.items()
        ],
        "configs": keys.get("configs") or [OPEN_RECIPE],
    }
