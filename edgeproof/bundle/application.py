"""What a bundle tells an application: the steps that prepare a frame, and how much another scaler matters."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from edgeproof.bundle.scripts.inference import answer
from edgeproof.images.manifest import Item
from edgeproof.study import application, pixels
from edgeproof.study.camera import FULL_RANGE, Camera
from edgeproof.study.model_file import ModelFile
from edgeproof.study.preprocessing import Preprocessing

SCALER_IMAGES = 500


class ScalerResult(NamedTuple):
    scaler: str
    n_images: int
    top1: float
    changed: float  # the share of classes or decisions that differ from those with the scaler that was scored


def steps(view: Preprocessing, camera: Camera) -> str:
    """`frames.fit` with this model's numbers, as Python that is short enough to port."""
    (height, width), (box_height, box_width) = view.shape, pixels.sides(view.resize)
    lines = ["frame = cv2.imread(path)  # or a frame of cv2.VideoCapture"]
    if camera.levels != FULL_RANGE:
        black, white = camera.levels
        lines = [
            "frame = cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH).astype(np.int64)",
            f"frame = (frame.clip({black}, {white}) - {black}) * 256 // {white - black + 1}",
            "frame = frame.astype(np.uint8)",
        ]
    if camera.region:
        x, y, across, down = camera.region
        lines.append(f"frame = frame[{y} : {y + down}, {x} : {x + across}]")
    lines.append("h, w = frame.shape[:2]")
    if view.crop_mode == "squash":
        lines.append(f"size = {box_width}, {box_height}")
    elif view.crop_mode == "center" and box_height == box_width:
        lines.append(f"size = int({box_width} * w / min(w, h)), int({box_width} * h / min(w, h))")
    else:
        extreme = "max" if view.crop_mode == "border" else "min"
        lines.append(f"ratio = {extreme}(w / {box_width}, h / {box_height})")
        lines.append("size = max(1, round(w / ratio)), max(1, round(h / ratio))")
    if view.application == "deepstream":
        lines.append("frame = cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR)")
    else:
        lines.append("how = cv2.INTER_AREA if size[0] <= w and size[1] <= h else cv2.INTER_LINEAR")
        lines.append("frame = cv2.resize(frame, size, interpolation=how)")
    if view.crop_mode == "border" or not view.crop_fits or box_height == box_width < max(view.shape):
        in_colour = view.crop_mode == "border" and view.application != "deepstream"
        colour = view.mean_colour[::-1] if in_colour else (0, 0, 0)
        lines += [
            f"x, y = max({width} - size[0], 0), max({height} - size[1], 0)",
            "sides = y // 2, y - y // 2, x // 2, x - x // 2",
            f"frame = cv2.copyMakeBorder(frame, *sides, cv2.BORDER_CONSTANT, value={colour})",
        ]
    if view.crop_mode == "center" or view.resize != view.image_size:
        whole, remark = (
            ("int", "")
            if view.centring == "floor"
            else ("round", "  # Python rounds a half to the even number")
        )
        lines += [
            f"top = {whole}((frame.shape[0] - {height}) / 2){remark}",
            f"left = {whole}((frame.shape[1] - {width}) / 2)",
            f"frame = frame[top : top + {height}, left : left + {width}]",
        ]
    if application.takes_bytes(view.application):
        lines.append("images = np.ascontiguousarray(frame[None])")
    else:
        lines.append(
            "images = np.ascontiguousarray(frame[None, ..., ::-1].transpose(0, 3, 1, 2), np.float32)"
        )
    return "\n".join(lines)


def scaler_sample(images: Sequence[Item]) -> list[Item]:
    return list(images[:: -(-len(images) // SCALER_IMAGES)])


def try_scalers(
    file: ModelFile, pictures: Iterable[tuple[Image.Image, str]], run: Callable[[Any], Any]
) -> list[ScalerResult]:
    """How the answers change with the scaler. The first is the one that stood in for DeepStream's."""
    import cv2

    view = file.preprocessing

    def resized(how: int) -> Callable[[Any], Any]:
        return lambda frame: cv2.resize(
            frame, pixels.resized_size(frame.shape[1::-1], vars(view)), interpolation=how
        )

    scalers = {
        "bilinear, as scored": lambda frame: frame,
        # nvinfer rounds a rectangle to even pixels, and may sample at other points than OpenCV.
        "bilinear, one pixel off": lambda frame: frame[1:, 1:] if min(frame.shape[:2]) > 1 else frame,
        "nearest (nvinfer's default)": resized(cv2.INTER_NEAREST),
        "cubic": resized(cv2.INTER_CUBIC),
        "area": resized(cv2.INTER_AREA),
        "Lanczos": resized(cv2.INTER_LANCZOS4),
    }
    rule = file.rule.model_dump() if file.rule else None
    answers, right = [], []
    for picture, label in pictures:
        frame = np.ascontiguousarray(np.asarray(picture)[..., ::-1])
        fitted = (view.fit(scaler(frame))[None] for scaler in scalers.values())
        outputs = [run(application.as_input(images, "deepstream")) for images in fitted]
        answers.append([answer(output, vars(view), rule)[:2] for output in outputs])
        right.append([file.classes[output.argmax()] == label for output in outputs])
    changed = np.mean([[found != row[0] for found in row] for row in answers], axis=0)
    return [
        ScalerResult(name, len(answers), float(top1), float(share))
        for name, top1, share in zip(scalers, np.mean(right, axis=0), changed, strict=True)
    ]


def deepstream_warnings(file: ModelFile, scalers: Sequence[ScalerResult]) -> Iterator[str]:
    yield "DeepStream's scaler is approximated. " + (
        f"Other scalers change up to {max(tried.changed for tried in scalers):.1%} of the answers."
        if scalers
        else "How much that matters was not measured, because the dataset cannot be read."
    )
    if (file.runtime, file.precision) == ("onnxruntime", "int8"):
        yield (
            "This INT8 graph is ONNX Runtime's, and DeepStream runs TensorRT, which needs its own. "
            "Give the study a TensorRT target, or export with --for tensorrt."
        )
    if file.camera.levels != FULL_RANGE or file.camera.pages:
        yield "nvinfer takes frames of 8 bits. Make them as camera.json says, before they reach it."
