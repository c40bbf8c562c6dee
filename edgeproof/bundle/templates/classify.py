"""Classify images with the model.onnx beside this file.

    pip install numpy pillow onnxruntime
    python classify.py IMAGE...

It prints one line for each image: its path, its class and the confidence, separated by tabs. With a
threshold.json beside it, the class is "not sure" wherever the score is below the threshold.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edgeproof.metrics.decision import sureness
from edgeproof.study.pixels import crop, normalize


def read(path: str) -> Image.Image:
    """Upright, in 8-bit RGB, with white behind whatever is transparent."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        values = np.asarray(image)
        grey = np.where(values == image.info.get("transparency", -1), 255, values >> 8)
        image = Image.fromarray(grey.astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def preprocess(image: Image.Image, settings: dict[str, Any]) -> Any:
    """Resize, crop the middle and normalize. Another library's resizing gives other pixels and answers."""
    return normalize(crop(image, settings)[None], settings)


def main(paths: list[str]) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime is imported
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    model = str(Path(__file__).with_name("model.onnx"))
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    classes, settings = json.loads(metadata["classes"]), json.loads(metadata["preprocessing"])
    rule_file = Path(__file__).with_name("threshold.json")
    rule = json.loads(rule_file.read_text("utf-8")) if rule_file.exists() else None
    for path in paths:
        try:
            images = preprocess(read(path), settings)
        except OSError as error:
            sys.exit(f"Cannot read {path}: {error}")
        logits = session.run(["logits"], {"images": images})[0]
        confidence = sureness(logits, "probability", rule["temperature"] if rule else 1)[0]
        sure = not rule or sureness(logits, rule["score"], rule["temperature"])[0] >= rule["threshold"]
        print(path, classes[logits.argmax()] if sure else "not sure", f"{confidence:.4f}", sep="\t")


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
