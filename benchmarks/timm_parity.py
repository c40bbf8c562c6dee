"""Do our preprocessing and exported graph predict as timm's own transform and model do?

    python benchmarks/timm_parity.py DATA [NAME ...]

DATA is any folder of photographs, searched in depth. The weights are untouched, with all 1,000 outputs.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from edgeproof.images.decode import decode
from edgeproof.models.labels import output_names
from edgeproof.models.networks import NetworkSpec
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from edgeproof.training.export import export_network
from edgeproof.training.inference import Inference


def compare(name: str, paths: list[Path]) -> None:
    import onnxruntime  # after edgeproof, which switches its telemetry off

    weights = resolve(Model(name="model", weights=f"timm:{name}"))
    ours = weights.preprocessing
    spec = NetworkSpec.of(weights, ours.image_size, output_names(weights))
    network = starting_network(weights, spec, 0, will_train=False).network

    def prepared(batch: list[Path]) -> np.ndarray:
        return ours.normalize(np.stack([ours.crop(decode(path.read_bytes())) for path in batch]))

    graph = export_network(
        Inference(network, ours.image_size, False, [1]), spec, ours, prepared(paths[:4])
    ).model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    theirs = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    same, pixel_gap, logit_gap = 0, 0.0, 0.0
    for path in paths:
        images, expected_images = prepared([path]), transform(Image.open(path).convert("RGB"))[None]
        with torch.no_grad():
            expected = theirs(expected_images).numpy()
        logits = session.run(None, {"images": images})[0]
        same += logits.argmax() == expected.argmax()
        pixel_gap = max(pixel_gap, np.abs(images - expected_images.numpy()).max())
        logit_gap = max(logit_gap, np.abs(logits - expected).max())
    print(
        f"{name}: {same} of {len(paths)} equal; inputs within {pixel_gap:.1g}, logits within {logit_gap:.1g}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["resnet18.a1_in1k", "resnet50.a1_in1k"])
    parser.add_argument("--images", type=int, default=500)
    arguments = parser.parse_args()
    paths = sorted(
        path for path in arguments.data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    )
    for name in arguments.names:
        compare(name, paths[:: max(1, len(paths) // arguments.images)][: arguments.images])


if __name__ == "__main__":
    main()
