"""The `search` section, and what a search tries where the study does not say."""

from typing import Any

from pydantic import Field

from edgeproof.study.section import Section

# Convolutional networks, which TensorRT runs well in every precision, in the order in which they are tried.
# The first is cheap and dependable, so that even a short search ends with a sound model. Each one's licence
# allows commercial use: `edgeproof weights NAME` shows it.
CATALOGUE = {
    "resnet18": "timm:resnet18.a1_in1k",
    "mobilenetv4-s": "timm:mobilenetv4_conv_small.e2400_r224_in1k",
    "resnet50": "timm:resnet50.a1_in1k",
    "efficientnet-b0": "timm:efficientnet_b0.ra_in1k",
    "mobilenetv4-m": "timm:mobilenetv4_conv_medium.e500_r224_in1k",
    "convnext-nano": "timm:convnext_nano.in12k_ft_in1k",
}
OPEN_CONFIG = "search"  # the name of the config that stands for "any recipe"
VALIDATION_IMAGES = 300  # with fewer, one standard error of a score near 85% is over two points


class Search(Section):
    minutes: float = Field(60, gt=0, le=100_000)
    """The budget. It is counted in the recorded seconds of the stages, reused ones included."""


def with_search_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """A study's keys, with those that a search fills in."""
    dataset = {"path": keys["dataset"]} if isinstance(keys.get("dataset"), str) else keys.get("dataset")
    if isinstance(dataset, dict):
        keys = keys | {"dataset": {"min_val_images": VALIDATION_IMAGES} | dataset}
    return keys | {
        "models": keys.get("models")
        or [{"name": name, "weights": weights} for name, weights in CATALOGUE.items()],
        "configs": keys.get("configs") or [{"name": OPEN_CONFIG, "epochs": 500, "color_jitter": 0.2}],
    }
