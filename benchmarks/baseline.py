"""The script that edgeproof replaces, as a capable engineer would write it.

python benchmarks/baseline.py DATA full|frozen [--bf16]

It trains, picks the best epoch on validation images, exports, quantizes with stock ONNX Runtime, and scores
and times FP32 and INT8. It has no audit, no database and no statistics. It prints JSON.
"""

import argparse
import copy
import json
import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
import timm
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

MODEL, SIZE, SEEDS, BATCH = "resnet18.a1_in1k", 96, (0, 1, 2), 32
CONFIGS = {
    "full": {"light": {"epochs": 2, "augment": True}, "plain": {"epochs": 2, "augment": False}},
    "frozen": {"frozen": {"epochs": 10, "augment": False, "frozen": True}},
}
NORMALIZE = [
    transforms.ToTensor(),
    transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
]
BICUBIC = transforms.InterpolationMode.BICUBIC
RANDOM = transforms.Compose(
    [
        transforms.RandomResizedCrop(SIZE, (0.35, 1), interpolation=BICUBIC),
        transforms.RandomHorizontalFlip(),
        *NORMALIZE,
    ]
)


def centre(augment):
    """Random crops enlarge objects, so after them the central crop is tighter, as edgeproof's is."""
    resize = int(SIZE / (0.81 if augment else 0.95))
    return transforms.Compose([transforms.Resize(resize, BICUBIC), transforms.CenterCrop(SIZE), *NORMALIZE])


def loader(images, **options):
    return DataLoader(images, BATCH, num_workers=2, persistent_workers=True, **options)


def split(data, name, classes, transform):
    images = ImageFolder(data / name, transform)
    images.target_transform = [classes.index(own) for own in images.classes].__getitem__
    return images


def train(data, classes, seed, bf16, epochs, augment, frozen=False):
    torch.manual_seed(seed)
    model = timm.create_model(MODEL, pretrained=True, num_classes=len(classes))
    if frozen:
        model.requires_grad_(False).get_classifier().requires_grad_(True)
    batches = loader(
        split(data, "train", classes, RANDOM if augment else centre(augment)), shuffle=True, drop_last=True
    )
    validation = loader(split(data, "val", classes, centre(augment)))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2 if frozen else 2e-3, epochs * len(batches))
    best = -1
    for _ in range(epochs):
        model.train(not frozen)
        for images, labels in batches:
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                loss = torch.nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1 * augment)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            model.eval()
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in validation)
        if right > best:
            best, kept = right, copy.deepcopy(model)
    return kept


class Calibration(CalibrationDataReader):
    def __init__(self, images):
        self.batches = iter(loader(Subset(images, np.random.default_rng(0).permutation(len(images))[:500])))

    def get_next(self):
        batch = next(self.batches, None)
        return batch and {"images": batch[0].numpy()}


def deploy(model, images, folder):
    files = {"fp32": folder / "fp32.onnx", "int8": folder / "int8.onnx"}
    example, axes = (torch.zeros(1, 3, SIZE, SIZE),), {"images": {0: "batch"}}
    torch.onnx.export(model, example, files["fp32"], input_names=["images"], dynamic_axes=axes, dynamo=False)
    calibration = Calibration(images)
    quantize_static(
        files["fp32"], files["int8"], calibration, per_channel=True, activation_type=QuantType.QUInt8
    )
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the loader needs the cores too
    return {name: onnxruntime.InferenceSession(file, options) for name, file in files.items()}


def accuracies(sessions, test):
    right = dict.fromkeys(sessions, 0)
    for images, labels in test:
        for name, session in sessions.items():
            right[name] += int(
                (session.run(None, {"images": images.numpy()})[0].argmax(1) == labels.numpy()).sum()
            )
    return {name: count / len(test.dataset) for name, count in right.items()}


def p99_ms(session):
    feed, times = {"images": np.zeros((1, 3, SIZE, SIZE), np.float32)}, []
    for _ in range(1050):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(1000 * (time.perf_counter() - start))
    return np.percentile(times[50:], 99)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("work", choices=CONFIGS)
    parser.add_argument(
        "--bf16", action="store_true", help="train in 16 bits, as edgeproof does on a CPU that has them"
    )
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="run only the first few")
    arguments = parser.parse_args()
    classes = ImageFolder(arguments.data / "train").classes
    results = []
    for name, config in CONFIGS[arguments.work].items():
        view = centre(config["augment"])
        test = loader(split(arguments.data, "test", classes, view))
        for seed in SEEDS[: arguments.seeds]:
            with tempfile.TemporaryDirectory() as folder:
                model = train(arguments.data, classes, seed, arguments.bf16, **config)
                sessions = deploy(model, split(arguments.data, "train", classes, view), Path(folder))
            for precision, top1 in accuracies(sessions, test).items():
                latency = p99_ms(sessions[precision]) if seed == SEEDS[0] else None  # seeds share a speed
                results.append({"config": name, "precision": precision, "top1": top1, "p99_ms": latency})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
