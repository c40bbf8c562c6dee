"""`auto`: the cheapest changes that bring an INT8 graph within its budget.

It stops at the first that is enough: another method, then evening out loud channels, and last, since only
that costs speed, keeping layers in float.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from edgeproof.quantize.calibration import DEFAULT_METHOD, LEARNED, calibrate
from edgeproof.quantize.equalize import equalize
from edgeproof.quantize.fidelity import Fidelity, FidelityEstimator, SampleImages, spread
from edgeproof.quantize.graph import Array
from edgeproof.quantize.int8 import Quantizer
from edgeproof.study.requirements import COLLAPSE_BELOW

SENSITIVITY_IMAGES = 16
_ORDER = (LEARNED, DEFAULT_METHOD, "entropy", "percentile", "minmax")
# A share of FP32's top-1. If no trial meets the budget, a smaller gain is not worth a float layer.
_AS_GOOD = 0.01
_MOSTLY_INT8 = 0.9  # Of the multiply-accumulates.

Batches = Callable[[], Iterable[Array]]


@dataclass(frozen=True)
class Int8Trial:
    method: str
    equalized_layers: tuple[str, ...]
    float_layers: tuple[str, ...]
    int8_share: float
    """Of the multiply-accumulates."""
    fidelity: Fidelity

    @property
    def collapsed(self) -> bool:
        return self.fidelity.fp32_kept < COLLAPSE_BELOW


@dataclass(frozen=True)
class LayerRecord:
    """A layer of the chosen graph."""

    layer: str
    in_int8: bool
    mac_share: float
    equalization_gain: float | None
    sensitivity: float | None
    """The noise in the logits with this layer alone in INT8. None if there was no need to measure it."""


@dataclass(frozen=True)
class Outcome:
    model: onnx.ModelProto
    chosen: Int8Trial
    trials: list[Int8Trial]
    layers: list[LayerRecord]
    fp32_top1: float | None
    """None where the graphs were compared on calibration images."""
    n_images: int
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.chosen.method,
            "equalized_layers": list(self.chosen.equalized_layers),
            "float_layers": list(self.chosen.float_layers),
            "int8_share": self.chosen.int8_share,
            "estimated_fp32_kept": self.chosen.fidelity.fp32_kept,
            "collapsed": self.chosen.collapsed,
            "warnings": self.warnings,
        }


def search(
    quantizer: Quantizer,
    sample: SampleImages,
    calibration_images: Batches,
    method: str = "auto",
    budget: float = 0.99,
    report: Callable[[str], None] = lambda words: None,
) -> Outcome:
    """A named method is used as it is, and measured. `budget` is the share of FP32's top-1 to keep."""
    state = _Search(quantizer, sample, budget, report)
    chosen = state.auto(calibration_images) if method == "auto" else state.trial(method)
    in_int8 = set(quantizer.layer_names) - set(chosen.float_layers)
    gains = state.gains if chosen.equalized_layers else {}
    return Outcome(
        model=state.finish(chosen),
        chosen=chosen,
        trials=list(state.trials.values()),
        layers=[
            LayerRecord(name, name in in_int8, share, gains.get(name), state.sensitivity.get(name))
            for name, share in quantizer.mac_shares.items()
        ],
        fp32_top1=state.estimator.fp32_top1,
        n_images=len(sample.crops),
        warnings=list(_warnings(chosen, budget, searched=method == "auto")),
    )


def _warnings(chosen: Int8Trial, budget: float, searched: bool) -> Iterator[str]:
    kept = chosen.fidelity.fp32_kept
    if chosen.collapsed or kept < budget:
        fault = "collapses" if chosen.collapsed else f"misses its budget of {budget:.1%}"
        fix = (
            "Try quantization-aware training (qat_epochs), or ship FP16."
            if searched
            else "Set calibration.method to auto, which finds the fragile layers and mends them."
        )
        yield f"INT8 {fault}: {chosen.method} ranges keep an estimated {kept:.1%} of FP32's top-1. {fix}"
    if chosen.float_layers and chosen.int8_share < _MOSTLY_INT8:
        names = ", ".join(chosen.float_layers[:3]) + (" and others" if len(chosen.float_layers) > 3 else "")
        yield (
            f"To hold its accuracy, INT8 keeps {names} in float, and runs only {chosen.int8_share:.0%} of "
            "the multiply-accumulates. The view int8_layers has each layer's sensitivity."
        )


class _Search:
    def __init__(
        self, quantizer: Quantizer, sample: SampleImages, budget: float, report: Callable[[str], None]
    ):
        self._sample, self._budget, self._report = sample, budget, report
        self._names, self._kernels = quantizer.layer_names, quantizer.style.integer_kernels
        self._quantizers = {False: quantizer}  # By whether the model is equalized.
        self.estimator = FidelityEstimator(
            sample.logits(quantizer.graph.model, integer_kernels=False), sample.labels
        )
        self.trials: dict[tuple[str, bool, tuple[str, ...]], Int8Trial] = {}
        self.gains: dict[str, float] = {}
        self.sensitivity: dict[str, float] = {}

    def auto(self, calibration_images: Batches) -> Int8Trial:
        for method in (name for name in _ORDER if name in self._quantizers[False].calibration.ranges):
            if self._enough(trial := self.trial(method)):
                return trial
        if self._equalize(calibration_images):
            for method in (DEFAULT_METHOD, "entropy"):
                if self._enough(trial := self.trial(method, equalized=True)):
                    return trial
        best = min(self.trials.values(), key=lambda trial: trial.fidelity.divergence)
        # If even the best trial has collapsed, it won by luck, so start from the default method instead.
        start = (
            (DEFAULT_METHOD, bool(self.gains))
            if best.collapsed
            else (best.method, bool(best.equalized_layers))
        )
        if found := self._fewest_float_layers(*start):
            return found
        most = max(trial.fidelity.fp32_kept for trial in self.trials.values())
        near = (trial for trial in self.trials.values() if trial.fidelity.fp32_kept >= most - _AS_GOOD)
        return min(near, key=lambda trial: (len(trial.float_layers), trial.fidelity.divergence))

    def trial(self, method: str, equalized: bool = False, float_layers: Iterable[str] = ()) -> Int8Trial:
        names = tuple(sorted(float_layers, key=self._names.index))
        key = method, equalized, names
        if key not in self.trials:
            self._report(f"trying {method}" + (f" with {len(names)} in float" if names else ""))
            quantizer = self._quantizers[equalized]
            draft = quantizer.draft(method, names)
            fidelity = self.estimator.fidelity(self._sample.logits(draft, integer_kernels=self._kernels))
            evened = tuple(self.gains) if equalized else ()
            self.trials[key] = Int8Trial(method, evened, names, quantizer.int8_share(names), fidelity)
        return self.trials[key]

    def finish(self, trial: Int8Trial) -> onnx.ModelProto:
        quantizer = self._quantizers[bool(trial.equalized_layers)]
        return quantizer.finish(quantizer.draft(trial.method, trial.float_layers))

    def _enough(self, trial: Int8Trial) -> bool:
        return trial.fidelity.fp32_kept >= self._budget

    def _equalize(self, images: Batches) -> bool:
        self._report("evening out loud channels")
        plain = self._quantizers[False]
        model, self.gains = equalize(plain.graph, images())
        if self.gains:
            self._quantizers[True] = Quantizer(
                model, calibrate(model, images()), plain.runtime, half=plain.half
            )
        return bool(self.gains)

    def _fewest_float_layers(self, method: str, equalized: bool) -> Int8Trial | None:
        """Keeps layers in float, the most sensitive first, until that is enough. Then drops the needless."""
        ranked = self._rank_layers(self._quantizers[equalized], method)
        most = len(ranked) - 1  # With none left in INT8 it would be no INT8 graph.

        def enough(float_layers: list[str]) -> bool:
            return self._enough(self.trial(method, equalized, float_layers))

        too_few, count = 0, min(1, most)
        while not enough(ranked[:count]):
            if count == most:
                return None
            too_few, count = count, min(2 * count, most)
        count = bisect_left(range(count), True, lo=too_few + 1, key=lambda n: enough(ranked[:n]))
        kept = ranked[:count]
        for name in reversed(kept[:-1]):
            without = [other for other in kept if other != name]
            if enough(without):
                kept = without
        return self.trial(method, equalized, kept)

    def _rank_layers(self, quantizer: Quantizer, method: str) -> list[str]:
        """By the noise with each alone in INT8. One alone in float shows nothing if two are fragile."""
        rows = spread(len(self._sample.crops), SENSITIVITY_IMAGES)
        for position, name in enumerate(self._names, 1):
            self._report(f"sensitivity of layer {position} of {len(self._names)}")
            alone = quantizer.draft(method, set(self._names) - {name})
            logits = self._sample.logits(alone, integer_kernels=self._kernels, rows=rows)
            self.sensitivity[name] = self.estimator.noise(logits, rows)
        return sorted(self._names, key=lambda name: -self.sensitivity[name])
