"""Opening a bundle and running its model. This needs neither torch, nor Prefect, nor the database."""

import csv
import json
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeproof.bundle.manifest import odd_frame, read_manifest
from edgeproof.bundle.scripts.inference import answer, on_cpu
from edgeproof.errors import InputError, first_line
from edgeproof.explain.heat import beside_answer
from edgeproof.images import picture
from edgeproof.images.decode import decode, read_bytes
from edgeproof.metrics.rule import DecisionRule
from edgeproof.study.camera import Camera
from edgeproof.study.preprocessing import Preprocessing


@dataclass(frozen=True)
class Prediction:
    label: str
    """The class. For a part that is not passed, the most likely kind of defect."""
    decision: str
    """In an inspection "pass", "reject" or "review". Otherwise "answer", or "not_sure"."""
    confidence: float
    """The probability of `label`."""
    probabilities: dict[str, float] = field(repr=False)


class Bundle:
    """A folder that `export` wrote. Opening it checks that it is whole. None of its scripts is run."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        import onnx

        self.folder = Path(os.path.expanduser(folder))  # noqa: PTH111 (pathlib's raises for an unknown user)
        try:
            self.metrics: dict[str, Any] = self.json("metrics.json")
            # Bundles from before manifest.json say nothing of it in their metrics.
            has_manifest = "manifest" in self.metrics or (self.folder / "manifest.json").exists()
            self.frame_sizes = read_manifest(self.folder).get("frame_sizes") if has_manifest else None
            graph = onnx.load_from_string((self.folder / "model.onnx").read_bytes())
            metadata = {entry.key: entry.value for entry in graph.metadata_props}
            self.classes: list[str] = json.loads(metadata["classes"])
            self.preprocessing = Preprocessing.model_validate_json(metadata["preprocessing"])
            self.camera = Camera.model_validate(self.json("camera.json") if has_manifest else {})
            has_rule = ((self.metrics["checkpoint"] or {}).get("threshold") or {}).get("rule")
            self.rule = DecisionRule.model_validate(self.json("threshold.json")) if has_rule else None
            self._run = on_cpu(self.folder / "model.onnx")
            if not has_manifest:
                self._check_without_manifest()
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
            raise self.not_whole(error) from None

    def predict(
        self,
        frame: str | os.PathLike[str] | Image.Image | NDArray[Any],
        channels: Literal["rgb", "bgr"] | None = None,
    ) -> Prediction:
        """The answer for one whole frame, on the CPU: a file's path, a Pillow image or an array.

        An array has 8 or 16 bits, and is shaped (height, width) or (height, width, channels). Unless
        `channels` says otherwise, it is BGR for a bundle that is made for an application, and else RGB.
        """
        outputs = self._run(self.preprocessing.feed(self._crop(frame, channels)[None]))
        rule = self.rule.model_dump() if self.rule else None
        column, decision, probabilities = answer(outputs, vars(self.preprocessing), rule)
        by_class = dict(zip(self.classes, probabilities.tolist(), strict=True))
        return Prediction(self.classes[column], decision, by_class[self.classes[column]], by_class)

    def heat_map(
        self,
        frame: str | os.PathLike[str] | Image.Image | NDArray[Any],
        channels: Literal["rgb", "bgr"] | None = None,
    ) -> Image.Image:
        """The frame as the model sees it, with what speaks for the answer. A passed part stays plain."""
        crop = self._crop(frame, channels)
        images, rule = self.preprocessing.feed(crop[None]), self.rule.model_dump() if self.rule else None
        outputs = self._run(images)
        decision = answer(outputs, vars(self.preprocessing), rule)[1]
        return Image.fromarray(beside_answer(crop, self._maps_of(images), outputs, rule, decision))

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def table(self, name: str) -> list[dict[str, str]]:
        """A CSV file's rows, without the apostrophes that keep a spreadsheet from running a cell."""
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file)
            return [{key: re.sub(r"^'(?=\s*[=+@-])", "", cell) for key, cell in row.items()} for row in rows]

    def not_whole(self, error: Exception) -> InputError:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            cause = f"it has no {Path(error.filename).name}"
        else:
            cause = str(error) if type(error) is ValueError else f"a file is damaged ({first_line(error)})"
        return InputError(
            f"{self.folder} is not a whole bundle: {cause}. Write one with `edgeproof export RUN --to DIR`."
        )

    def __repr__(self) -> str:
        about = "{model} in {precision}, from run {run_id} of {study}".format_map(self.metrics)
        return f"<Bundle {self.folder}: {about}, with {len(self.classes)} classes>"

    @cached_property
    def _maps_of(self) -> Callable[[Any], Any]:
        if not (self.folder / "maps.onnx").exists():
            raise InputError(f"{self.folder} has no maps.onnx. Export it again with --maps.")
        return on_cpu(self.folder / "maps.onnx", 1)

    def _crop(self, frame: Any, channels: str | None) -> NDArray[np.uint8]:
        if channels not in (None, "rgb", "bgr"):
            raise InputError(f'channels is {channels!r}. Write "rgb" or "bgr".')
        try:
            image = self._picture(frame, channels or ("bgr" if self.preprocessing.application else "rgb"))
        except (InputError, picture.FrameError) as error:
            name = frame if isinstance(frame, str | os.PathLike) else "the frame"
            raise InputError(f"Cannot read {name}: {error}.") from None
        if warning := odd_frame(*image.size, self.frame_sizes):
            warnings.warn(warning, stacklevel=3)
        return self.preprocessing.crop(image)

    def _picture(self, frame: Any, channels: str) -> Image.Image:
        if isinstance(frame, str | os.PathLike):
            return decode(read_bytes(Path(frame)), self.camera)
        if isinstance(frame, Image.Image):
            data = Path(name).read_bytes() if (name := _file_of(frame)) else b""
            pixels = picture.read_page(frame, data, vars(self.camera))
        else:
            pixels = np.atleast_3d(frame)
            if pixels.dtype not in (np.uint8, np.uint16) or pixels.ndim > 3 or pixels.shape[2] > 4:
                raise InputError(f"it is {pixels.dtype} of shape {np.shape(frame)}. Give one image of uint8")
            if channels == "bgr" and pixels.shape[2] > 2:
                pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
        camera = self.camera.model_dump()
        return picture.as_rgb(picture.from_frame(pixels, camera), camera)

    def _check_without_manifest(self) -> None:
        """Its files must agree with one another."""
        if (self.folder / "labels.txt").read_text("utf-8") != labels_file(self.classes):
            raise ValueError("its labels.txt does not list the classes of its model.onnx")
        if Preprocessing.model_validate(self.json("preprocessing.json")) != self.preprocessing:
            raise ValueError("its preprocessing.json is not that of its model.onnx")
        recorded = self.folder / "selftest" / "outputs.npy"
        for number, expected in enumerate(np.load(recorded) if recorded.exists() else ()):
            found = self._run(np.load(recorded.with_name(f"{number}.npy")))
            # Another processor rounds otherwise, and INT8 makes much of that.
            allowed = (0.2 if self.metrics["precision"] == "int8" else 0.02) * np.ptp(expected)
            if not np.abs(found - expected).max() <= allowed:
                raise ValueError("its model.onnx no longer gives the outputs in selftest/")


def load(folder: str | os.PathLike[str]) -> Bundle:
    """Open a bundle that `export` wrote, to `predict` with it. Raises InputError unless it is whole."""
    return Bundle(folder)


def labels_file(classes: list[str]) -> str:
    """A line break inside a name would shift every later label. The graph's metadata has the exact names."""
    return "".join(" ".join(name.splitlines()) + "\n" for name in classes)


def _file_of(image: Image.Image) -> str:
    """Of 16-bit colour, Pillow keeps only 8 bits. The rest is read from the file."""
    return getattr(image, "filename", "") if getattr(image, "tile", None) else ""
