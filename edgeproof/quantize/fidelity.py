"""Estimates how much of FP32's top-1 a quantized graph keeps, without the test split.

Counting right answers cannot settle a budget of 1%: on 200 images, one image is half of it. The estimate
rests on the outputs' closeness instead. An answer changes only where two classes are close, and costs the gap
between their probabilities; summed over such images, that is half the Kullback-Leibler divergence of the two
outputs (for small errors and two rivals; with more rivals it is less). This holds when the probabilities are
honest, so they are first tempered until FP32 is as confident as it is right.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from scipy.optimize import brentq
from scipy.special import log_softmax, softmax

from edgeproof.images.packs import Pack
from edgeproof.quantize.graph import Array
from edgeproof.quantize.session import batch_size, open_session

SAMPLE_IMAGES = 256
FEWEST_VALIDATION_IMAGES = 32
ASSUMED_TOP1 = 0.9  # Assumed for a model that has no held-out images to measure it on.


@dataclass(frozen=True)
class SampleImages:
    """The images on which graphs are compared."""

    crops: Array
    """(images, height, width, 3) bytes."""
    normalize: Callable[[Array], Array]
    labels: Array | None
    """Class indices. None for images that the model was trained on, whose accuracy says nothing."""

    def logits(self, model: onnx.ModelProto, *, integer_kernels: bool, rows: Array | None = None) -> Array:
        session = open_session(model, integer_kernels=integer_kernels)
        crops = self.crops if rows is None else self.crops[rows]
        name, size = session.get_inputs()[0].name, batch_size(model, *crops.shape[1:3])
        batches = (self.normalize(crops[at : at + size]) for at in range(0, len(crops), size))
        logits = np.concatenate([session.run(None, {name: batch})[0] for batch in batches])
        # An output that overflowed counts as no answer.
        return np.where(np.isfinite(logits).all(axis=1, keepdims=True), logits, 0).astype(np.float64)


def choose_sample(model: onnx.ModelProto, validation: Pack, calibration: Pack) -> SampleImages:
    """Validation images, which the model has not learned, if there are enough. Else calibration images."""
    held_out = len(validation) >= min(FEWEST_VALIDATION_IMAGES, len(calibration))
    pack = validation if held_out else calibration
    # In the calibration pack the classes take turns, so its first images cover them.
    rows = spread(len(pack) if held_out else min(len(pack), SAMPLE_IMAGES), SAMPLE_IMAGES).tolist()
    wanted = set(rows)
    # Copied, or each crop would keep its whole shard in memory.
    crops = np.stack([crop.copy() for row, crop in enumerate(pack.crops()) if row in wanted])
    labels = None
    if held_out:
        classes = json.loads(next(entry.value for entry in model.metadata_props if entry.key == "classes"))
        index = {name: position for position, name in enumerate(classes)}
        labels = np.array([index.get(pack.images[row].label, -1) for row in rows])
    return SampleImages(crops, pack.preprocessing.normalize, labels)


@dataclass(frozen=True)
class Fidelity:
    fp32_kept: float
    """The estimated share of FP32's top-1."""
    agreement: float
    divergence: float
    top1: float | None


class FidelityEstimator:
    def __init__(self, fp32_logits: Array, labels: Array | None) -> None:
        self._logits, self._labels = fp32_logits, labels
        self._answers = fp32_logits.argmax(axis=1)
        self._handicap = _handicap(fp32_logits) if labels is None else np.zeros_like(fp32_logits)
        n_images, n_classes = fp32_logits.shape
        self.fp32_top1 = None if labels is None else float(np.mean(self._answers == labels))
        top1 = ASSUMED_TOP1 if self.fp32_top1 is None else (self.fp32_top1 * n_images + 1) / (n_images + 2)
        # At chance the probabilities would be flat, and any graph at all would match them.
        self._top1 = max(top1, 1.2 / max(n_classes, 2))
        self._temperature = _temperature(fp32_logits - self._handicap, self._top1)
        self._log_p = self._log_probabilities(fp32_logits)

    def _log_probabilities(self, logits: Array) -> Array:
        return np.asarray(log_softmax((logits - self._handicap) / self._temperature, axis=1))

    def fidelity(self, logits: Array) -> Fidelity:
        answers, n_images = logits.argmax(axis=1), len(logits)
        log_q = self._log_probabilities(logits)
        divergence = max(float((np.exp(self._log_p) * (self._log_p - log_q)).sum() / n_images), 0.0)
        changed = int(np.sum(log_q.argmax(axis=1) != self._answers))
        # Only changed answers can lose accuracy. One is added, as a small sample may show none by luck.
        lost = min(divergence / 2, (changed + 1) / n_images)
        top1 = None
        if self._labels is not None:
            right = answers == self._labels
            top1 = float(right.mean())
            # The loss that the labels show counts only as far as it exceeds sampling noise.
            drop = (self._answers == self._labels).astype(float) - right
            lost = max(lost, float(drop.mean() - 2 * drop.std() / math.sqrt(n_images)))
        agreement = float(np.mean(answers == self._answers))
        return Fidelity(max(1 - lost / self._top1, 0.0), agreement, divergence, top1)

    def noise(self, logits: Array, rows: Array) -> float:
        """The logits' squared error as a share of their variance. It is steady on a handful of images."""
        reference = self._logits[rows]
        return float((logits - reference).var(axis=1).mean() / max(reference.var(axis=1).mean(), 1e-30))


def spread(n_all: int, n_wanted: int) -> Array:
    """Evenly spaced positions, which cover the classes of a split that is ordered by class."""
    return np.linspace(0, n_all - 1, min(n_all, n_wanted)).round().astype(int)


def _handicap(logits: Array) -> Array:
    """Takes from each top logit a part of its lead, from none to nearly all.

    A model is never in doubt about its training images, so as they are they would hide what INT8 costs.
    """
    handicap, n_images = np.zeros_like(logits), len(logits)
    lead = np.ptp(np.sort(logits, axis=1)[:, -2:], axis=1)
    parts = (np.random.default_rng(0).permutation(n_images) + 0.5) / n_images
    handicap[np.arange(n_images), logits.argmax(axis=1)] = lead * parts
    return handicap


def _temperature(logits: Array, confidence: float) -> float:
    """The temperature at which the top probability averages `confidence`, or comes nearest to that."""
    unit = max(float(logits.std(axis=1).mean()), 1e-30)

    def excess(temperature: float) -> float:
        return float(softmax(logits / temperature, axis=1).max(axis=1).mean()) - confidence

    cold, hot = unit / 100, unit * 100
    if excess(cold) <= 0 or excess(hot) >= 0:
        return cold if excess(cold) <= 0 else hot
    return float(brentq(excess, cold, hot, xtol=unit * 1e-9))
