"""Image classifiers of the transformers library. A repository's own code is never run."""

import inspect
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn

from edgeproof.errors import InputError, first_line
from edgeproof.study.model import Weights
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Preprocessing

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Keys of config.json that are not about the architecture. Some of them would fetch and run code.
_LEFT_OUT = ("_", "auto_map", "attn_implementation", "quantization_config", "torch_dtype", "dtype")
_ABOUT_CLASSES = ("id2label", "label2id", "num_labels")
# In levels of 255, on average. Pillow's resizing and torch's differ by less, and a shifted crop by far more.
_SAME_PIXELS = 0.75


class Transformer(nn.Module):
    """Takes images and gives logits, as the other libraries' networks do."""

    def __init__(self, settings: dict[str, Any], n_outputs: int) -> None:
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_config(
            _config(settings, n_outputs), attn_implementation="eager"
        )
        heads = [
            name
            for name, layer in self.named_modules()
            if isinstance(layer, nn.Linear) and layer.out_features == n_outputs and _is_head(name)
        ]
        self.pretrained_cfg = {"classifier": heads}  # where `head_layers` looks
        self._can_interpolate = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        options = {}
        if self._can_interpolate:
            own = sides(getattr(self.model.config, "image_size", 0))
            options["interpolate_pos_encoding"] = (int(images.shape[2]), int(images.shape[3])) != own
        logits: torch.Tensor = self.model(pixel_values=images, **options).logits
        return logits


def _config(settings: dict[str, Any], n_outputs: int) -> Any:
    return transformers.AutoConfig.for_model(**settings, num_labels=n_outputs)


def _is_head(name: str) -> bool:
    return "classifier" in name or name.startswith(("model.head", "model.dist_head"))


def stored_state(folder: Path, weights: Weights) -> dict[str, torch.Tensor]:
    """Under `Transformer`'s names. transformers would fill what the file lacks with random numbers."""
    try:
        model, report = transformers.AutoModelForImageClassification.from_pretrained(
            folder,
            config=_config(weights.settings, weights.n_outputs or 2),
            attn_implementation="eager",
            output_loading_info=True,
            trust_remote_code=False,
        )
    except Exception as error:  # it raises many types
        raise InputError(f"Cannot load the weights of {weights.name}: {first_line(error)}") from None
    state = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    absent = sorted(f"model.{name}" for name in report["missing_keys"])
    # A backbone that was saved without a last layer has nothing outside its base model.
    body = f"model.{model.base_model_prefix}."
    missing = [name for name in absent if weights.n_outputs or name.startswith(body)]
    if missing := [name for name in missing if "num_batches_tracked" not in name]:
        raise InputError(f"The weights of {weights.name} lack {len(missing)} tensors, such as {missing[0]}.")
    return {name: tensor for name, tensor in state.items() if name not in absent}


def describe(folder: Path, config: dict[str, Any], title: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fields of `Weights`, and as much of the preprocessing as the folder settles."""
    settings = {key: value for key, value in config.items() if not key.startswith(_LEFT_OUT + _ABOUT_CLASSES)}
    try:
        with torch.device("meta"):
            network = Transformer(settings, 2).eval()
    except Exception as error:  # it raises many types
        raise InputError(
            f'transformers {transformers.__version__} has no image classifier for {title}, a "'
            f'{config["model_type"]}" ({first_line(error)[:120]}). Upgrade it, or export the model to ONNX.'
        ) from None
    n_channels = config.get("num_channels", 3)
    declared = _preprocessing(folder, n_channels) or ({"channels": "grey"} if n_channels == 1 else {})
    classifies = any("ForImageClassification" in name for name in config.get("architectures") or ())
    facts = {
        "library": "transformers",
        "architecture": config["model_type"],
        # Its tensors' names change between releases, so a stored network is tied to the one that built it.
        "tag": transformers.__version__,
        "settings": settings,
        "n_outputs": (len(config.get("id2label", ())) or config.get("num_labels", 2)) if classifies else 0,
        "sizes": "any" if _takes_other_sizes(network, n_channels) else "fixed",
    }
    return facts, declared


def _takes_other_sizes(network: Transformer, n_channels: int) -> bool:
    """Tried on shapes alone, which takes no arithmetic."""
    try:
        with torch.device("meta"), torch.no_grad():
            network(torch.zeros(2, n_channels, 448, 672))
    except Exception:  # each model refuses in its own way
        return False
    return True


def _preprocessing(folder: Path, n_channels: int) -> dict[str, Any] | None:
    """The one that gives the same pixels as the model's own processor, or None.

    Processors read the same keys in different ways, so each reading is tried against the processor itself.
    """
    rng = np.random.default_rng(0)
    pictures = [
        Image.fromarray(rng.integers(0, 256, (40, 40, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
        for size in ((397, 300), (300, 402), (406, 300))
    ]
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        given = [picture.convert("L") if n_channels == 1 else picture for picture in pictures]
        theirs = np.stack([processor(picture, return_tensors="pt")["pixel_values"][0] for picture in given])
        readings = list(_readings(processor, theirs.shape[1:]))
    except Exception:  # No processor, or one that ours cannot follow: the user is asked for the keys.
        return None

    def distance(reading: Preprocessing) -> float:
        ours = reading.normalize(np.stack([reading.crop(picture) for picture in pictures]))
        return float(np.abs(ours - theirs).mean() * 255 * np.mean(reading.std))

    best = min(readings, key=distance)
    return dict(best) if distance(best) < _SAME_PIXELS else None


def _readings(processor: Any, shape: tuple[int, ...]) -> Iterator[Preprocessing]:
    def setting(name: str, default: Any = None) -> Any:
        value = getattr(processor, name, None)
        return default if value is None else value

    white = 255 * (processor.rescale_factor if setting("do_rescale") else 1)
    mean, std = (processor.image_mean, processor.image_std) if setting("do_normalize") else (0, 1)
    size = dict(processor.size)
    resizes: list[tuple[str, Any]] = [("squash", shape[1:])]
    if size.get("height"):
        resizes.append(("squash", (size["height"], size["width"])))
    if edge := size.get("shortest_edge"):
        resizes += [("center", edge), ("center", int(edge / setting("crop_pct", 224 / 256)))]
    orders = ["grey"] if shape[0] == 1 else ["rgb", "bgr"]
    for (crop_mode, resize), channels, centring in product(resizes, orders, ("floor", "round")):
        yield Preprocessing(
            image_size=shape[1:],
            resize=resize,
            crop_mode=crop_mode,
            interpolation=_interpolation(setting("resample", Image.Resampling.BILINEAR)),
            mean=(np.broadcast_to(mean, 3) / white).round(9).tolist(),
            std=(np.broadcast_to(std, 3) / white).round(9).tolist(),
            channels=channels,
            centring=centring,
        )


def _interpolation(resample: Any) -> Any:
    """Pillow's number for it, or torchvision's name."""
    value = getattr(resample, "value", resample)
    return value if isinstance(value, str) else Image.Resampling(value).name.lower()
