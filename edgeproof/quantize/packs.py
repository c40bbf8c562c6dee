"""Calibration and the search, fed from packs. Neither is ever given the test pack."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator

import numpy as np
import onnx

from edgeproof.images.packs import Pack
from edgeproof.quantize.calibration import ActivationRanges, calibrate
from edgeproof.quantize.fidelity import SampleImages, spread
from edgeproof.quantize.graph import Array
from edgeproof.quantize.int8 import Quantizer
from edgeproof.quantize.outcome import Outcome
from edgeproof.quantize.search import search
from edgeproof.quantize.session import batch_size
from edgeproof.study.calibration import Calibration

SAMPLE_IMAGES = 256
FEWEST_VALIDATION_IMAGES = 32


def calibrate_on(model: onnx.ModelProto, pack: Pack) -> ActivationRanges:
    return calibrate(model, _batches(model, pack))


def quantize_on(
    model: onnx.ModelProto,
    calibration: ActivationRanges,
    runtime: str,
    settings: Calibration,
    *,
    images: Pack,
    validation: Pack,
    report: Callable[[str], None] = lambda words: None,
) -> Outcome:
    """`images` are the calibration images."""
    quantizer = Quantizer(model, calibration, runtime, half=settings.tensorrt_float == "fp16")
    sample = choose_sample(model, validation, images)
    return search(
        quantizer, sample, lambda: _batches(model, images), settings.method, settings.fp32_kept, report
    )


def _batches(model: onnx.ModelProto, pack: Pack) -> Iterator[Array]:
    return pack.batches(batch_size(model, *pack.preprocessing.shape))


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
