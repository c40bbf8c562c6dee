"""What each kind of stage should take in time and disk, from a profile of its network.

A search divides its budget by these, and any other study is told what to expect. The factors are rough.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgeproof.db.tables.search import NetworkProfile
from edgeproof.study.config import Config
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.study.target import Target
from edgeproof.tasks.fine_tune import TIMED_VALIDATION_IMAGES
from edgeproof.tasks.stage import Place

DECODE_SECONDS = 0.004  # for one photograph
FEED_SECONDS = 0.001  # to augment one
TENSORRT_BUILD_SECONDS = 115.0  # others report 30 to 200 s on an Orin Nano; we have timed none
VERDICT_SECONDS, SECONDS_PER_STAGE = 5.0, 0.3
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
    profile: NetworkProfile
    timed_seconds: float | None = None  # of one image on the target, where that is known

    @property
    def config(self) -> Config:
        return self.protocol.config(self.place.config)

    @property
    def infer(self) -> float:
        return self.profile.infer

    @property
    def weights_bytes(self) -> int:
        return self.profile.weights_bytes

    @property
    def seconds_to_train_on_one(self) -> float:
        """By the clock. On a GPU, other processes prepare the batches."""
        return self.profile.train + FEED_SECONDS * (not self.profile.is_on_gpu)

    @property
    def image_bytes(self) -> int:
        height, width = self.protocol.preprocessing(self.place.model, self.place.config).shape
        return 3 * height * width

    @property
    def n_calibration(self) -> int:
        return min(self.protocol.calibration.images, self.counts["train"])

    @property
    def engine_seconds(self) -> float:
        return self.timed_seconds or self.infer * ENGINE[self.place.precision or "fp32"]

    @property
    def is_first_seed(self) -> bool:
        """What the seeds share is counted with the first."""
        return self.place.seed == self.protocol.seeds[0]


def _pack(load: Workload) -> Cost:
    count = (load.counts | {"calibration": load.n_calibration}).get(str(load.place.split), 16)
    return Cost(count * DECODE_SECONDS, count * load.image_bytes)


def _fine_tune(load: Workload) -> Cost:
    recipe, threads = load.config.recipe(load.place.model), load.profile.threads
    if not recipe.epochs:
        return Cost(3, load.weights_bytes)
    n_train, n_val = load.counts["train"] * recipe.train_fraction, load.counts["val"]
    # Random crops are taken from larger copies.
    room = min(1 / recipe.augmentation.crop_area, 4)
    decoded = load.image_bytes * (n_train * room + n_val) * load.is_first_seed
    seconds = (n_train + n_val) * DECODE_SECONDS * load.is_first_seed
    if recipe.freeze_backbone and not recipe.augmentation.changes_images:
        seconds += (n_train + n_val) * load.infer * load.is_first_seed
    else:
        images = min(n_train, recipe.epoch_images or n_train)
        seconds += recipe.epochs * (images * load.seconds_to_train_on_one * threads + n_val * load.infer)
    if recipe.minutes:
        seconds = min(seconds, 60 * recipe.minutes * threads)
    return Cost(seconds + around_training(load), load.weights_bytes + decoded)


def _qat(load: Workload) -> Cost:
    images = load.config.qat_epochs * load.counts["train"]
    return Cost(3 + 2 * images * load.profile.train * load.profile.threads, load.weights_bytes)


def _unless_shared(load: Workload, seconds: float) -> Cost:
    """The seeds of a frozen backbone share this work."""
    return Cost(1 + seconds * (load.is_first_seed or not load.config.freeze_backbone))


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
    "build": lambda load: Cost(
        0.3 + load.weights_bytes / 6e7 + build_seconds(load.protocol.target(load.place.target))
    ),
    "validate": _score,
    "evaluate": _score,
    "benchmark": _benchmark,
}


def build_seconds(target: Target) -> float:
    """What TensorRT's search for kernels adds to each build."""
    return TENSORRT_BUILD_SECONDS * RUNTIMES[target.runtime].loads_cuda


def around_training(load: Workload) -> float:
    """The seconds of a `fine_tune` that its `minutes` leave out: loading, the last validations and saving."""
    passes = 2 * min(load.counts["val"], TIMED_VALIDATION_IMAGES) + 128
    per_image = load.profile.train / 2 if load.profile.is_on_gpu else load.infer / load.profile.threads
    return 4 + load.weights_bytes / 4e7 + passes * per_image


def closing_seconds(files: Sequence[Workload], is_timed: bool) -> float:
    """From one training's weights to the verdict on these files of it. A further fold's are not timed."""
    steps: list[tuple[str, Workload, str | None]] = [("export", files[0], None)]
    if files[0].config.qat_epochs:
        steps.append(("qat", files[0], None))
    if "conversion" in files[0].protocol.requirements.topics:
        steps.append(("reference", files[0], None))
    for load in files:
        kinds = ["calibrate", "quantize"] * (load.place.precision == "int8")
        kinds += [*["wrap"] * bool(load.protocol.application), "build", *["benchmark"] * is_timed]
        steps += [(kind, load, None) for kind in kinds]
        steps += [("validate", load, "val"), ("evaluate", load, "test")]
    return VERDICT_SECONDS * is_timed + sum(
        SECONDS_PER_STAGE + COSTS[kind](replace(load, place=replace(load.place, split=split))).core_seconds
        for kind, load, split in steps
    )
