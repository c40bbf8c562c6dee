"""The usual ways to scale pixels for a model, and how a user writes each in a study file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Triple = tuple[float, float, float]
ONE_STEP = (1 / 255,) * 3


class Convention(NamedTuple):
    name: str
    users: str
    mean: Triple
    std: Triple
    channels: str = "rgb"

    def settings(self) -> dict[str, Any]:
        return {"mean": self.mean, "std": self.std, "channels": self.channels}


UNIT = Convention("0 to 1", "Ultralytics YOLO", (0, 0, 0), (1, 1, 1))
BYTES = Convention("0 to 255", "Keras models that rescale inside", (0, 0, 0), ONE_STEP)
CONVENTIONS = (
    UNIT,
    BYTES,
    Convention("-1 to 1", "TensorFlow's MobileNet and Inception, many ViTs", (0.5,) * 3, (0.5,) * 3),
    Convention("ImageNet's", "torchvision, timm", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    Convention("Caffe's", "Keras's ResNet50 and VGG", (0.40761, 0.45796, 0.48502), ONE_STEP, "bgr"),
)


def as_yaml(settings: Mapping[str, Any]) -> str:
    """Keys of `preprocessing`, ready to paste."""

    def written(value: Any) -> str:
        if isinstance(value, tuple):
            parts = [f"{part:.6g}" for part in value]
            return parts[0] if len(set(parts)) == 1 else f"[{', '.join(parts)}]"
        return str(value)

    return ", ".join(f"{key}: {written(value)}" for key, value in settings.items() if value != "rgb")
