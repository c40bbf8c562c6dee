"""What a bundle holds for an application, in place of the plain script and instructions."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, Template

from edgeproof.bundle import serving
from edgeproof.bundle.shipment import Shipment
from edgeproof.study import application, pixels
from edgeproof.study.preprocessing import Preprocessing

_TEMPLATES = resources.files("edgeproof.bundle") / "templates"
_PLAIN_INSTRUCTIONS = "\n## Use it\n"


class ScalerResult(NamedTuple):
    scaler: str
    n_images: int
    top1: float
    changed: float  # the share of answers that differ from those with the scaler that was scored


def application_files(
    bundle: Mapping[str, bytes],
    shipment: Shipment,
    metadata: Mapping[str, str],
    fixed_batch: bool,
    scalers: Sequence[ScalerResult],
) -> dict[str, bytes]:
    """The files to add to `bundle`, or to replace in it. `metadata` is its graph's."""
    view, classes = (
        Preprocessing.model_validate_json(metadata["preprocessing"]),
        json.loads(metadata["classes"]),
    )
    rule = json.loads(bundle["threshold.json"]) if "threshold.json" in bundle else None
    tensorrt, (height, width) = shipment.runtime == "tensorrt", view.shape
    shape = f"{height}x{width}x3" if application.takes_bytes(view.application) else f"3x{height}x{width}"
    template = (_TEMPLATES / "application.md.j2").read_text("utf-8")
    instructions = Template(
        template, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    ).render(
        view=view,
        steps=steps(view),
        temperature=metadata["temperature"],
        tensorrt=tensorrt,
        engine="model.engine" in bundle,
        shapes=f"--shapes=images:1x{shape}",
        measured=shipment.own is not None,
        rule=rule,
        scalers=scalers,
    )
    scores = bundle["README.md"].decode().partition(_PLAIN_INSTRUCTIONS)[0]
    files = {"README.md": f"{scores}\n{instructions}".encode(), "classify.py": _script().encode()}
    if view.application == "deepstream":
        files |= serving.nvinfer_files(view, classes, rule and rule["threshold"])
    if view.application == "triton":
        files |= serving.triton_files(view, len(classes), bundle, tensorrt, fixed_batch)
    return files


def steps(view: Preprocessing) -> str:
    """`frames.fit` written out with this model's numbers, as Python that is short enough to port."""
    (height, width), (box_height, box_width) = view.shape, pixels.sides(view.resize)
    lines = ["frame = cv2.imread(path)  # or a frame of cv2.VideoCapture", "h, w = frame.shape[:2]"]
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


def _script() -> str:
    """The template, with the functions that prepared the scored images in place of their imports."""
    from edgeproof.study import frames

    functions: list[Any] = [value for value in vars(frames).values() if inspect.isfunction(value)]
    sources = map(inspect.getsource, [*functions, application.takes_bytes, application.as_input])
    template = (_TEMPLATES / "classify_frames.py").read_text("utf-8")
    return re.sub(r"(from edgeproof\..*\n)+", lambda _: "\n" + "\n\n".join(sources) + "\n", template)
