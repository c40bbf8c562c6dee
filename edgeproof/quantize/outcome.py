"""What the search for an INT8 graph tried, what it chose, and what the user should be told."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from edgeproof.quantize.fidelity import Fidelity
from edgeproof.study.requirements import COLLAPSE_BELOW

_MOSTLY_INT8 = 0.9  # Of the multiply-accumulates.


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


def warnings_about(chosen: Int8Trial, budget: float, searched: bool) -> Iterator[str]:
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
