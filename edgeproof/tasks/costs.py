"""What each kind of stage should take in time and disk, from a short probe of its network on this machine.

The factors were fitted to ResNets on ONNX Runtime. They are for telling minutes from hours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.stage import Place

DECODE_SECONDS = 0.004  # for one photograph
# An engine's time for one image, against PyTorch's on one core.
ENGINE = {"fp32": 0.7, "fp16": 0.7, "int8": 0.4}


class Cost(NamedTuple):
    core_seconds: float
    n_bytes: float = 0


@dataclass(frozen=True)
class Workload:
    protocol: ResolvedStudy
    place: Place
    counts: dict[str, int]  # images, by split
    infer: float  # seconds for one image, on one core
    train: float  # core-seconds for one image, forwards and backwards
    weights_bytes: int

    @property
    def image_bytes(self) -> int:
        height, width = self.protocol.preprocessing(self.place.model, self.place.config).shape
        return 3 * height * width

    @property
    def n_calibration(self) -> int:
        return min(self.protocol.calibration.images, self.counts["train"])

    @property
    def engine_seconds(self) -> float:
        return self.infer * ENGINE[self.place.precision or "fp32"]

    @property
    def is_first_seed(self) -> bool:
        """What the seeds share is counted with the first."""
        return self.place.seed == self.protocol.seeds[0]


def _pack(load: Workload) -> Cost:
    count = (load.counts | {"calibration": load.n_calibration}).get(str(load.place.split), 16)
    return Cost(count * DECODE_SECONDS, count * load.image_bytes)


def _fine_tune(load: Workload) -> Cost:
    config = load.protocol.config(load.place.config).filled()
    n_train, n_val = load.counts["train"] * config.train_fraction, load.counts["val"]
    # Random crops are taken from decoded copies with twice the crop's shorter side.
    decoded = (
        load.image_bytes * (n_train * (4 if (config.crop_area or 1) < 1 else 1) + n_val) * load.is_first_seed
    )
    decoding = (n_train + n_val) * DECODE_SECONDS * load.is_first_seed
    if config.freeze_backbone and not config.recipe(load.place.model).augmentation.changes_images:
        seconds = (n_train + n_val) * load.infer * load.is_first_seed
    else:
        per_image = (load.infer if config.freeze_backbone else load.train) + 0.001
        seconds = config.epochs * (
            min(n_train, config.epoch_images or n_train) * per_image + n_val * load.infer
        )
        seconds += min(n_train, 512) * load.infer  # batch norm is measured again
    return Cost(
        3 + bool(config.epochs) * (seconds + decoding), load.weights_bytes + bool(config.epochs) * decoded
    )


def _qat(load: Workload) -> Cost:
    epochs = load.protocol.config(load.place.config).qat_epochs
    return Cost(3 + 2 * epochs * load.counts["train"] * load.train, load.weights_bytes)


def _unless_shared(load: Workload, seconds: float) -> Cost:
    """The seeds of a frozen backbone share this work."""
    return Cost(
        1 + seconds * (load.is_first_seed or not load.protocol.config(load.place.config).freeze_backbone)
    )


def _score(load: Workload) -> Cost:
    count = load.counts[str(load.place.split)]
    return Cost(0.5 + count * load.engine_seconds, 150 * count)


def _benchmark(load: Workload) -> Cost:
    """On ONNX Runtime the seeds share one timing."""
    target = load.protocol.target(load.place.target)
    seconds = 8 + target.timing.timings * sum(target.batch_sizes) * load.engine_seconds * 1.3
    return Cost((seconds + 60 * (target.timing.sustained_minutes or 0)) * load.is_first_seed)


COSTS: dict[str, Callable[[Workload], Cost]] = {
    "pack": _pack,
    "fine_tune": _fine_tune,
    "qat": _qat,
    "reference": lambda load: _unless_shared(load, load.counts["test"] * load.infer),
    "export": lambda load: Cost(1 + load.weights_bytes / 2e7, load.weights_bytes),
    "calibrate": lambda load: _unless_shared(load, 2 + 2 * load.n_calibration * load.infer),
    "quantize": lambda load: Cost(3 + 3 * min(load.counts["val"], 256) * load.infer, load.weights_bytes / 4),
    "wrap": lambda load: Cost(1 + min(load.counts["val"], 2000) * load.engine_seconds, load.weights_bytes),
    "build": lambda load: Cost(0.3 + load.weights_bytes / 6e7),
    "validate": _score,
    "evaluate": _score,
    "benchmark": _benchmark,
}
